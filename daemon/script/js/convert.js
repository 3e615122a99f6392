// The Web IDL conversions that the web globals share.

/**
 * A string without lone surrogates, which is the only kind the host accepts.
 * @param {unknown} value
 */
export const wellFormed = (value) => `${value}`.toWellFormed();

/**
 * @param {unknown} value
 * @returns {value is ArrayBufferLike | ArrayBufferView}
 */
export const isBinary = (value) =>
  ArrayBuffer.isView(value) || value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;

/**
 * A view of the same memory, not a copy.
 * @param {unknown} value
 * @returns {Uint8Array}
 */
export function bytesOf(value) {
  if (!isBinary(value)) throw new TypeError("expected an ArrayBuffer, a typed array or a DataView");
  if (!ArrayBuffer.isView(value)) return new Uint8Array(value);
  return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}

/**
 * The names and values of a record or of an iterable of pairs.
 * @param {object} init
 * @returns {[unknown, unknown][]}
 */
export function pairsOf(init) {
  if (!(Symbol.iterator in init)) return Object.entries(init);
  return Array.from(/** @type {Iterable<Iterable<unknown>>} */ (init), (item) => {
    const pair = typeof item === "object" ? [...item] : [];
    if (pair.length !== 2) throw new TypeError("expected a [name, value] pair");
    return [pair[0], pair[1]];
  });
}

// structuredClone.

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const BOXES = [Boolean, Number, String, BigInt];
/** Objects whose state is out of reach, by `Symbol.toStringTag`. */
const OPAQUE = new RegExp(
  "^(Promise|Symbol|Weak(Map|Set|Ref)|FinalizationRegistry|(Async)?Generator|.*Iterator.*|Intl\\..*" +
    "|URL|URLSearchParams|Headers|Request|Response|Blob|File|FormData)$",
);

/** @param {string} what */
const uncloneable = (what) => new DOMException(`${what} could not be cloned.`, "DataCloneError");

/** @param {object} target @param {string} key @param {unknown} value @param {boolean} enumerable */
function define(target, key, value, enumerable) {
  // Assigning would treat a key named "__proto__" as the prototype.
  Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true });
}

/**
 * A copy of an object that refers to no arbitrary values; undefined for any other object.
 * @param {object} value
 * @param {Map<object, unknown>} seen
 */
function copyLeaf(value, seen) {
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof DOMException) return new DOMException(value.message, value.name);
  if (value instanceof SharedArrayBuffer) return value;
  if (value instanceof ArrayBuffer) {
    if (value.detached) throw uncloneable("A detached ArrayBuffer");
    const { byteLength, maxByteLength, resizable } = value;
    const buffer = new ArrayBuffer(byteLength, resizable ? { maxByteLength } : undefined);
    new Uint8Array(buffer).set(new Uint8Array(value));
    return buffer;
  }
  if (ArrayBuffer.isView(value)) {
    const View = Reflect.get(globalThis, Reflect.get(value, Symbol.toStringTag));
    const length = "length" in value ? value.length : value.byteLength;
    return new View(copy(value.buffer, seen), value.byteOffset, length);
  }
  return BOXES.some((box) => value instanceof box) ? Object(value.valueOf()) : undefined;
}

/**
 * @param {unknown} value
 * @param {Map<object, unknown>} seen The copies so far, which keep cycles and shared references.
 * @returns {unknown}
 */
function copy(value, seen) {
  if (typeof value === "function" || typeof value === "symbol") throw uncloneable(String(value));
  if (typeof value !== "object" || value === null) return value;
  if (seen.has(value)) return seen.get(value);
  /** @type {<T>(result: T) => T} */
  const remember = (result) => (seen.set(value, result), result);

  if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) {
    const leaf = copyLeaf(value, seen);
    if (leaf) return remember(leaf);
    if (value instanceof Map) {
      const map = remember(new Map());
      for (const [key, item] of [...value]) map.set(copy(key, seen), copy(item, seen));
      return map;
    }
    if (value instanceof Set) {
      const set = remember(new Set());
      for (const item of [...value]) set.add(copy(item, seen));
      return set;
    }
    if (value instanceof Error) {
      const Kind = ERRORS.find((kind) => kind.name === value.name) ?? Error;
      const error = remember(new Kind(Object.hasOwn(value, "message") ? value.message : undefined));
      define(error, "stack", value.stack, false);
      if (Object.hasOwn(value, "cause")) define(error, "cause", copy(value.cause, seen), false);
      return error;
    }
    const tag = Object.prototype.toString.call(value).slice("[object ".length, -1);
    if (OPAQUE.test(tag)) throw uncloneable(`#<${tag}>`);
  }
  const result = remember(Array.isArray(value) ? new Array(value.length) : {});
  for (const [key, item] of Object.entries(value)) define(result, key, copy(item, seen), true);
  return result;
}

/** @param {unknown} value @param {{transfer?: Iterable<ArrayBuffer>}} [options] */
export function structuredClone(value, options) {
  if (arguments.length === 0) throw new TypeError("structuredClone needs a value");
  const moved = [...(options?.transfer ?? [])];
  const movable = new Set(moved.filter((it) => it instanceof ArrayBuffer && !it.detached));
  if (movable.size !== moved.length) throw uncloneable("An item of the transfer list");
  const result = copy(value, new Map());
  for (const buffer of moved) buffer.transfer(0);
  return result;
}

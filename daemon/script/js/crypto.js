// The part of Web Crypto that tools need: randomness, digests and HMAC.

import { bytesOf } from "./convert.js";
import { host } from "./host.js";

/** @typedef {string | {name: string, hash?: Algorithm, length?: number}} Algorithm */
/** @typedef {{hash: import("./native.js").Hash, bytes: Uint8Array, usages: string[]}} Secret */

const HASHES = /** @type {const} */ (["SHA-1", "SHA-256", "SHA-384", "SHA-512"]);
const MAX_RANDOM_BYTES = 65536;
const UNSUPPORTED_METHODS = [
  "decrypt", "deriveBits", "deriveKey", "encrypt", "exportKey", "generateKey", "unwrapKey", "wrapKey",
];

/** @type {WeakMap<object, Secret>} Kept off the key, so that logging a key shows no secret. */
const secrets = new WeakMap();

/** @param {string} what */
const notSupported = (what) => new DOMException(`${what} is not supported`, "NotSupportedError");

/**
 * @template {string} Name
 * @param {Algorithm | undefined} algorithm
 * @param {readonly Name[]} supported
 */
function nameOf(algorithm, supported) {
  const given = typeof algorithm === "string" ? algorithm : algorithm?.name;
  if (given === undefined) throw new TypeError("an algorithm name is required");
  const name = supported.find((it) => it === `${given}`.toUpperCase());
  if (!name) throw notSupported(`The algorithm ${given}`);
  return name;
}

/** @param {string} usage @param {Algorithm} algorithm @param {object} key @param {unknown} data */
function hmac(usage, algorithm, key, data) {
  nameOf(algorithm, ["HMAC"]);
  const secret = secrets.get(key);
  if (!secret) throw new TypeError("expected a CryptoKey");
  if (!secret.usages.includes(usage)) {
    throw new DOMException(`Unable to use this key to ${usage}`, "InvalidAccessError");
  }
  return host.hmac(secret.hash, secret.bytes, bytesOf(data));
}

const subtle = {
  ...Object.fromEntries(
    UNSUPPORTED_METHODS.map((name) => [name, () => Promise.reject(notSupported(`subtle.${name}`))]),
  ),

  /** @param {Algorithm} algorithm @param {unknown} data */
  async digest(algorithm, data) {
    return host.digest(nameOf(algorithm, HASHES), bytesOf(data)).slice().buffer;
  },

  /**
   * @param {string} format
   * @param {unknown} data
   * @param {Algorithm} algorithm
   * @param {boolean} extractable
   * @param {Iterable<string>} keyUsages
   */
  async importKey(format, data, algorithm, extractable, keyUsages) {
    const name = nameOf(algorithm, ["HMAC"]);
    if (format !== "raw") throw notSupported(`The key format ${format}`);
    const params = typeof algorithm === "string" ? undefined : algorithm;
    const hash = nameOf(params?.hash, HASHES);
    const bytes = bytesOf(data).slice();
    const length = bytes.length * 8;
    const usages = [...new Set(keyUsages)];
    if (usages.length === 0 || usages.some((it) => it !== "sign" && it !== "verify")) {
      throw new DOMException("An HMAC key's usages are sign and verify", "SyntaxError");
    }
    if (length === 0 || (params?.length ?? length) !== length) {
      throw new DOMException("Invalid key length", "DataError");
    }
    const key = Object.freeze({
      type: "secret",
      extractable: Boolean(extractable),
      algorithm: { name, hash: { name: hash }, length },
      usages: [...usages],
      [Symbol.toStringTag]: "CryptoKey",
    });
    secrets.set(key, { hash, bytes, usages });
    return key;
  },

  /** @param {Algorithm} algorithm @param {object} key @param {unknown} data */
  async sign(algorithm, key, data) {
    return hmac("sign", algorithm, key, data).slice().buffer;
  },

  /** @param {Algorithm} algorithm @param {object} key @param {unknown} signature @param {unknown} data */
  async verify(algorithm, key, signature, data) {
    const expected = hmac("verify", algorithm, key, data);
    const given = bytesOf(signature);
    // No early exit: the time taken must not reveal where the first difference is.
    const difference = expected.reduce((bits, byte, i) => bits | (byte ^ (given[i] ?? 0)), 0);
    return difference === 0 && given.length === expected.length;
  },
};

export const crypto = {
  subtle,

  /** @param {ArrayBufferView} array */
  getRandomValues(array) {
    if (!ArrayBuffer.isView(array) || /Float|DataView/.test(Object.prototype.toString.call(array))) {
      throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) {
      throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
    }
    bytesOf(array).set(host.random(array.byteLength));
    return array;
  },

  randomUUID() {
    const bytes = host.random(16);
    bytes[6] = ((bytes[6] ?? 0) & 0x0f) | 0x40; // Version 4.
    bytes[8] = ((bytes[8] ?? 0) & 0x3f) | 0x80; // The variant of RFC 9562.
    const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },

  [Symbol.toStringTag]: "Crypto",
};

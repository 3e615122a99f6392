// TextEncoder and TextDecoder.

import { bytesOf, wellFormed } from "./convert.js";
import { host } from "./host.js";

/** @param {number} byte */
const isContinuation = (byte) => (byte & 0xc0) === 0x80;

/**
 * How many bytes at the end start a UTF-8 sequence that more input could complete.
 * @param {Uint8Array} bytes
 */
function unfinished(bytes) {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const [lead = 0, second] = bytes.subarray(-count);
    if (isContinuation(lead)) continue;
    if (lead < 0xc2 || lead > 0xf4 || count >= (lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4)) return 0;
    // These bounds rule out overlong forms, surrogates and values above U+10FFFF.
    const low = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
    const high = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
    return second === undefined || (second >= low && second <= high) ? count : 0;
  }
  return 0;
}

export class TextEncoder {
  get encoding() { return "utf-8"; }
  get [Symbol.toStringTag]() { return "TextEncoder"; }

  encode(text = "") { return host.encode(wellFormed(text)); }

  /** @param {string} text @param {Uint8Array} target */
  encodeInto(text, target) {
    const bytes = this.encode(text);
    let written = Math.min(bytes.length, target.length);
    while (isContinuation(bytes[written] ?? 0)) written--;
    const fitting = bytes.subarray(0, written);
    target.set(fitting);
    return { read: host.decode(fitting, "utf-8", false)?.length ?? 0, written };
  }
}

export class TextDecoder {
  #encoding;
  #fatal;
  #ignoreBOM;
  /** The start of a character that the previous chunk cut short. */
  #pending = new Uint8Array(0);
  #midStream = false;

  /** @param {string} label @param {{fatal?: boolean, ignoreBOM?: boolean}} [options] */
  constructor(label = "utf-8", options) {
    const encoding = host.encodingName(wellFormed(label));
    if (!encoding || encoding === "replacement") {
      throw new RangeError(`The "${label}" encoding is not supported`);
    }
    this.#encoding = encoding;
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() { return this.#encoding; }
  get fatal() { return this.#fatal; }
  get ignoreBOM() { return this.#ignoreBOM; }
  get [Symbol.toStringTag]() { return "TextDecoder"; }

  /** @param {ArrayBufferLike | ArrayBufferView} input @param {{stream?: boolean}} [options] */
  decode(input = new Uint8Array(0), options) {
    const stream = Boolean(options?.stream);
    if (stream && this.#encoding !== "utf-8") {
      throw new RangeError(`the stream option is not supported for ${this.#encoding}`);
    }
    let bytes = bytesOf(input);
    if (this.#pending.length > 0) {
      const joined = new Uint8Array(this.#pending.length + bytes.length);
      joined.set(this.#pending);
      joined.set(bytes, this.#pending.length);
      bytes = joined;
    }
    const end = bytes.length - (stream ? unfinished(bytes) : 0);
    const text = host.decode(bytes.subarray(0, end), this.#encoding, this.#fatal) ?? null;
    const dropsBOM = !this.#midStream && !this.#ignoreBOM && this.#encoding.startsWith("utf-");
    this.#pending = bytes.slice(text === null ? bytes.length : end);
    this.#midStream = stream && (this.#midStream || end > 0);
    if (text === null) {
      throw new TypeError(`The encoded data was not valid for encoding ${this.#encoding}`);
    }
    return dropsBOM && text.startsWith("\ufeff") ? text.slice(1) : text;
  }
}

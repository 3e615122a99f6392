// TextEncoder and TextDecoder, and the text of console's tables and times, which few scripts need loaded.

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

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Number(ms.toFixed(3))}ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(3)}s`;
  const clock = new Date(ms).toISOString().slice(14, 23);
  if (ms < 3_600_000) return `${clock.replace(/^0/, "")} (m:ss.mmm)`;
  return `${Math.floor(ms / 3_600_000)}:${clock} (h:mm:ss.mmm)`;
}

/** @param {unknown} value @returns {value is Record<string, unknown>} */
const isObject = (value) => typeof value === "object" && value !== null;

/** @param {string} text */
function quoted(text) {
  const quote = ["'", '"', "`"].find((mark) => !text.includes(mark)) ?? "'";
  return quote + JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"').replaceAll(quote, `\\${quote}`) + quote;
}

/**
 * A value as Node's tables show it: one level deep, and three items of an array.
 * @param {unknown} value
 * @returns {string}
 */
function cell(value, nested = false) {
  if (typeof value === "string") return quoted(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return value.name ? `[Function: ${value.name}]` : "[Function (anonymous)]";
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  if (!isObject(value) || value instanceof RegExp || value instanceof Error) {
    return Object.is(value, -0) ? "-0" : String(value);
  }
  if (Array.isArray(value)) {
    if (value.length === 0) return "[]";
    if (nested) return "[Array]";
    const more = value.length > 3 ? `, ... ${value.length - 3} more item${value.length > 4 ? "s" : ""}` : "";
    return `[ ${value.slice(0, 3).map((item) => cell(item, true)).join(", ")}${more} ]`;
  }
  const kind = value.constructor?.name ?? "Object";
  const keys = Object.keys(value);
  if (keys.length === 0 && kind === "Object") return "{}";
  if (nested || keys.length === 0 || keys.length > 2) return `[${kind}]`;
  const fields = keys.map((key) => `${/^[a-z_]\w*$/i.test(key) ? key : quoted(key)}: ${cell(value[key], true)}`);
  return `${kind === "Object" ? "" : `${kind} `}{ ${fields.join(", ")} }`;
}

/** @param {object} data @param {string[] | undefined} only @returns {[string, (string | undefined)[]][]} */
function columnsOf(data, only) {
  /** @param {Iterable<unknown>} values */
  const cells = (values) => Array.from(values, (value) => cell(value));
  if (data instanceof Map || data instanceof Set) {
    /** @type {[string, string[]][]} */
    const keys = data instanceof Map ? [["Key", cells(data.keys())]] : [];
    return [["(iteration index)", cells([...data].keys())], ...keys, ["Values", cells(data.values())]];
  }
  /** @type {Record<string, string[]>} */
  const named = Object.create(null);
  /** @type {string[]} */
  const plain = [];
  for (const [i, row] of Object.values(data).entries()) {
    if (!only && !isObject(row)) plain[i] = cell(row);
    for (const key of only ?? (isObject(row) ? Object.keys(row) : [])) {
      (named[key] ??= [])[i] = isObject(row) && Object.hasOwn(row, key) ? cell(row[key]) : "";
    }
  }
  /** @type {[string, string[]][]} */
  const values = plain.length > 0 ? [["Values", plain]] : [];
  return [["(index)", Object.keys(data)], ...Object.entries(named), ...values];
}

const WIDE = /[\p{Emoji_Presentation}\p{Ideographic}\u3000-\u30ff\uac00-\ud7a3\uff01-\uff60]/gu;

/** How many columns of a terminal the text takes. @param {string} text */
const widthOf = (text) => [...text.replace(/[\p{Mn}\p{Me}\p{Cf}]/gu, "").replace(WIDE, "  ")].length;

/** @param {object} data @param {string[]} [only] The columns to show. */
export function table(data, only) {
  const columns = columnsOf(data, only).map(([name, cells]) => [name, ...cells]);
  const widths = columns.map((cells) => cells.reduce((most, text = "") => Math.max(most, widthOf(text)), 0));
  /** @param {string} left @param {string} middle @param {string} right */
  const rule = (left, middle, right) => left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const [head, ...rows] = (columns[0] ?? []).map((_, y) => {
    const cells = columns.map(({ [y]: text = "" }, x) => text + " ".repeat((widths[x] ?? 0) - widthOf(text)));
    return `│ ${cells.join(" │ ")} │`;
  });
  return [rule("┌", "┬", "┐"), head, rule("├", "┼", "┤"), ...rows, rule("└", "┴", "┘")].join("\n");
}

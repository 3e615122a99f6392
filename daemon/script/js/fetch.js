// fetch and its classes. Bodies are buffered whole; the daemon makes the request.

import { bytesOf, isBinary, pairsOf, wellFormed } from "./convert.js";
import { AbortSignal } from "./events.js";
import { host } from "./host.js";
import { TextDecoder } from "./text.js";
import { URL, URLSearchParams } from "./url.js";

/**
 * @typedef {{method?: string, headers?: object, body?: unknown, signal?: AbortSignal | null,
 *   redirect?: string, integrity?: string}} RequestInit
 * @typedef {{status?: number, statusText?: string, headers?: object}} ResponseInit
 */

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const BODILESS_STATUSES = [101, 204, 205, 304];
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

/** @param {unknown} name */
function headerName(name) {
  if (!TOKEN.test(`${name}`)) throw new TypeError(`"${name}" is an invalid header name`);
  return `${name}`.toLowerCase();
}

/** @param {unknown} name @param {unknown} value */
function headerValue(name, value) {
  const text = `${value}`.replace(/^[\t\n\r ]+|[\t\n\r ]+$/g, "");
  // The value may be a credential, so the message names only the header.
  if (/[\0\n\r\u0100-\uffff]/.test(text)) throw new TypeError(`header "${name}" has an invalid value`);
  return text;
}

export class Headers {
  /** @type {Map<string, string[]>} */
  #values = new Map();

  /** @param {object} init */
  constructor(init = {}) {
    for (const [name, value] of pairsOf(init)) this.append(name, value);
  }

  /** @param {unknown} name @param {unknown} value */
  append(name, value) {
    const key = headerName(name);
    this.#values.set(key, [...(this.#values.get(key) ?? []), headerValue(name, value)]);
  }

  /** @param {string} name @param {string} value */
  set(name, value) { this.#values.set(headerName(name), [headerValue(name, value)]); }

  /** @param {string} name */
  get(name) {
    const key = headerName(name);
    return this.#values.get(key)?.join(key === "cookie" ? "; " : ", ") ?? null;
  }

  /** @param {string} name */
  has(name) { return this.#values.has(headerName(name)); }

  /** @param {string} name */
  delete(name) { this.#values.delete(headerName(name)); }

  getSetCookie() { return [...(this.#values.get("set-cookie") ?? [])]; }

  /** @returns {Generator<[string, string]>} */
  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      const values = name === "set-cookie" ? this.getSetCookie() : [this.get(name)];
      for (const value of values) if (value !== null) yield [name, value];
    }
  }

  *keys() { for (const [name] of this) yield name; }
  *values() { for (const [, value] of this) yield value; }
  [Symbol.iterator]() { return this.entries(); }

  /**
   * @param {(value: string, name: string, headers: Headers) => void} callback
   * @param {unknown} [self]
   */
  forEach(callback, self) {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  get [Symbol.toStringTag]() { return "Headers"; }
}

/** @type {(blob: Blob) => Uint8Array} Not a copy. */
let contentOf;

export class Blob {
  /** @type {Uint8Array} */
  #bytes;
  #type;

  static { contentOf = (blob) => blob.#bytes; }

  /** @param {Iterable<unknown>} parts @param {{type?: string} | null} [options] */
  constructor(parts = [], options) {
    if (typeof parts !== "object") throw new TypeError("a Blob's parts must be an array");
    const chunks = [...parts].map((part) =>
      part instanceof Blob ? part.#bytes : isBinary(part) ? bytesOf(part) : host.encode(wellFormed(part)));
    this.#bytes = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0));
    let offset = 0;
    for (const chunk of chunks) {
      this.#bytes.set(chunk, offset);
      offset += chunk.length;
    }
    const type = `${options?.type ?? ""}`;
    this.#type = /[^ -~]/.test(type) ? "" : type.toLowerCase();
  }

  get size() { return this.#bytes.length; }
  get type() { return this.#type; }
  get [Symbol.toStringTag]() { return "Blob"; }

  /** @param {number} [start] @param {number} [end] @param {string} [type] */
  slice(start, end, type) { return new Blob([this.#bytes.subarray(start, end)], { type }); }

  async bytes() { return this.#bytes.slice(); }
  async arrayBuffer() { return this.#bytes.slice().buffer; }
  async text() { return new TextDecoder().decode(this.#bytes); }
  stream() { throw new TypeError("Blob.stream is not supported: use text(), bytes() or arrayBuffer()"); }
}

export class File extends Blob {
  #name;
  #lastModified;

  /**
   * @param {Iterable<unknown>} parts
   * @param {unknown} name
   * @param {{type?: string, lastModified?: number} | null} [options]
   */
  constructor(parts, name, options) {
    if (arguments.length < 2) throw new TypeError("a File needs its parts and a name");
    super(parts, options);
    this.#name = wellFormed(name);
    this.#lastModified = Number(options?.lastModified ?? Date.now()) || 0;
  }

  get name() { return this.#name; }
  get lastModified() { return this.#lastModified; }
  get [Symbol.toStringTag]() { return "File"; }
}

/** @param {unknown} name @param {unknown} value @param {unknown} filename @returns {[string, string | File]} */
function formEntry(name, value, filename) {
  if (!(value instanceof Blob)) {
    if (filename !== undefined) throw new TypeError("only a Blob can be given a file name");
    return [wellFormed(name), wellFormed(value)];
  }
  const keeps = value instanceof File && filename === undefined;
  return [wellFormed(name), keeps ? value : new File([value], filename ?? "blob", value)];
}

export class FormData {
  /** @type {[string, string | File][]} */
  #entries = [];

  /** @param {unknown} [form] */
  constructor(form) {
    if (form !== undefined) throw new TypeError("FormData takes no argument: use append()");
  }

  /** @param {unknown} name @param {unknown} value @param {string} [filename] */
  append(name, value, filename) { this.#entries.push(formEntry(name, value, filename)); }

  /** @param {unknown} name @param {unknown} value @param {string} [filename] */
  set(name, value, filename) {
    const entry = formEntry(name, value, filename);
    const first = this.#entries.findIndex(([key]) => key === entry[0]);
    this.delete(name);
    this.#entries.splice(first < 0 ? this.#entries.length : first, 0, entry);
  }

  /** @param {unknown} name */
  getAll(name) { return this.#entries.filter(([key]) => key === wellFormed(name)).map(([, value]) => value); }

  /** @param {unknown} name */
  get(name) { return this.getAll(name)[0] ?? null; }

  /** @param {unknown} name */
  has(name) { return this.get(name) !== null; }

  /** @param {unknown} name */
  delete(name) { this.#entries = this.#entries.filter(([key]) => key !== wellFormed(name)); }

  /** @returns {Generator<[string, string | File]>} */
  *entries() { for (const [name, value] of this.#entries) yield [name, value]; }
  *keys() { for (const [name] of this) yield name; }
  *values() { for (const [, value] of this) yield value; }
  [Symbol.iterator]() { return this.entries(); }

  /**
   * @param {(value: string | File, name: string, form: FormData) => void} callback
   * @param {unknown} [self]
   */
  forEach(callback, self) {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  get [Symbol.toStringTag]() { return "FormData"; }
}

/** @param {FormData} form */
function multipart(form) {
  // Random, so that no value can be written to end its part early.
  const boundary = `----formdata-${Array.from(host.random(16), (byte) => byte.toString(16)).join("")}`;
  const crlf = (/** @type {string} */ text) => text.replace(/\r\n?|\n/g, "\r\n");
  const escaped = (/** @type {string} */ text) => text.replace(/["\r\n]/g, encodeURIComponent);
  const parts = [...form].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name="${escaped(crlf(name))}"`;
    if (typeof value === "string") return `${head}\r\n\r\n${crlf(value)}\r\n`;
    const type = value.type || "application/octet-stream";
    return [`${head}; filename="${escaped(value.name)}"\r\nContent-Type: ${type}\r\n\r\n`, value, "\r\n"];
  });
  return new Blob([...parts, `--${boundary}--\r\n`], { type: `multipart/form-data; boundary=${boundary}` });
}

/**
 * The bytes of a body. Sets the content type that the body implies, unless there is one.
 * @param {unknown} body
 * @param {Headers} headers
 * @returns {Uint8Array | null}
 */
function encodeBody(body, headers) {
  if (body === undefined || body === null) return null;
  if (isBinary(body)) return bytesOf(body).slice();
  if (body instanceof FormData) return encodeBody(multipart(body), headers);
  if (body instanceof Blob) {
    if (body.type && !headers.has("content-type")) headers.set("content-type", body.type);
    return contentOf(body).slice();
  }
  if (Symbol.asyncIterator in Object(body)) throw new TypeError("a streamed body is not supported");
  const type = body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  if (!headers.has("content-type")) headers.set("content-type", `${type};charset=UTF-8`);
  return host.encode(wellFormed(body));
}

/** @type {(message: Message, how: "take" | "peek") => Uint8Array | null} */
let bodyOf;

/** What requests and responses share: headers, and a body that can be read once. */
class Message {
  #headers;
  #bytes;
  #used = false;

  static {
    bodyOf = (message, how) => {
      if (message.#used) throw new TypeError("Body is unusable: Body has already been read");
      message.#used = how === "take" && message.#bytes !== null;
      return message.#bytes;
    };
  }

  /** @param {object | undefined} headers @param {unknown} body */
  constructor(headers, body) {
    this.#headers = new Headers(headers);
    this.#bytes = encodeBody(body, this.#headers);
  }

  get headers() { return this.#headers; }
  get bodyUsed() { return this.#used; }

  get body() {
    if (this.#bytes === null) return null;
    throw new TypeError("body streams are not supported: use text(), json(), bytes() or arrayBuffer()");
  }

  async bytes() { return bodyOf(this, "take") ?? new Uint8Array(0); }
  async arrayBuffer() { return (await this.bytes()).slice().buffer; }
  async text() { return new TextDecoder().decode(await this.bytes()); }
  async json() { return JSON.parse(await this.text()); }
  async formData() { throw new TypeError("formData() is not supported: use text() or bytes()"); }

  async blob() {
    const type = this.#headers.get("content-type")?.replace(/\s*;\s*/g, ";");
    return new Blob([await this.bytes()], { type });
  }
}

/** @param {unknown} given */
function methodName(given) {
  const method = `${given}`;
  if (!TOKEN.test(method) || /^(CONNECT|TRACE|TRACK)$/i.test(method)) {
    throw new TypeError(`"${method}" is not a supported HTTP method`);
  }
  return /^(DELETE|GET|HEAD|OPTIONS|POST|PUT)$/i.test(method) ? method.toUpperCase() : method;
}

export class Request extends Message {
  /** @type {string} */
  #url;
  /** @type {string} */
  #method;
  /** @type {AbortSignal} */
  #signal;

  /** @param {string | URL | Request} input @param {RequestInit | null} [init] */
  constructor(input, init) {
    const source = input instanceof Request ? input : undefined;
    const url = URL.parse(source?.url ?? `${input}`);
    if (!url) throw new TypeError(`Failed to parse URL from ${input}`);
    if (url.username || url.password) throw new TypeError("a request's URL cannot include credentials");
    if ((init?.redirect ?? "follow") !== "follow") {
      throw new TypeError(`redirect: "${init?.redirect}" is not supported`);
    }
    if (init?.integrity) throw new TypeError("the integrity option is not supported");
    const method = methodName(init?.method ?? source?.method ?? "GET");
    const body = init?.body ?? (source && bodyOf(source, "take")) ?? null;
    if (body !== null && (method === "GET" || method === "HEAD")) {
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    }
    super(init?.headers ?? source?.headers, body);
    const signal = init?.signal === undefined ? source?.signal : init.signal;
    this.#url = url.href;
    this.#method = method;
    this.#signal = AbortSignal.any(signal ? [signal] : []);
  }

  get url() { return this.#url; }
  get method() { return this.#method; }
  get signal() { return this.#signal; }
  get redirect() { return "follow"; }
  get [Symbol.toStringTag]() { return "Request"; }

  clone() { return new Request(this, { body: bodyOf(this, "peek") }); }
}

/** @typedef {{status: number, statusText: string, url: string, redirected: boolean, type: string}} Head */

/** @type {(head: Head, headers: object, body: Uint8Array | null) => Response} Skips the checks. */
let makeResponse;

export class Response extends Message {
  /** @type {Head} */
  #head;

  static {
    makeResponse = (head, headers, body) => {
      const response = new Response(body, { headers });
      response.#head = head;
      return response;
    };
  }

  /** @param {unknown} body @param {ResponseInit | null} [init] */
  constructor(body = null, init) {
    const status = Math.trunc(init?.status ?? 200);
    if (!(status >= 200 && status <= 599)) throw new RangeError("status must be from 200 to 599");
    if (body !== null && BODILESS_STATUSES.includes(status)) {
      throw new TypeError(`a response with status ${status} cannot have a body`);
    }
    super(init?.headers, body);
    const statusText = `${init?.statusText ?? ""}`;
    this.#head = { status, statusText, url: "", redirected: false, type: "default" };
  }

  /** @param {unknown} value @param {ResponseInit} [init] */
  static json(value, init) {
    const text = JSON.stringify(value);
    if (text === undefined) throw new TypeError("Value is not JSON serializable");
    const headers = new Headers(init?.headers);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(text, { ...init, headers });
  }

  /** @param {string | URL} url */
  static redirect(url, status = 302) {
    if (!REDIRECT_STATUSES.includes(status)) throw new RangeError(`Invalid status code ${status}`);
    return new Response(null, { status, headers: { location: new URL(url).href } });
  }

  static error() {
    return makeResponse({ status: 0, statusText: "", url: "", redirected: false, type: "error" }, {}, null);
  }

  get ok() { return this.status >= 200 && this.status <= 299; }
  get status() { return this.#head.status; }
  get statusText() { return this.#head.statusText; }
  get url() { return this.#head.url; }
  get redirected() { return this.#head.redirected; }
  get type() { return this.#head.type; }
  get [Symbol.toStringTag]() { return "Response"; }

  clone() { return makeResponse(this.#head, this.headers, bodyOf(this, "peek")); }
}

/** @param {string} url */
const withoutFragment = (url) => url.replace(/#.*/, "");

/** @param {Request} request */
async function send(request) {
  const { method } = request;
  const url = withoutFragment(request.url);
  const body = bodyOf(request, "take")?.toBase64() ?? null;
  const reply = await host.ask({ op: "fetch", url, method, headers: [...request.headers], body })
    .catch((cause) => {
      throw new TypeError(`fetch failed: ${cause.message}`, { cause });
    });
  const { status, statusText } = reply;
  const reached = withoutFragment(reply.url);
  const head = { status, statusText, url: reached, redirected: reached !== url, type: "basic" };
  // Header values are bytes. One that arrives as wider text reads as its UTF-8, as in Node.
  const headers = pairsOf(reply.headers).map(([name, value]) => [
    name,
    /[\u0100-\uffff]/.test(`${value}`) ? String.fromCharCode(...host.encode(`${value}`)) : value,
  ]);
  const bodiless = method === "HEAD" || BODILESS_STATUSES.includes(status);
  return makeResponse(head, headers, bodiless ? null : Uint8Array.fromBase64(reply.body));
}

/**
 * @param {string | URL | Request} input
 * @param {RequestInit} [init]
 * @returns {Promise<Response>}
 */
export function fetch(input, init) {
  return new Promise((resolve, reject) => {
    const request = new Request(input, init);
    request.signal.throwIfAborted();
    request.signal.addEventListener("abort", () => reject(request.signal.reason));
    send(request).then(resolve, reject);
  });
}

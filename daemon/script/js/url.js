// URL and URLSearchParams. The host parses URLs; query strings are handled here.

import { pairsOf, wellFormed } from "./convert.js";
import { host } from "./host.js";

/** @typedef {import("./native.js").UrlParts} UrlParts */

/** @type {(params: URLSearchParams, search: string, changed: (query: string) => void) => void} */
let attach;

/** @param {string} text */
const formEncode = (text) =>
  encodeURIComponent(text)
    .replace(/[!'()~]/g, (char) => `%${char.charCodeAt(0).toString(16).toUpperCase()}`)
    .replaceAll("%20", "+");

/**
 * Unlike `decodeURIComponent`, keeps a stray "%" and replaces malformed UTF-8.
 * @param {string} text
 */
const formDecode = (text) =>
  text.replaceAll("+", " ").replace(/(?:%[0-9a-f]{2})+/gi, (run) => {
    const bytes = Uint8Array.from(run.slice(1).split("%"), (hex) => parseInt(hex, 16));
    return host.decode(bytes, "utf-8", false) ?? "";
  });

/**
 * @param {string} search
 * @returns {[string, string][]}
 */
function parseQuery(search) {
  return search.replace(/^\?/, "").split("&").filter(Boolean).map((field) => {
    const [name = "", ...value] = field.split("=");
    return [formDecode(name), formDecode(value.join("="))];
  });
}

export class URLSearchParams {
  /** @type {[string, string][]} */
  #pairs;
  /** @type {((query: string) => void) | undefined} */
  #changed;

  static {
    attach = (params, search, changed) => {
      params.#pairs = parseQuery(search);
      params.#changed = changed;
    };
  }

  /** @param {unknown} [init] */
  constructor(init) {
    this.#pairs = typeof init === "object" && init !== null
      ? pairsOf(init).map(([name, value]) => [wellFormed(name), wellFormed(value)])
      : parseQuery(wellFormed(init ?? ""));
  }

  /** @param {[string, string][]} pairs */
  #commit(pairs) {
    this.#pairs = pairs;
    this.#changed?.(this.toString());
  }

  /**
   * @param {unknown} name
   * @param {unknown} [value]
   * @returns {(pair: [string, string]) => boolean}
   */
  #matcher(name, value) {
    const key = wellFormed(name);
    return (pair) => pair[0] === key && (value === undefined || pair[1] === wellFormed(value));
  }

  get size() { return this.#pairs.length; }

  /** @param {string} name */
  get(name) { return this.#pairs.find(this.#matcher(name))?.[1] ?? null; }

  /** @param {string} name */
  getAll(name) { return this.#pairs.filter(this.#matcher(name)).map((pair) => pair[1]); }

  /** @param {string} name @param {string} [value] */
  has(name, value) { return this.#pairs.some(this.#matcher(name, value)); }

  /** @param {string} name @param {string} value */
  append(name, value) {
    this.#pairs.push([wellFormed(name), wellFormed(value)]);
    this.#commit(this.#pairs);
  }

  /** @param {string} name @param {string} value */
  set(name, value) {
    const matches = this.#matcher(name);
    const first = this.#pairs.findIndex(matches);
    const pairs = this.#pairs.filter((pair) => !matches(pair));
    pairs.splice(first < 0 ? pairs.length : first, 0, [wellFormed(name), wellFormed(value)]);
    this.#commit(pairs);
  }

  /** @param {string} name @param {string} [value] */
  delete(name, value) {
    const matches = this.#matcher(name, value);
    this.#commit(this.#pairs.filter((pair) => !matches(pair)));
  }

  sort() { this.#commit(this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b))); }

  /** @returns {Generator<[string, string]>} */
  *entries() {
    // By index, so that a change made during the loop is seen.
    for (let i = 0, pair; (pair = this.#pairs[i]); i++) yield [pair[0], pair[1]];
  }

  *keys() { for (const [name] of this) yield name; }
  *values() { for (const [, value] of this) yield value; }
  [Symbol.iterator]() { return this.entries(); }

  /**
   * @param {(value: string, name: string, params: URLSearchParams) => void} callback
   * @param {unknown} [self]
   */
  forEach(callback, self) {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  toString() { return this.#pairs.map((pair) => pair.map(formEncode).join("=")).join("&"); }
  get [Symbol.toStringTag]() { return "URLSearchParams"; }
}

/** @param {unknown} input @param {unknown} [base] */
const tryParse = (input, base) =>
  host.parseUrl(wellFormed(input), base === undefined ? undefined : wellFormed(base));

/** @param {unknown} input @param {unknown} [base] */
function mustParse(input, base) {
  const parts = tryParse(input, base);
  if (parts) return parts;
  throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: `${input}` });
}

export class URL {
  /** @type {UrlParts} */
  #parts;
  /** @type {URLSearchParams | undefined} */
  #params;

  /** @param {string | URL} input @param {string | URL} [base] */
  constructor(input, base) {
    this.#parts = mustParse(input, base);
  }

  /** @param {string | URL} input @param {string | URL} [base] */
  static canParse(input, base) { return Boolean(tryParse(input, base)); }

  /** @param {string | URL} input @param {string | URL} [base] */
  static parse(input, base) { return URL.canParse(input, base) ? new URL(input, base) : null; }

  /** @param {Exclude<keyof UrlParts, "href" | "origin">} part @param {string} value */
  #set(part, value) { this.#parts = host.setUrl(this.href, part, wellFormed(value)); }

  #syncParams() {
    if (this.#params) attach(this.#params, this.search, (query) => this.#set("search", query));
  }

  get origin() { return this.#parts.origin; }
  get protocol() { return this.#parts.protocol; }
  set protocol(value) { this.#set("protocol", value); }
  get username() { return this.#parts.username; }
  set username(value) { this.#set("username", value); }
  get password() { return this.#parts.password; }
  set password(value) { this.#set("password", value); }
  get host() { return this.#parts.host; }
  set host(value) { this.#set("host", value); }
  get hostname() { return this.#parts.hostname; }
  set hostname(value) { this.#set("hostname", value); }
  get port() { return this.#parts.port; }
  set port(value) { this.#set("port", value); }
  get pathname() { return this.#parts.pathname; }
  set pathname(value) { this.#set("pathname", value); }
  get hash() { return this.#parts.hash; }
  set hash(value) { this.#set("hash", value); }

  get href() { return this.#parts.href; }
  set href(value) {
    this.#parts = mustParse(value);
    this.#syncParams();
  }

  get search() { return this.#parts.search; }
  set search(value) {
    this.#set("search", value);
    this.#syncParams();
  }

  get searchParams() {
    if (!this.#params) {
      this.#params = new URLSearchParams();
      this.#syncParams();
    }
    return this.#params;
  }

  toString() { return this.href; }
  toJSON() { return this.href; }
  get [Symbol.toStringTag]() { return "URL"; }
}

/** The parts of a URL, as the WHATWG URL Standard's getters give them. */
export interface UrlParts {
  href: string;
  origin: string;
  protocol: string;
  username: string;
  password: string;
  host: string;
  hostname: string;
  port: string;
  pathname: string;
  search: string;
  hash: string;
}

export type Hash = "SHA-1" | "SHA-256" | "SHA-384" | "SHA-512";

/** A time zone at one instant. */
export interface Zone {
  name: string;
  offsetSeconds: number;
  /** The tz database's, such as "CEST" or "+04". */
  abbreviation: string;
}

/** The daemon's native functions. Every string passed to one must be well formed. */
export interface Native {
  /** Null if the input or the base is invalid. */
  parseUrl(input: string, base: string | undefined): UrlParts | null;
  /** Applies a WHATWG setter, which ignores a value it cannot use. */
  setUrl(href: string, part: Exclude<keyof UrlParts, "href" | "origin">, value: string): UrlParts;
  /** The text as UTF-8. */
  encode(text: string): Uint8Array;
  /** The lower-case name of the encoding with this label; null if there is none. */
  encodingName(label: string): string | null;
  /** Keeps a byte order mark. Null if `fatal` is set and the bytes are malformed. */
  decode(bytes: Uint8Array, encoding: string, fatal: boolean): string | null;
  /** Cryptographically secure bytes. */
  random(length: number): Uint8Array;
  digest(algorithm: Hash, bytes: Uint8Array): Uint8Array;
  hmac(algorithm: Hash, key: Uint8Array, bytes: Uint8Array): Uint8Array;
  /** The named zone, or the system's if `name` is undefined; null for an unknown name. */
  zone(epochMs: number, name: string | undefined): Zone | null;
  /** Whether the engine has been refused memory since this was last called. */
  takeShortage(): boolean;
  /** Hands JSON to the daemon, which answers under `id` unless that is 0. */
  send(id: number, json: string): void;
  /** The path of the module that another means by a specifier. */
  resolve(from: string, specifier: string): string;
  /** A CommonJS module's code. */
  factory(path: string): (module: object, exports: unknown, require: (specifier: string) => unknown) => void;
  /** The exports of one of these files. */
  load(file: string): any;
}

/** What the engine has beyond ECMAScript 2024, and the timers of globals.js. */
declare global {
  class DOMException extends Error {
    constructor(message?: string, name?: string);
  }
  function setTimeout(callback: () => void, ms: number): number;
  function queueMicrotask(callback: () => void): void;
  const performance: { now(): number };
  interface Uint8Array<TArrayBuffer extends ArrayBufferLike> {
    toBase64(): string;
  }
  interface Uint8ArrayConstructor {
    fromBase64(text: string): Uint8Array<ArrayBuffer>;
  }
}

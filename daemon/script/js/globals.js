// The globals beyond ECMAScript's. Most are loaded when they are first touched.

import { facade, load } from "./common.js";
import { host, request } from "./host.js";

const LAZY = {
  "clone.js": ["structuredClone"],
  "crypto.js": ["crypto"],
  "events.js": ["Event", "EventTarget", "AbortController", "AbortSignal"],
  "fetch.js": ["fetch", "Headers", "Request", "Response"],
  "intl.js": ["Intl"],
  "text.js": ["TextEncoder", "TextDecoder"],
  "url.js": ["URL", "URLSearchParams"],
};

/**
 * @param {object} target
 * @param {string} name
 * @param {unknown} value
 */
function define(target, name, value) {
  Object.defineProperty(target, name, { value, writable: true, configurable: true });
}

for (const [file, names] of Object.entries(LAZY)) {
  for (const name of names) {
    Object.defineProperty(globalThis, name, {
      configurable: true,
      set: (value) => define(globalThis, name, value),
      get() {
        define(globalThis, name, host.load(file)[name]);
        return Reflect.get(globalThis, name);
      },
    });
  }
}

for (const [prototype, name, find] of /** @type {const} */ ([
  [Number.prototype, "toLocaleString", () => host.load("intl-number.js").number],
  [BigInt.prototype, "toLocaleString", () => host.load("intl-number.js").number],
  [Date.prototype, "toLocaleDateString", () => host.load("intl.js").methods.date],
  [Date.prototype, "toLocaleTimeString", () => host.load("intl.js").methods.time],
  [Date.prototype, "toLocaleString", () => host.load("intl.js").methods.dateTime],
  [String.prototype, "localeCompare", () => host.load("intl-collator.js").compare],
])) {
  /** @type {(...values: unknown[]) => unknown} */
  let method;
  /** @type {(this: unknown, ...values: unknown[]) => unknown} */
  const localised = function (...values) {
    return (method ??= find())(this, ...values);
  };
  define(prototype, name, localised);
}

/** @param {unknown} value */
function shown(value) {
  try {
    return typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

/** @param {unknown[]} values */
export function log(...values) {
  host.note({ note: "log", message: values.map(shown).join(" ") });
}

/** @type {Set<number>} */
const timers = new Set();
let lastTimer = 0;
/** @type {(error: unknown) => void} */
let onUncaught = () => {};

/** @param {boolean} repeats */
function timer(repeats) {
  /** @type {(callback: (...values: unknown[]) => void, delay?: number, ...values: unknown[]) => number} */
  return (callback, delay, ...values) => {
    const id = ++lastTimer;
    timers.add(id);
    const tick = async () => {
      do {
        await request({ timer: Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31) });
        if (repeats ? timers.has(id) : timers.delete(id)) callback(...values);
      } while (timers.has(id));
    };
    tick().catch(onUncaught);
    return id;
  };
}

/**
 * Clears what the last task left, and gives this one its variables.
 * @param {Record<string, string>} env
 * @param {(error: unknown) => void} fail
 */
export function begin(env, fail) {
  timers.clear();
  onUncaught = fail;
  define(globalThis, "process", { env });
}

const clear = (/** @type {number} */ id) => void timers.delete(id);
for (const [name, value] of Object.entries({
  console: { log, info: log, warn: log, error: log, debug: log, trace: log, dir: log, table: log },
  setTimeout: timer(false),
  setInterval: timer(true),
  clearTimeout: clear,
  clearInterval: clear,
  self: globalThis,
  global: globalThis,
  __facade: facade,
  __load: load,
})) {
  define(globalThis, name, value);
}

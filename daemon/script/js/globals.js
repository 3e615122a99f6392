// The globals beyond ECMAScript's. Most are loaded when they are first touched.

import { facade, load } from "./common.js";
import { host, request } from "./host.js";

const LAZY = {
  "clone.js": ["structuredClone"],
  "crypto.js": ["crypto"],
  "events.js": ["Event", "EventTarget", "AbortController", "AbortSignal"],
  "fetch.js": ["fetch", "Headers", "Request", "Response", "Blob", "File", "FormData"],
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
      set(value) { define(globalThis, name, value); },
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
export function shown(value) {
  try {
    return typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

let indent = "";
/** @type {Map<string, number>} */
const counts = new Map();
/** @type {Map<string, number>} When each `console.time` began. */
const stopwatches = new Map();

/** @param {unknown[]} values */
export function log(...values) {
  host.note({ note: "log", message: indent + values.map(shown).join(" ").replaceAll("\n", `\n${indent}`) });
}

/** @param {unknown[]} label */
function group(...label) {
  if (label.length > 0) log(...label);
  indent += "  ";
}

/** @param {string} method @param {string} label @param {unknown[]} values */
function logTime(method, label, values) {
  const began = stopwatches.get(label);
  if (began === undefined) log(`Warning: No such label '${label}' for console.${method}()`);
  else log(`${label}: ${host.load("text.js").duration(performance.now() - began)}`, ...values);
}

/** @satisfies {Record<string, (...values: any[]) => void>} */
const console = {
  log, info: log, warn: log, error: log, debug: log, group, groupCollapsed: group,
  groupEnd() { indent = indent.slice(2); },
  dir(value) { log(value); },
  assert(holds, ...values) {
    if (!holds) log(typeof values[0] === "string" ? "Assertion failed:" : "Assertion failed", ...values);
  },
  count(label = "default") {
    const count = (counts.get(`${label}`) ?? 0) + 1;
    counts.set(`${label}`, count);
    log(`${label}: ${count}`);
  },
  countReset(label = "default") {
    if (!counts.delete(`${label}`)) log(`Warning: Count for '${label}' does not exist`);
  },
  time(label = "default") {
    if (stopwatches.has(`${label}`)) log(`Warning: Label '${label}' already exists for console.time()`);
    else stopwatches.set(`${label}`, performance.now());
  },
  timeLog(label = "default", ...values) { logTime("timeLog", `${label}`, values); },
  timeEnd(label = "default") {
    logTime("timeEnd", `${label}`, []);
    stopwatches.delete(`${label}`);
  },
  table(data, columns) { log(typeof data === "object" && data ? host.load("text.js").table(data, columns) : data); },
  // No stack follows: the engine's lines are those of the compiled script, and only the daemon maps them back.
  trace(...values) { log(values.length > 0 ? "Trace:" : "Trace", ...values); },
};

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
        const milliseconds = Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31);
        await request({ timer: milliseconds });
        host.waited?.(milliseconds);
        if (repeats ? timers.has(id) : timers.delete(id)) callback(...values);
      } while (timers.has(id));
    };
    tick().catch(onUncaught);
    return id;
  };
}

const enqueue = queueMicrotask;

/**
 * A job must not throw: the daemon takes that for an engine whose memory is full.
 * @param {() => void} callback
 */
function microtask(callback) {
  if (typeof callback !== "function") throw new TypeError("the callback must be a function");
  enqueue(() => {
    try {
      callback();
    } catch (error) {
      onUncaught(error);
    }
  });
}

/**
 * Clears what the last task left, and gives this one its variables.
 * @param {Record<string, string>} env
 * @param {(error: unknown) => void} fail
 */
export function begin(env, fail) {
  timers.clear();
  counts.clear();
  stopwatches.clear();
  indent = "";
  onUncaught = fail;
  define(globalThis, "process", { env });
}

const clear = (/** @type {number} */ id) => void timers.delete(id);
for (const [name, value] of Object.entries({
  console,
  setTimeout: timer(false),
  setInterval: timer(true),
  clearTimeout: clear,
  clearInterval: clear,
  queueMicrotask: microtask,
  self: globalThis,
  global: globalThis,
  __facade: facade,
  __load: load,
})) {
  define(globalThis, name, value);
}

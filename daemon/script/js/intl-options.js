// Locales and options, as every Intl constructor reads them. What is not supported is refused
// by name, because output in another locale or form would look right and be wrong.

/** @typedef {Record<string, unknown>} Options */
/** @typedef {{type: string, value: string}} Part */

/** A bare language means the first entry that has it. */
export const LOCALES = [
  "en-US", "en-GB", "en-CA", "en-AU", "en-IN", "de-DE", "fr-FR", "es-ES", "it-IT", "nl-NL", "pt-BR",
  "sv-SE", "ja-JP", "zh-CN",
];
const TAG = /^([a-z]{2,3}|[a-z]{5,8})(-[a-z\d]{1,8})*$/i;
const CACHE_SIZE = 64;

/** @param {string} what */
export const unsupported = (what) => new RangeError(`${what} is not supported`);

/**
 * Language tags in their usual case, without duplicates.
 * @param {unknown} locales
 */
export function canonicalLocales(locales) {
  if (locales === undefined) return [];
  const list = typeof locales === "string" ? [locales] : Array.from(/** @type {unknown[]} */ (locales));
  return [...new Set(list.map((tag) => {
    if (!TAG.test(`${tag}`)) throw new RangeError(`Invalid language tag: ${tag}`);
    const [base = "", ...extensions] = `${tag}`.toLowerCase().split(/(?=-.-)/);
    const cased = base.replace(/-[a-z]{2}\b|-[a-z](?=[a-z]{3}\b)/g, (it) => it.toUpperCase());
    return cased + extensions.join("");
  }))];
}

/** @param {string} tag @param {string[]} available */
const match = (tag, available) => available.find((id) => id === tag || id.startsWith(`${tag}-`));

/** @param {unknown} locales @param {string[]} available */
export const supportedLocales = (locales, available) =>
  canonicalLocales(locales).filter((tag) => match(tag, available));

/**
 * The first choice among `locales`: its `tag` as requested, and the `id` of its data.
 * @param {unknown} locales
 * @param {string[]} available
 */
export function resolveLocale(locales, available) {
  // "default" is well formed and names no language, so it is a common way to ask for no locale.
  const tag = canonicalLocales(locales).find((it) => it !== "default" && it !== "und") ?? "en-US";
  const id = match(tag, available);
  if (!id) throw new RangeError(`locale "${tag}" is not supported: use one of ${available.join(", ")}`);
  return { tag, id };
}

/**
 * @template {string} T
 * @param {Options} options
 * @param {string} name
 * @param {readonly T[]} allowed
 */
export function choice(options, name, allowed) {
  if (options[name] === undefined) return undefined;
  const value = allowed.find((it) => it === `${options[name]}`);
  if (value === undefined) throw unsupported(`${name} "${options[name]}"`);
  return value;
}

/** @param {Options} options @param {string} name @param {number} min @param {number} max */
export function integer(options, name, min, max) {
  if (options[name] === undefined) return undefined;
  const value = Number(options[name]);
  if (!(value >= min && value <= max)) throw new RangeError(`${name} value is out of range.`);
  return Math.floor(value);
}

/** @param {Options} options A copy of these is returned, without the undefined ones. */
export const defined = (options) =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));

/** @param {Part[]} parts */
export const joinParts = (parts) => parts.map((part) => part.value).join("");

/**
 * Reads a table of the data files: "key=value|key=value". A key alone has an empty value.
 * @param {string} text
 */
export const readTable = (text) =>
  new Map(text.split("|").map((row) => {
    const [key = "", value = ""] = row.split("=");
    return [key, value];
  }));

/**
 * Remembers what `make` returns for equal arguments.
 * @template T
 * @param {(locales: unknown, options: Options | undefined) => T} make
 * @returns {(locales?: unknown, options?: Options) => T}
 */
export function cached(make) {
  /** @type {Map<string, T>} */
  const cache = new Map();
  return (locales, options) => {
    // A key made of own properties would miss inherited options.
    if (options && Object.getPrototypeOf(options) !== Object.prototype) return make(locales, options);
    const key = locales === undefined && options === undefined ? "" : JSON.stringify([locales, options]);
    let made = cache.get(key);
    if (made === undefined) {
      if (cache.size >= CACHE_SIZE) cache.clear();
      cache.set(key, (made = make(locales, options)));
    }
    return made;
  };
}

// The Intl namespace, and the locale-aware methods of Number, BigInt, Date and String.

import { Collator, compare } from "./intl-collator.js";
import { DateTimeFormat, dateFormatFor } from "./intl-date.js";
import { NumberFormat, number } from "./intl-number.js";
import { cached, canonicalLocales } from "./intl-options.js";
import { ListFormat, PluralRules, RelativeTimeFormat, Segmenter } from "./intl-words.js";

/** @typedef {import("./intl-options.js").Options} Options */

/**
 * Lets a class be called without `new`, as the three oldest Intl constructors can be.
 * @template {new (...args: never[]) => object} T
 * @param {T} Class
 * @returns {T}
 */
const callable = (Class) => new Proxy(Class, { apply: (target, _, args) => Reflect.construct(target, args) });

export const Intl = {
  Collator: callable(Collator),
  DateTimeFormat: callable(DateTimeFormat),
  NumberFormat: callable(NumberFormat),
  ListFormat,
  PluralRules,
  RelativeTimeFormat,
  Segmenter,
  getCanonicalLocales: canonicalLocales,
  [Symbol.toStringTag]: "Intl",
};

/**
 * @param {import("./intl-date.js").Purpose} purpose
 * @returns {(value: Date | number, locales?: unknown, options?: Options) => string}
 */
function dateMethod(purpose) {
  const formatter = cached((locales, options) => dateFormatFor(locales, options, purpose));
  return (value, locales, options) =>
    Number.isNaN(Number(value)) ? "Invalid Date" : formatter(locales, options).format(value);
}

export const methods = {
  number,
  date: dateMethod("date"),
  time: dateMethod("time"),
  dateTime: dateMethod("both"),
  compare,
};

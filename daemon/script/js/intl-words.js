// Intl.PluralRules, RelativeTimeFormat and ListFormat, in English.

import { layOut, readRounding, round, toDecimal } from "./intl-digits.js";
import { NumberFormat } from "./intl-number.js";
import {
  LOCALES, choice, defined, joinParts, readTable, resolveLocale, supportedLocales, unsupported,
} from "./intl-options.js";
import { LISTS, RELATIVE_TIMES } from "./intl-words-data.js";

/** @typedef {import("./intl-options.js").Options} Options */
/** @typedef {import("./intl-options.js").Part} Part */

const ENGLISH = LOCALES.filter((id) => id.startsWith("en-"));
const STYLES = ["long", "short", "narrow"];

/** @param {string} value */
const literal = (value) => ({ type: "literal", value });

export class PluralRules {
  #resolved;

  /** @param {unknown} [locales] @param {Options} options */
  constructor(locales, options = {}) {
    resolveLocale(locales, ENGLISH);
    choice(options, "notation", ["standard"]);
    const type = choice(options, "type", ["cardinal", "ordinal"]) ?? "cardinal";
    this.#resolved = { locale: "en", type, ...readRounding(options, 0, 3, false) };
  }

  /** @param {unknown} locales */
  static supportedLocalesOf(locales) { return supportedLocales(locales, ENGLISH); }

  /** @param {unknown} value */
  select(value) {
    const decimal = toDecimal(Number(value));
    if (typeof decimal === "number") return "other";
    const { whole, fraction } = layOut(round(decimal, this.#resolved), this.#resolved);
    if (this.#resolved.type === "cardinal") return Number(whole) === 1 && !fraction ? "one" : "other";
    if (Number(fraction) > 0 || whole.at(-2) === "1") return "other";
    return ["other", "one", "two", "few"][Number(whole.at(-1))] ?? "other";
  }

  resolvedOptions() {
    const pluralCategories = this.#resolved.type === "ordinal" ? ["one", "two", "few", "other"] : ["one", "other"];
    return { ...defined(this.#resolved), pluralCategories };
  }

  get [Symbol.toStringTag]() { return "Intl.PluralRules"; }
}

export class RelativeTimeFormat {
  #resolved;
  #phrases;
  #numbers;

  /** @param {unknown} [locales] @param {Options} options */
  constructor(locales, options = {}) {
    const { tag, id } = resolveLocale(locales, ENGLISH);
    const style = choice(options, "style", STYLES) ?? "long";
    const numeric = choice(options, "numeric", ["always", "auto"]) ?? "always";
    const numberingSystem = choice(options, "numberingSystem", ["latn"]) ?? "latn";
    this.#resolved = { locale: tag, style, numeric, numberingSystem };
    this.#phrases = readTable(`${RELATIVE_TIMES["en-US long"]}|${RELATIVE_TIMES[`${id} ${style}`] ?? ""}`);
    this.#numbers = new NumberFormat(id);
  }

  /** @param {unknown} locales */
  static supportedLocalesOf(locales) { return supportedLocales(locales, ENGLISH); }

  /** @param {unknown} value @param {string} units @returns {Part[]} */
  formatToParts(value, units) {
    const amount = Number(value);
    const unit = `${units}`.replace(/s$/, "");
    const forms = /^[a-z]+$/.test(unit) && this.#phrases.get(unit)?.split(",");
    if (!forms) throw unsupported(`unit "${units}"`);
    if (!Number.isFinite(amount)) throw new RangeError(`Invalid relative time: ${amount}`);
    // ICU takes an amount within half a hundredth of a whole number for that number.
    const nearest = Math.round(Math.abs(amount) * 100) / 100 * Math.sign(amount);
    const idiom = this.#resolved.numeric === "auto" && this.#phrases.get(`${unit} ${nearest}`);
    if (idiom) return [literal(idiom)];
    const number = this.#numbers.formatToParts(Math.abs(amount)).map((part) => ({ ...part, unit }));
    const name = joinParts(number) === "1" ? forms[0] : forms[1];
    if (amount < 0 || Object.is(amount, -0)) return [...number, literal(`${name} ago`)];
    return [literal("in "), ...number, literal(`${name}`)];
  }

  /** @param {unknown} value @param {string} unit */
  format(value, unit) { return joinParts(this.formatToParts(value, unit)); }

  resolvedOptions() { return { ...this.#resolved }; }
  get [Symbol.toStringTag]() { return "Intl.RelativeTimeFormat"; }
}

export class ListFormat {
  #resolved;
  #separators;

  /** @param {unknown} [locales] @param {Options} options */
  constructor(locales, options = {}) {
    const { tag, id } = resolveLocale(locales, ENGLISH);
    const type = choice(options, "type", ["conjunction", "disjunction", "unit"]) ?? "conjunction";
    const style = choice(options, "style", STYLES) ?? "long";
    this.#resolved = { locale: tag, type, style };
    this.#separators = readTable(`${LISTS["en-US"]}|${LISTS[id]}`).get(`${type} ${style}`)?.split(";") ?? [];
  }

  /** @param {unknown} locales */
  static supportedLocalesOf(locales) { return supportedLocales(locales, ENGLISH); }

  /** @param {Iterable<unknown>} list @returns {Part[]} */
  formatToParts(list = []) {
    const [pair = "", middle = "", last = ""] = this.#separators;
    return [...list].flatMap((value, i, { length }) => {
      if (typeof value !== "string") throw new TypeError(`Iterable yielded ${value} which is not a string`);
      const element = { type: "element", value };
      return i === 0 ? [element] : [literal(length === 2 ? pair : i < length - 1 ? middle : last), element];
    });
  }

  /** @param {Iterable<unknown>} [list] */
  format(list) { return joinParts(this.formatToParts(list)); }

  resolvedOptions() { return { ...this.#resolved }; }
  get [Symbol.toStringTag]() { return "Intl.ListFormat"; }
}

// Intl.NumberFormat, and `toLocaleString` for numbers.

import { layOut, readRounding, round, toDecimal } from "./intl-digits.js";
import { MINOR_DIGITS, NARROW_SYMBOLS, NUMBERS, OWN_FORMS, SYMBOLS } from "./intl-number-data.js";
import {
  LOCALES, cached, choice, defined, joinParts, readTable, resolveLocale, supportedLocales, unsupported,
} from "./intl-options.js";

/** @typedef {import("./intl-options.js").Options} Options */
/** @typedef {import("./intl-options.js").Part} Part */
/** @typedef {import("./intl-digits.js").Decimal} Decimal */
/** @typedef {import("./intl-number-data.js").NumberData} NumberData */

/** @param {Options} options */
function readCurrency(options) {
  if (options.currency === undefined) throw new TypeError("Currency code is required with currency style.");
  const currency = `${options.currency}`.toUpperCase();
  if (!/^[A-Z]{3}$/.test(currency)) throw new RangeError(`Invalid currency code : ${options.currency}`);
  return {
    currency,
    currencyDisplay: choice(options, "currencyDisplay", ["symbol", "narrowSymbol", "code"]) ?? "symbol",
    currencySign: choice(options, "currencySign", ["standard", "accounting"]) ?? "standard",
  };
}

/** @param {NumberData} data @param {ReturnType<typeof readCurrency>} money */
function currencySymbol(data, { currency, currencyDisplay }) {
  if (currencyDisplay === "code") return currency;
  /** @param {string} own @param {string} shared */
  const find = (own, shared) => readTable(own).get(currency) ?? readTable(shared).get(currency);
  const narrow = currencyDisplay === "narrowSymbol" ? find(data.narrowSymbols, NARROW_SYMBOLS) : undefined;
  return (narrow ?? find(data.symbols, SYMBOLS)) || currency;
}

/** @param {Options} options @param {boolean} compact */
function readGrouping(options, compact) {
  const given = options.useGrouping;
  if (given === true) return "always";
  if (given !== undefined && !given) return false;
  const named = choice(options, "useGrouping", ["always", "auto", "min2", "true", "false"]);
  if (named && named !== "true" && named !== "false") return named;
  return compact ? "min2" : "auto";
}

export class NumberFormat {
  #data;
  #resolved;
  #symbol;
  /** Unsigned, negative and positive. */
  #patterns;
  /** @type {[number, string][]} Powers of ten, rising, and their compact suffixes. */
  #scales = [];
  #indian;

  /** @param {unknown} [locales] @param {Options} options */
  constructor(locales, options = {}) {
    const { tag, id } = resolveLocale(locales, LOCALES);
    const data = /** @type {NumberData} */ (NUMBERS[id]);
    const style = choice(options, "style", ["decimal", "percent", "currency"]) ?? "decimal";
    const money = style === "currency" ? readCurrency(options) : undefined;
    const notation = choice(options, "notation", ["standard", "compact"]) ?? "standard";
    const compact = notation === "compact";
    const compactDisplay = choice(options, "compactDisplay", ["short", "long"]) ?? "short";
    if (money && OWN_FORMS.includes(`${id} ${money.currency}`)) {
      throw unsupported(`currency ${money.currency} in ${tag}`);
    }
    if (compact) {
      const scales = compactDisplay === "short" || money ? data.compactShort : data.compactLong;
      if (!scales) throw unsupported(`notation "compact" in ${tag}`);
      if (style === "percent") throw unsupported('notation "compact" with style "percent"');
      if (money?.currencySign === "accounting") throw unsupported('notation "compact" with "accounting"');
      this.#scales = [...readTable(scales)].map(([power, suffix]) => [Number(power), suffix]);
    }
    const minor = money && !compact ? Number(readTable(MINOR_DIGITS).get(money.currency) ?? 2) : undefined;
    const form = money?.currencySign === "accounting" && options.signDisplay !== "never" ? "accounting" : style;
    this.#data = data;
    this.#symbol = money ? currencySymbol(data, money) : "";
    this.#patterns = (form === "decimal" ? "#;-#;+#" : data[form]).split(";");
    this.#indian = id === "en-IN" && form !== "accounting";
    this.#resolved = {
      locale: tag,
      numberingSystem: choice(options, "numberingSystem", ["latn"]) ?? "latn",
      style,
      ...money,
      ...readRounding(options, minor ?? 0, minor ?? (style === "percent" ? 0 : 3), compact),
      useGrouping: readGrouping(options, compact),
      notation,
      compactDisplay: compact ? compactDisplay : undefined,
      signDisplay: choice(options, "signDisplay", ["auto", "never", "always", "exceptZero", "negative"]) ?? "auto",
    };
  }

  /** @param {unknown} locales */
  static supportedLocalesOf(locales) { return supportedLocales(locales, LOCALES); }

  /** @param {Decimal} decimal */
  #scaleAndRound(decimal) {
    const point = decimal.point + (decimal.digits && this.#resolved.style === "percent" ? 2 : 0);
    /** @param {number} length Of the whole part, which chooses the scale. */
    const attempt = (length) => {
      const [power, suffix] = this.#scales.findLast(([least]) => length > least) ?? [0, ""];
      return { power, suffix, rounded: round({ ...decimal, point: point - power }, this.#resolved) };
    };
    const first = attempt(point);
    // Rounding can carry into the next scale: 999,999 is 1M, not 1000K.
    const length = first.rounded.point + first.power;
    return length > point && this.#scales.length > 0 ? attempt(length) : first;
  }

  /** @param {Decimal} rounded @param {string} suffix @returns {Part[]} */
  #digitParts(rounded, suffix) {
    const { whole, fraction } = layOut(rounded, this.#resolved);
    const { useGrouping } = this.#resolved;
    const shortest = useGrouping === "always" ? 4 : useGrouping === "min2" ? 5 : this.#data.groupsFrom;
    const boundary = this.#indian ? /(?=(?:\d\d)*\d{3}$)/ : /(?=(?:\d{3})+$)/;
    const parts = [];
    for (const value of useGrouping && whole.length >= shortest ? whole.split(boundary) : [whole]) {
      if (parts.length > 0) parts.push({ type: "group", value: this.#data.group });
      parts.push({ type: "integer", value });
    }
    if (fraction) parts.push({ type: "decimal", value: this.#data.point }, { type: "fraction", value: fraction });
    if (/^\s/.test(suffix)) parts.push({ type: "literal", value: suffix.charAt(0) });
    if (suffix) parts.push({ type: "compact", value: suffix.trimStart() });
    return parts;
  }

  /** @param {boolean} negative @param {boolean} zero */
  #pattern(negative, zero) {
    const display = this.#resolved.signDisplay;
    const hidden = display === "never" || (zero && (display === "exceptZero" || display === "negative"));
    const plus = display === "always" || display === "exceptZero";
    return this.#patterns[hidden ? 0 : negative ? 1 : plus ? 2 : 0] ?? "";
  }

  /** @param {unknown} value @returns {Part[]} */
  formatToParts(value) {
    const decimal = toDecimal(value);
    let pattern, body;
    if (typeof decimal === "number") {
      const nan = Number.isNaN(decimal);
      pattern = this.#pattern(decimal < 0, nan);
      body = [nan ? { type: "nan", value: "NaN" } : { type: "infinity", value: "∞" }];
    } else {
      const { rounded, suffix } = this.#scaleAndRound(decimal);
      pattern = this.#pattern(rounded.negative, !rounded.digits);
      body = this.#digitParts(rounded, suffix);
      // A symbol that ends in a letter or a dot stands apart from the digits: "CHF 5", but "$5".
      if (this.#symbol && !/\p{S}$/u.test(this.#symbol)) pattern = pattern.replace("¤#", "¤\u00a0#");
    }
    return [...pattern].flatMap((char) => {
      switch (char) {
        case "#": return body;
        case "¤": return { type: "currency", value: this.#symbol };
        case "%": return { type: "percentSign", value: char };
        case "+": return { type: "plusSign", value: char };
        case "-": return { type: "minusSign", value: this.#data.minus };
        default: return { type: "literal", value: char };
      }
    });
  }

  /** Bound, so that it can be passed to `map`. */
  get format() { return (/** @type {unknown} */ value) => joinParts(this.formatToParts(value)); }
  get [Symbol.toStringTag]() { return "Intl.NumberFormat"; }

  formatRange() { throw unsupported("Intl.NumberFormat's formatRange"); }
  formatRangeToParts() { throw unsupported("Intl.NumberFormat's formatRangeToParts"); }

  resolvedOptions() { return defined(this.#resolved); }
}

const formatter = cached((locales, options) => new NumberFormat(locales, options));

/** @param {number | bigint} value @param {unknown} [locales] @param {Options} [options] */
export const number = (value, locales, options) => formatter(locales, options).format(value.valueOf());

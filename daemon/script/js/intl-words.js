// Intl.PluralRules, RelativeTimeFormat and ListFormat, in English, and Intl.Segmenter.

import { layOut, readRounding, round, toDecimal } from "./intl-digits.js";
import { NumberFormat } from "./intl-number.js";
import {
  LOCALES, canonicalLocales, choice, defined, joinParts, readTable, resolveLocale, supportedLocales, unsupported,
} from "./intl-options.js";
import { BREAKS, LISTS, RELATIVE_TIMES } from "./intl-words-data.js";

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

const { raw } = String;

/** Matches one extended grapheme cluster of UAX #29. */
function graphemePattern() {
  const { prepend, unjoined, linker, consonant } = BREAKS;
  const extend = raw`[\p{Gr_Ext}\p{EMod}]`;
  const control = raw`(?![${prepend}\p{Gr_Ext}\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]`;
  const [lead, vowel, tail] =
    ["[\u1100-\u115f\ua960-\ua97c]", "[\u1160-\u11a7\ud7b0-\ud7c6]", "[\u11a8-\u11ff\ud7cb-\ud7fb]"];
  // Every 28th Hangul syllable has no final consonant, so a vowel can continue it.
  const open = String.fromCharCode(...Array.from({ length: 399 }, (_, i) => 0xac00 + 28 * i));
  const inner = raw`(?:(?!\u200c)[\p{Gr_Ext}\p{EMod}\u200d])`;
  const core = [
    `${lead}*(?:(?:${vowel}|[${open}])${vowel}*|[\uac00-\ud7a3])${tail}*|${lead}+|${tail}+`,
    raw`\p{RI}{2}`,
    raw`\p{ExtPict}(?:${extend}*\u200d\p{ExtPict})*`,
    `[${consonant}](?:(?=${inner}*?[${linker}])${inner}+[${consonant}])*`,
    `(?!${control})[^]`,
  ].join("|");
  const marks = raw`(?:(?![${unjoined}])[\p{Gr_Ext}\p{EMod}\p{Mc}\u200d\u0e33\u0eb3])*`;
  return new RegExp(raw`\r\n|[${prepend}]*(?:${core})${marks}|[^]`, "uy");
}

/** Matches one word of UAX #29 as ICU tailors it, or one gap between words. Group 1 is set for a word. */
function wordPattern() {
  const mark = raw`(?:(?![${BREAKS.prepend}\u200b])[\p{Gr_Ext}\p{EMod}\p{Mc}\p{Cf}])`;
  const letter = raw`(?:(?!${mark}|[\uac00-\ud7a3])[\p{Alpha}${BREAKS.letter}]${mark}*)`;
  const digit = raw`(?:[\p{Nd}${BREAKS.digit}]${mark}*)`;
  const joiner = raw`(?:[\p{Pc}\u202f]${mark}*)`;
  const hebrew = raw`(?:(?=\p{sc=Hebr})\p{L}${mark}*)`;
  const piece = [
    `${hebrew}"${mark}*(?=${hebrew})`,
    `${letter}[${BREAKS.midLetter}]${mark}*(?=${letter})`,
    `${digit}[${BREAKS.midDigit}]${mark}*(?=${digit})`,
    `(?!${hebrew}')${letter}|${digit}|${joiner}`,
  ].join("|");
  const word = `(?!${joiner}(?!${mark}|${letter}|${digit}|${joiner}))` +
    `(?:(?:${piece})+(?:${hebrew}')?|${hebrew}')|[\uac00-\ud7a3]+`;
  const gap = raw`\p{RI}${mark}*\p{RI}|[ \u1680\u2000-\u2006\u2008-\u200a\u205f\u3000]+|[^]`;
  const rest = raw`(?:${mark}|(?<=\u200d)\p{ExtPict})*`;
  return new RegExp(raw`\r\n|[\n-\r\x85\u2028\u2029]|(?:(${word})|${gap})${rest}`, "uy");
}

/** Scripts written without spaces, whose words only a dictionary can find. */
const UNSPACED = new RegExp(`[\\p{Ideo}\u3031-\u3035\u309b\u309c\u30a0\u30fc\uff70${
  ["Han", "Hira", "Kana", "Thai", "Lao", "Khmr", "Mymr", "Tale", "Talu", "Lana", "Tavt", "Ahom"]
    .map((script) => `\\p{sc=${script}}`).join("")}]`, "u");

/** @type {{grapheme?: RegExp, word?: RegExp}} Made on first use, because they are slow to compile. */
const patterns = {};

export class Segmenter {
  #resolved;

  /** @param {unknown} [locales] @param {Options} options */
  constructor(locales, options = {}) {
    const granularity = choice(options, "granularity", ["grapheme", "word"]) ?? "grapheme";
    // Graphemes are the same in every locale.
    const locale = granularity === "word" ? resolveLocale(locales, LOCALES).tag : canonicalLocales(locales)[0];
    this.#resolved = { locale: locale ?? "en-US", granularity };
  }

  /** @param {unknown} locales */
  static supportedLocalesOf(locales) { return supportedLocales(locales, LOCALES); }

  /** @param {unknown} text */
  segment(text) {
    const input = `${text}`;
    const words = this.#resolved.granularity === "word";
    const unspaced = words && UNSPACED.exec(input);
    if (unspaced) throw unsupported(`granularity "word" for a script without spaces ("${unspaced[0]}")`);
    const pattern = words ? (patterns.word ??= wordPattern()) : (patterns.grapheme ??= graphemePattern());
    function* all() {
      for (let index = 0; index < input.length;) {
        pattern.lastIndex = index;
        const [segment, word] = /** @type {RegExpExecArray} */ (pattern.exec(input));
        yield { segment, index, input, ...(words && { isWordLike: word !== undefined }) };
        index += segment.length;
      }
    }
    let walk = all();
    /** @type {{segment: string, index: number} | void} Kept, so that asking in rising order reads the text once. */
    let last;
    return {
      [Symbol.iterator]: all,
      containing(position = 0) {
        const at = Math.trunc(Number(position)) || 0;
        if (at < 0 || at >= input.length) return undefined;
        if (last && at < last.index) [walk, last] = [all(), undefined];
        while (!last || at >= last.index + last.segment.length) last = walk.next().value;
        return { ...last };
      },
    };
  }

  resolvedOptions() { return { ...this.#resolved }; }
  get [Symbol.toStringTag]() { return "Intl.Segmenter"; }
}

// Intl.Collator: the Unicode Collation Algorithm's three levels (letter, accent, case), with the
// root order for punctuation, digits and Latin. Other scripts follow, in code point order.

import { ACCENTS, EXPANSIONS, LETTERS, SYMBOLS, TAILORINGS } from "./intl-collator-data.js";
import { LOCALES, cached, choice, readTable, resolveLocale, supportedLocales } from "./intl-options.js";

/** @typedef {import("./intl-options.js").Options} Options */
/** @typedef {[letter: number, accent: number, variant: number]} Weights Zero is ignored at its level. */

// Japanese and Chinese order Han characters by reading, which takes a large table.
const AVAILABLE = LOCALES.filter((id) => id !== "ja-JP" && id !== "zh-CN");
/** Where each range of first-level weights starts. */
const [OTHER_SYMBOL, CURRENCY, DIGIT, LETTER, OTHER_LETTER] = [1e3, 2e6, 3e6, 4e6, 5e6];
/** Third-level weights. */
const [LOWER, LOWER_VARIANT, UPPER, UPPER_VARIANT] = [1, 2, 3, 4];
const KEY_CACHE_SIZE = 20_000;
const LONGEST_CACHED_TEXT = 200;
const expansions = readTable(EXPANSIONS);

/** @param {string} char Lower case and decomposed. */
function letterWeight(char) {
  const code = char.codePointAt(0) ?? 0;
  if (char >= "0" && char <= "9") return DIGIT + Number(char);
  if (LETTERS.includes(char)) return LETTER + LETTERS.indexOf(char) * 10;
  if (SYMBOLS.includes(char)) return SYMBOLS.indexOf(char) + 1 + (/\p{Sc}/u.test(char) ? CURRENCY : 0);
  if (/\p{Sc}/u.test(char)) return CURRENCY + code;
  // Katakana sorts with the hiragana of the same sound.
  if (code >= 0x30a1 && code <= 0x30f6) return OTHER_LETTER + code - 0x60;
  return code + (/[\p{L}\p{N}\p{M}]/u.test(char) ? OTHER_LETTER : OTHER_SYMBOL);
}

/** @param {string} char @param {Map<string, string>} tailoring @returns {Weights[]} */
function weigh(char, tailoring) {
  if (/[^\P{Cc}\t-\r\x85]|\p{Cf}|\p{Variation_Selector}/u.test(char)) return [];
  const lower = char.toLowerCase();
  const [, after, place, accent = 0] = /(.)(\d)(\d)?/.exec(tailoring.get(lower) ?? "") ?? [];
  if (after) return [[letterWeight(after) + Number(place), 1 + Number(accent), lower === char ? LOWER : UPPER]];
  const expansion = expansions.get(lower);
  const pieces = [...char.normalize("NFD")];
  if (pieces.length > 1 && !expansion) {
    // One mark at a time, because what remains may be a letter with a place of its own.
    const rest = pieces.slice(0, -1).join("").normalize("NFC");
    return [...rest, ...pieces.slice(-1)].flatMap((piece) => weigh(piece, tailoring));
  }
  const plain = char.normalize("NFKD");
  const variant = plain !== pieces.join("") || /[ßς]/.test(lower);
  const spelled = lower === char ? expansion : expansion?.toUpperCase();
  // Symbols such as "´" have a place of their own, although they decompose.
  return [...(SYMBOLS.includes(char) ? char : spelled ?? plain)].map((each) => {
    if (ACCENTS.includes(each)) return [0, ACCENTS.indexOf(each) + 2, 0];
    if (/\p{Diacritic}/u.test(each) && /\p{Mn}/u.test(each)) return [0, each.codePointAt(0) ?? 0, 0];
    const small = each.toLowerCase();
    const level = small === each ? (variant ? LOWER_VARIANT : LOWER) : variant ? UPPER_VARIANT : UPPER;
    return [letterWeight(small), 1, /\p{Script=Katakana}/u.test(each) ? LOWER_VARIANT : level];
  });
}

/**
 * A number sorts by its length first, then by its digits.
 * @param {string} digits
 * @returns {Weights[]}
 */
function weighNumber(digits) {
  const value = digits.replace(/^0+/, "");
  return [0, value.length, ...value].map((each, i) => [DIGIT + Number(each), i ? 0 : 1, i ? 0 : LOWER]);
}

export class Collator {
  #resolved;
  #tailoring;
  /** @type {Map<string, Weights[]>} By character. */
  #weights = new Map();
  /** @type {Map<string, string>} By text: a sort compares each text many times. */
  #keys = new Map();

  /** @param {unknown} [locales] @param {Options} options */
  constructor(locales, options = {}) {
    const { tag, id } = resolveLocale(locales, AVAILABLE);
    this.#tailoring = readTable(TAILORINGS[id] ?? "");
    this.#resolved = {
      locale: tag,
      // Searching differs from sorting only in some languages' accented letters.
      usage: choice(options, "usage", id.startsWith("en-") ? ["sort", "search"] : ["sort"]) ?? "sort",
      sensitivity: choice(options, "sensitivity", ["base", "accent", "case", "variant"]) ?? "variant",
      ignorePunctuation: Boolean(options.ignorePunctuation),
      collation: choice(options, "collation", ["default"]) ?? "default",
      numeric: Boolean(options.numeric),
      caseFirst: choice(options, "caseFirst", ["upper", "lower", "false"]) ?? "false",
    };
  }

  /** @param {unknown} locales */
  static supportedLocalesOf(locales) { return supportedLocales(locales, AVAILABLE); }

  /** @param {string} unit A character, or a run of digits in numeric order. */
  #weigh(unit) {
    if (this.#resolved.numeric && /^\d/.test(unit)) return weighNumber(unit);
    if (this.#resolved.ignorePunctuation && /[\p{P}\p{White_Space}]/u.test(unit)) return [];
    let weights = this.#weights.get(unit);
    if (!weights) this.#weights.set(unit, (weights = weigh(unit, this.#tailoring)));
    return weights;
  }

  /**
   * A string whose code unit order is the text's collation order.
   * @param {string} text
   */
  #key(text) {
    const known = this.#keys.get(text);
    if (known !== undefined) return known;
    const { sensitivity, numeric, caseFirst } = this.#resolved;
    const composed = text.normalize("NFC");
    let [letters, accents, cases] = ["", "", ""];
    for (const unit of numeric ? composed.match(/\d+|./gsu) ?? [] : composed) {
      for (const [letter, accent, variant] of this.#weigh(unit)) {
        if (letter) letters += String.fromCharCode(1 + (letter >> 15), letter & 0x7fff);
        if (accent) accents += String.fromCharCode(accent);
        if (!variant) continue;
        const late = (variant >= UPPER) !== (caseFirst === "upper");
        cases += (late ? 2 : 0) + (sensitivity === "case" ? 0 : 1 - (variant % 2));
      }
    }
    if (sensitivity === "base" || sensitivity === "case") accents = "";
    if (sensitivity === "base" || sensitivity === "accent") cases = "";
    const key = `${letters}\0${accents}\0${cases}`;
    if (this.#keys.size >= KEY_CACHE_SIZE) this.#keys.clear();
    if (text.length <= LONGEST_CACHED_TEXT) this.#keys.set(text, key);
    return key;
  }

  /** @param {unknown} a @param {unknown} b */
  #compare = (a, b) => {
    const left = this.#key(`${a}`);
    const right = this.#key(`${b}`);
    return left < right ? -1 : left > right ? 1 : 0;
  };

  /** Bound, so that it can be passed to `sort`. */
  get compare() { return this.#compare; }
  get [Symbol.toStringTag]() { return "Intl.Collator"; }

  resolvedOptions() { return { ...this.#resolved }; }
}

const collator = cached((locales, options) => new Collator(locales, options));

/**
 * `String#localeCompare`.
 * @param {unknown} a @param {unknown} b @param {unknown} [locales] @param {Options} [options]
 */
export const compare = (a, b, locales, options) => collator(locales, options).compare(a, b);

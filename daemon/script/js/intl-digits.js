// Rounding for Intl. It works on a number's shortest decimal digits, as ICU does, so 1.005 rounds
// to 1.01 although the nearest double is below 1.005.

import { choice, integer } from "./intl-options.js";

/**
 * The value 0.`digits` × 10^`point`. The digits have no zero at either end; zero has none at all.
 * @typedef {{negative: boolean, digits: string, point: number}} Decimal
 * @typedef {ReturnType<typeof readRounding>} Rounding
 */

const MODES = /** @type {const} */ ([
  "ceil", "floor", "expand", "trunc", "halfCeil", "halfFloor", "halfExpand", "halfTrunc", "halfEven",
]);
const DECIMAL = /^\s*([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d+))?\s*$/i;

/** @param {boolean} negative @param {string} padded @param {number} point @returns {Decimal} */
function trimmed(negative, padded, point) {
  const rest = padded.replace(/^0+/, "");
  const digits = rest.replace(/0+$/, "");
  return { negative, digits, point: digits ? point - (padded.length - rest.length) : 1 };
}

/**
 * Bigints and decimal strings keep every digit. NaN and the infinities stay numbers.
 * @param {unknown} value
 * @returns {Decimal | number}
 */
export function toDecimal(value) {
  const number = Number(value);
  const exact = typeof value === "bigint" ||
    (typeof value === "string" && DECIMAL.test(value) && Number.isFinite(number) && number !== 0);
  const match = DECIMAL.exec(`${exact ? value : number}`);
  if (!match) return number;
  const [, sign, whole = "", fraction = "", exponent = 0] = match;
  return trimmed(sign === "-" || Object.is(number, -0), whole + fraction, whole.length + Number(exponent));
}

/**
 * @param {import("./intl-options.js").Options} options
 * @param {number} leastFraction The default minimum of fraction digits.
 * @param {number} mostFraction The default maximum.
 * @param {boolean} compact
 */
export function readRounding(options, leastFraction, mostFraction, compact) {
  choice(options, "roundingIncrement", ["1"]);
  const minSignificant = integer(options, "minimumSignificantDigits", 1, 21);
  const maxSignificant = integer(options, "maximumSignificantDigits", minSignificant ?? 1, 21);
  const significant = (minSignificant ?? maxSignificant) !== undefined;
  const minFraction = significant ? undefined : integer(options, "minimumFractionDigits", 0, 100);
  const maxFraction = significant ? undefined : integer(options, "maximumFractionDigits", minFraction ?? 0, 100);
  const fraction = (minFraction ?? maxFraction) !== undefined;
  const rounding = {
    minimumIntegerDigits: integer(options, "minimumIntegerDigits", 1, 21) ?? 1,
    minimumFractionDigits: significant ? undefined : minFraction ?? Math.min(leastFraction, maxFraction ?? 100),
    maximumFractionDigits: significant ? undefined : maxFraction ?? Math.max(mostFraction, minFraction ?? 0),
    minimumSignificantDigits: significant ? minSignificant ?? 1 : undefined,
    maximumSignificantDigits: significant ? maxSignificant ?? 21 : undefined,
    roundingIncrement: 1,
    roundingMode: choice(options, "roundingMode", MODES) ?? "halfExpand",
    roundingPriority: choice(options, "roundingPriority", ["auto"]) ?? "auto",
    trailingZeroDisplay: choice(options, "trailingZeroDisplay", ["auto", "stripIfInteger"]) ?? "auto",
  };
  if (!compact || significant || fraction) return rounding;
  // A compact number is whole, but keeps two digits: 1.2K, 12K, 123K.
  return {
    ...rounding,
    minimumFractionDigits: 0,
    maximumFractionDigits: 0,
    minimumSignificantDigits: 1,
    maximumSignificantDigits: 2,
    roundingPriority: "morePrecision",
  };
}

/**
 * Whether dropping all but `keep` digits rounds away from zero. Some digit is dropped.
 * @param {Decimal} decimal @param {number} keep @param {Rounding["roundingMode"]} mode
 */
function roundsUp({ negative, digits }, keep, mode) {
  const dropped = keep < 0 ? "0" : digits.slice(keep);
  if (mode.startsWith("half") && dropped !== "5") return dropped > "5";
  if (mode === "halfEven") return Number(digits[keep - 1] ?? 0) % 2 === 1;
  return /expand/i.test(mode) || (negative ? /floor/i : /ceil/i).test(mode);
}

/** @param {Decimal} decimal @param {Rounding} rounding @returns {Decimal} */
export function round(decimal, rounding) {
  const { negative, digits, point } = decimal;
  const keep = Math.max(
    point + (rounding.maximumFractionDigits ?? -Infinity),
    rounding.maximumSignificantDigits ?? -Infinity,
  );
  if (keep >= digits.length || !digits) return decimal;
  const kept = digits.slice(0, Math.max(keep, 0));
  if (!roundsUp(decimal, keep, rounding.roundingMode)) return trimmed(negative, kept, point);
  const raised = `${BigInt(kept) + 1n}`;
  return trimmed(negative, raised, point - keep + raised.length);
}

/**
 * The digits on each side of the decimal point, padded as the options ask.
 * @param {Decimal} rounded @param {Rounding} rounding
 */
export function layOut({ digits, point }, rounding) {
  const whole = point > 0 ? digits.slice(0, point).padEnd(point, "0") : "";
  const fraction = point < 0 ? "0".repeat(-point) + digits : digits.slice(point);
  const least = rounding.minimumFractionDigits ?? (rounding.minimumSignificantDigits ?? 1) - point;
  const bare = !fraction && rounding.trailingZeroDisplay === "stripIfInteger";
  return {
    whole: whole.padStart(rounding.minimumIntegerDigits, "0"),
    fraction: bare ? "" : fraction.padEnd(least, "0"),
  };
}

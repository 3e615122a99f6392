// Intl.DateTimeFormat, for the Gregorian calendar.

import { host } from "./host.js";
import { DATES, ERAS, SHARED_PATTERNS } from "./intl-date-data.js";
import {
  LOCALES, choice, defined, integer, joinParts, readTable, resolveLocale, supportedLocales, unsupported,
} from "./intl-options.js";
import { fieldPattern, stylePattern } from "./intl-pattern.js";

/** @typedef {import("./intl-options.js").Options} Options */
/** @typedef {import("./intl-options.js").Part} Part */
/** @typedef {import("./intl-date-data.js").DateData} DateData */
/** @typedef {import("./native.js").Zone} Zone */
/** @typedef {"date" | "time" | "both" | "any"} Purpose Which fields appear when none is asked for. */

const WIDTHS = ["numeric", "2-digit", "short", "long", "narrow"];
const [DIGITS, WORDS] = [WIDTHS.slice(0, 2), WIDTHS.slice(2)];
const STYLES = ["full", "long", "medium", "short"];
/** @type {Record<string, string>} */
const ZONE_FIELDS = { short: "z", long: "Z", shortOffset: "O", longOffset: "OO" };
/** @type {Record<string, string>} */
const PART_TYPES = {
  G: "era", E: "weekday", c: "weekday", y: "year", M: "month", L: "month", d: "day", a: "dayPeriod",
  h: "hour", m: "minute", s: "second", S: "fractionalSecond", z: "timeZoneName",
};

/** @param {number} value @param {number} width */
const pad = (value, width) => `${value}`.padStart(width, "0");

/** @param {number} epochMs @param {string | undefined} name @returns {Zone} */
function zoneAt(epochMs, name) {
  if (/^(Etc\/)?UTC$|^GMT$/i.test(name ?? "")) return { name: "UTC", offsetSeconds: 0, abbreviation: "UTC" };
  const [, sign, hours, minutes = "00"] = /^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$/.exec(name ?? "") ?? [];
  if (sign) {
    const offsetSeconds = Number(`${sign}60`) * (Number(hours) * 60 + Number(minutes));
    return { name: `${sign}${hours}:${minutes}`, offsetSeconds, abbreviation: "" };
  }
  const zone = host.zone(epochMs, name);
  if (!zone) throw new RangeError(`Invalid time zone specified: ${name}`);
  return zone;
}

/** @param {DateData} data @param {number} offset In seconds. @param {boolean} long */
function offsetName(data, offset, long) {
  const size = Math.abs(offset);
  const [minutes, seconds] = [Math.floor(size / 60) % 60, size % 60];
  return (offset < 0 ? data.behind : data.ahead) + pad(Math.floor(size / 3600), long ? 2 : 1) +
    (long || minutes || seconds ? `:${pad(minutes, 2)}` : "") + (seconds ? `:${pad(seconds, 2)}` : "");
}

/**
 * @param {string} id
 * @param {string} style A `timeZoneName`.
 * @returns {(zone: Zone, epochMs: number) => string}
 */
function zoneNamer(id, style) {
  const data = /** @type {DateData} */ (DATES[id]);
  if (style.endsWith("Offset")) return (zone) => offsetName(data, zone.offsetSeconds, style === "longOffset");
  const inherited = id.startsWith("en-") ? DATES["en-US"]?.longZones : "";
  const names = readTable(style === "long" ? `${inherited}|${data.longZones}` : data.shortZones);
  return ({ name, abbreviation, offsetSeconds }, epochMs) => {
    // CLDR names no zone but UTC before 1970.
    if (epochMs < 0 && abbreviation !== "UTC") return offsetName(data, offsetSeconds, style === "long");
    const hours = offsetSeconds / 3600;
    const known = names.get(`${name} ${hours}`) ?? names.get(`${abbreviation} ${hours}`);
    if (!known && style === "long") throw unsupported(`the long name of time zone ${name} in ${id}`);
    return known || offsetName(data, offsetSeconds, false);
  };
}

/** @param {Options} options */
function readFields(options) {
  choice(options, "dayPeriod", []);
  return {
    weekday: choice(options, "weekday", WORDS),
    era: choice(options, "era", WORDS),
    year: choice(options, "year", DIGITS),
    month: choice(options, "month", WIDTHS),
    day: choice(options, "day", DIGITS),
    hour: choice(options, "hour", DIGITS),
    minute: choice(options, "minute", DIGITS),
    second: choice(options, "second", DIGITS),
    fractionalSecondDigits: integer(options, "fractionalSecondDigits", 1, 3),
    timeZoneName: choice(options, "timeZoneName", Object.keys(ZONE_FIELDS)),
  };
}

/**
 * The skeleton of the fields, with those that the purpose implies.
 * @param {ReturnType<typeof readFields>} fields @param {Purpose} purpose @param {boolean} hour12
 */
function skeletonOf(fields, purpose, hour12) {
  /** @param {string} letter @param {string | undefined} width */
  const field = (letter, width) => letter.repeat(WIDTHS.indexOf(width ?? "") + 1);
  const hour = hour12 ? "h" : "H";
  let date = field("E", fields.weekday) + field("y", fields.year) + field("M", fields.month) + field("d", fields.day);
  let time = field(hour, fields.hour) + field("m", fields.minute) + field("s", fields.second) +
    (fields.fractionalSecondDigits ? "S" : "");
  const neither = !date && !time;
  if (purpose === "date" || (neither && purpose !== "time")) date ||= "yMd";
  if (purpose === "time" || (neither && purpose === "both")) time ||= `${hour}ms`;
  return (fields.era ? "G" : "") + date + time + (ZONE_FIELDS[fields.timeZoneName ?? ""] ?? "");
}

/** @type {(locales: unknown, options: Options | undefined, purpose: Purpose) => DateTimeFormat} */
export const dateFormatFor = (locales, options, purpose) => new DateTimeFormat(locales, options, { purpose });

export class DateTimeFormat {
  #names;
  /** @type {string[]} Runs of a pattern letter, and literal text after a quote mark. */
  #tokens;
  #zone;
  #nameZone;
  #cycle;
  #resolved;

  /** @param {unknown} [locales] @param {Options} options @param {{purpose?: Purpose}} [use] */
  constructor(locales, options = {}, use) {
    const purpose = use?.purpose ?? "any";
    const { tag, id } = resolveLocale(locales, LOCALES);
    const data = /** @type {DateData} */ (DATES[id]);
    const fields = readFields(options);
    const dateStyle = choice(options, "dateStyle", STYLES);
    const timeStyle = choice(options, "timeStyle", STYLES);
    const named = choice(options, "hourCycle", ["h11", "h12", "h23", "h24"]) ?? data.cycle;
    const cycle = options.hour12 === undefined ? named : options.hour12 ? data.cycle12 : "h23";
    const hour12 = cycle === "h11" || cycle === "h12";
    const asked = Object.keys(defined(fields));
    if ((dateStyle || timeStyle) && asked.length > 0) {
      throw new TypeError(`Can't set option ${asked[0]} when dateStyle or timeStyle is used`);
    }
    if (purpose === "date" && timeStyle) throw new TypeError("Invalid option : timeStyle");
    if (purpose === "time" && dateStyle) throw new TypeError("Invalid option : dateStyle");
    if (cycle === "h24" && data.cycle !== "h12") throw unsupported(`hourCycle "h24" in ${tag}`);
    if (dateStyle && timeStyle && cycle !== "h23" && cycle !== data.cycle12) {
      throw unsupported(`hourCycle "${cycle}" with both dateStyle and timeStyle in ${tag}`);
    }

    const table = readTable(`${SHARED_PATTERNS}|${data.patterns}`);
    const pattern = dateStyle || timeStyle
      ? stylePattern(table, dateStyle ?? "", timeStyle ? timeStyle + (hour12 ? 12 : 24) : "")
      : fieldPattern(table, skeletonOf(fields, purpose, hour12));
    if (!pattern) throw unsupported(`the combination of ${asked.join(", ")} in ${tag}`);
    this.#tokens = pattern.replace(/s(?=S)/, `s${data.point}`).split(/((?:'[^']*'|[^a-z'])+)/i)
      .flatMap((text, i) => (i % 2 ? `'${text.replaceAll("'", "")}` : text.match(/(.)\1*/g) ?? []));
    this.#names = readTable(data.names);
    this.#cycle = cycle;
    this.#zone = options.timeZone === undefined ? undefined : `${options.timeZone}`.toWellFormed();
    const zoneStyle = fields.timeZoneName ?? (timeStyle === "full" ? "long" : "short");
    this.#nameZone = this.#tokens.includes("z") ? zoneNamer(id, zoneStyle) : undefined;
    this.#resolved = {
      locale: tag,
      calendar: choice(options, "calendar", ["gregory"]) ?? "gregory",
      numberingSystem: choice(options, "numberingSystem", ["latn"]) ?? "latn",
      timeZone: zoneAt(0, this.#zone).name,
      ...(this.#tokens.some((token) => token[0] === "h") && { hourCycle: cycle, hour12 }),
      ...fields,
      ...(!dateStyle && !timeStyle && this.#widths()),
      dateStyle,
      timeStyle,
    };
  }

  /** @param {unknown} locales */
  static supportedLocalesOf(locales) { return supportedLocales(locales, LOCALES); }

  /** The widths that the pattern has, which may not be those asked for. */
  #widths() {
    const sized = this.#tokens.filter((token) => /^[EcyMLdhms]/.test(token));
    return Object.fromEntries(sized.map((token) => [PART_TYPES[token.charAt(0)], WIDTHS[token.length - 1]]));
  }

  /** @param {string} token @param {Date} local The wall-clock time, in the UTC fields. */
  #field(token, local) {
    const width = token.length;
    /** @param {number} index */
    const name = (index) => this.#names.get(token)?.split(",")[index] ?? "";
    switch (token[0]) {
      case "G": return ERAS[this.#resolved.era ?? ""]?.[local.getUTCFullYear() < 1 ? 0 : 1] ?? "";
      case "E": case "c": return name(local.getUTCDay());
      case "M": case "L": return width > 2 ? name(local.getUTCMonth()) : pad(local.getUTCMonth() + 1, width);
      case "d": return pad(local.getUTCDate(), width);
      case "a": return name(local.getUTCHours() < 12 ? 0 : 1);
      case "m": return pad(local.getUTCMinutes(), width);
      case "s": return pad(local.getUTCSeconds(), width);
      case "S": return pad(local.getUTCMilliseconds(), 3).slice(0, this.#resolved.fractionalSecondDigits);
      case "y": {
        // The year of the era: the year before 1 is 1 BC.
        const year = Math.max(local.getUTCFullYear(), 1 - local.getUTCFullYear());
        return width === 2 ? pad(year % 100, 2) : `${year}`;
      }
      default: {
        const hour = local.getUTCHours() % (this.#cycle.startsWith("h1") ? 12 : 24);
        return pad(hour || (this.#cycle === "h12" ? 12 : this.#cycle === "h24" ? 24 : 0), width);
      }
    }
  }

  /** @param {unknown} date @returns {Part[]} */
  formatToParts(date = Date.now()) {
    const epochMs = new Date(Number(date)).getTime();
    if (Number.isNaN(epochMs)) throw new RangeError("Invalid time value");
    const zone = zoneAt(epochMs, this.#zone);
    const local = new Date(epochMs + zone.offsetSeconds * 1000);
    if (Number.isNaN(local.getTime())) throw unsupported("a local time beyond the range of Date");
    return this.#tokens.map((token) => {
      const type = PART_TYPES[token.charAt(0)];
      if (!type) return { type: "literal", value: token.slice(1) };
      return { type, value: token === "z" ? this.#nameZone?.(zone, epochMs) ?? "" : this.#field(token, local) };
    });
  }

  /** Bound, so that it can be passed to `map`. */
  get format() {
    // Like Node, keep CLDR's narrow no-break space in parts but not in whole strings.
    return (/** @type {unknown} */ date) => joinParts(this.formatToParts(date)).replaceAll("\u202f", " ");
  }

  formatRange() { throw unsupported("Intl.DateTimeFormat's formatRange"); }
  formatRangeToParts() { throw unsupported("Intl.DateTimeFormat's formatRangeToParts"); }

  get [Symbol.toStringTag]() { return "Intl.DateTimeFormat"; }

  resolvedOptions() { return defined(this.#resolved); }
}

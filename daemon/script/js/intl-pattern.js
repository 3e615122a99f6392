// Finds a locale's date pattern for a skeleton: the wanted fields, in the letters of Unicode's
// UTS #35 and in the order G E y M d h m s S z. The zone is z or Z for a short or long name, and O or
// OO for an offset. A table lists only the patterns that these rules do not derive from a simpler
// one, so a change to the rules needs new tables.

/** @typedef {Map<string, string>} Table */

/**
 * Each rule: a field, its simpler form, and the edit that turns the simpler skeleton's pattern
 * into the wanted one.
 * @type {[RegExp, string, RegExp, string][]}
 */
const RULES = [
  [/(?<=ms+)S/, "", /s+/, "$&S"],
  [/ss/, "s", /s+/, "ss"],
  [/mm/, "m", /m+/, "mm"],
  [/hh/, "h", /h+/, "hh"],
  [/HH/, "H", /h+/, "hh"],
  [/OO/, "O", /z/, "z"],
  [/[OZ]/, "z", /z/, "z"],
  [/yy/, "y", /y+/, "yy"],
  [/dd/, "d", /d+/, "dd"],
  [/EEEEE/, "EEE", /([Ec])\1+/, "$1$1$1$1$1"],
  [/EEEE/, "EEE", /([Ec])\1+/, "$1$1$1$1"],
  [/MMMMM/, "MMM", /([ML])\1\1+/, "$1$1$1$1$1"],
  [/MMMM/, "MMM", /([ML])\1\1+/, "$1$1$1$1"],
  [/(?<!M)MM(?!M)/, "M", /M+/, "MM"],
];

/** @param {Table} table @param {string} length @param {string | undefined} date @param {string | undefined} time */
const join = (table, length, date, time) =>
  date && time && table.get(`+${length}`)?.replace("{1}", date).replace("{0}", time);

/** @param {string} date A skeleton, whose month chooses the words between date and time. */
function lengthOf(date) {
  const month = /M+/.exec(date)?.[0].length;
  if (month === 4) return date.includes("E") ? "full" : "long";
  return month === 3 ? "medium" : "short";
}

/**
 * Undefined if the locale has no pattern for these fields.
 * @param {Table} table
 * @param {string} skeleton
 * @returns {string | undefined}
 */
export function fieldPattern(table, skeleton) {
  if (table.has(skeleton)) return table.get(skeleton);
  const [, date = "", time = ""] = /^([GEyMd]*)(.*)$/.exec(skeleton) ?? [];
  // A weekday and a plain time share one pattern: "Tue 5:06 AM".
  if (date && time && !/^E+[hH]+m*s*$/.test(skeleton)) {
    return join(table, lengthOf(date), fieldPattern(table, date), fieldPattern(table, time));
  }
  const rule = RULES.find(([field]) => field.test(skeleton));
  if (!rule) return join(table, "short", table.get(date), table.get(time));
  const [field, simpler, from, to] = rule;
  // Splitting on quotes leaves literal text at the odd places.
  return fieldPattern(table, skeleton.replace(field, simpler))
    ?.split("'").map((text, i) => (i % 2 ? text : text.replace(from, to))).join("'");
}

/**
 * @param {Table} table
 * @param {string} date A `dateStyle`, or "".
 * @param {string} time A `timeStyle` followed by "12" or "24", or "".
 */
export const stylePattern = (table, date, time) =>
  table.get(`${date}/${time}`) ?? join(table, date, table.get(`${date}/`), table.get(`/${time}`));

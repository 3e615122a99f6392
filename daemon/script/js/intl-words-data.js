// English relative times and lists. Each table lists what differs from the first of its kind.
// Derived from Unicode CLDR 48. Copyright © Unicode, Inc.; Unicode License v3
// (https://www.unicode.org/license.txt).

/**
 * A unit's singular and plural, and the idioms for some amounts of it.
 * @type {Record<string, string>}
 */
export const RELATIVE_TIMES = {
  "en-US long": "year= year, years|year -1=last year|year 0=this year|year 1=next year|" +
    "quarter= quarter, quarters|quarter -1=last quarter|quarter 0=this quarter|" +
    "quarter 1=next quarter|month= month, months|month -1=last month|month 0=this month|" +
    "month 1=next month|week= week, weeks|week -1=last week|week 0=this week|week 1=next week|" +
    "day= day, days|day -1=yesterday|day 0=today|day 1=tomorrow|hour= hour, hours|" +
    "hour 0=this hour|minute= minute, minutes|minute 0=this minute|second= second, seconds|" +
    "second 0=now",
  "en-US short": "year= yr., yr.|year -1=last yr.|year 0=this yr.|year 1=next yr.|" +
    "quarter= qtr., qtrs.|quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|" +
    "month= mo., mo.|month -1=last mo.|month 0=this mo.|month 1=next mo.|week= wk., wk.|" +
    "week -1=last wk.|week 0=this wk.|week 1=next wk.|hour= hr., hr.|minute= min., min.|" +
    "second= sec., sec.",
  "en-US narrow": "year=y,y|year -1=last yr.|year 0=this yr.|year 1=next yr.|quarter=q,q|" +
    "quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|month=mo,mo|month -1=last mo.|" +
    "month 0=this mo.|month 1=next mo.|week=w,w|week -1=last wk.|week 0=this wk.|week 1=next wk.|" +
    "day=d,d|hour=h,h|minute=m,m|second=s,s",
  "en-GB short": "year= yr, yr|year -1=last yr|year 0=this yr|year 1=next yr|quarter= qtr, qtr|" +
    "quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|month= mo, mo|month -1=last mo|" +
    "month 0=this mo|month 1=next mo|week= wk, wk|week -1=last wk|week 0=this wk|week 1=next wk|" +
    "hour= hr, hr|minute= min, min|second= sec, sec",
  "en-GB narrow": "year= yr, yr|year -1=last yr|year 0=this yr|year 1=next yr|quarter= qtr, qtr|" +
    "quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|month= mo, mo|month -1=last mo|" +
    "month 0=this mo|month 1=next mo|week= wk, wk|week -1=last wk|week 0=this wk|week 1=next wk|" +
    "hour= hr, hr|minute= min, min|second= sec, sec",
  "en-CA short": "year= yr, yrs|year -1=last yr|year 0=this yr|year 1=next yr|" +
    "quarter= qtr, qtrs|quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|" +
    "month= mo, mos|month -1=last mo|month 0=this mo|month 1=next mo|week= wk, wks|" +
    "week -1=last wk|week 0=this wk|week 1=next wk|hour= hr, hrs|minute= min, mins|" +
    "second= sec, secs",
  "en-CA narrow": "year= yr, yrs|year -1=last yr|year 0=this yr|year 1=next yr|" +
    "quarter= qtr, qtrs|quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|" +
    "month= mo, mos|month -1=last mo|month 0=this mo|month 1=next mo|week= wk, wks|" +
    "week -1=last wk|week 0=this wk|week 1=next wk|day=d,d|hour= hr, hrs|minute= min, mins|" +
    "second= sec, secs",
  "en-AU short": "year= yr, yrs|year -1=last yr|year 0=this yr|year 1=next yr|" +
    "quarter= qtr, qtrs|quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|" +
    "month= mo, mo|month -1=last mo|month 0=this mo|month 1=next mo|week= wk, wks|" +
    "week -1=last wk|week 0=this wk|week 1=next wk|hour= hr, hrs|minute= min, mins|" +
    "second= sec, secs",
  "en-AU narrow": "year= yr, yrs|year -1=last yr|year 0=this yr|year 1=next yr|" +
    "quarter= qtr, qtrs|quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|" +
    "month= mo, mo|month -1=last mo|month 0=this mo|month 1=next mo|week= wk, wks|" +
    "week -1=last wk|week 0=this wk|week 1=next wk|hour= hr, hrs|minute= min, mins|" +
    "second= sec, secs",
  "en-IN short": "year= yr, yr|year -1=last yr|year 0=this yr|year 1=next yr|quarter= qtr, qtr|" +
    "quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|month= mo, mo|month -1=last mo|" +
    "month 0=this mo|month 1=next mo|week= wk, wk|week -1=last wk|week 0=this wk|week 1=next wk|" +
    "hour= hr, hr|minute= min, min|second= sec, sec",
  "en-IN narrow": "year= yr, yr|year -1=last yr|year 0=this yr|year 1=next yr|quarter= qtr, qtr|" +
    "quarter -1=last qtr.|quarter 0=this qtr.|quarter 1=next qtr.|month= mo, mo|month -1=last mo|" +
    "month 0=this mo|month 1=next mo|week= wk, wk|week -1=last wk|week 0=this wk|week 1=next wk|" +
    "hour= hr, hr|minute= min, min|second= sec, sec",
};

/**
 * Separators: of a pair, within a longer list, and before its last item.
 * @type {Record<string, string>}
 */
export const LISTS = {
  "en-US": "conjunction long= and ;, ;, and |conjunction short= & ;, ;, & |" +
    "conjunction narrow=, ;, ;, |disjunction long= or ;, ;, or |disjunction short= or ;, ;, or |" +
    "disjunction narrow= or ;, ;, or |unit long=, ;, ;, |unit short=, ;, ;, |unit narrow= ; ; ",
  "en-GB": "conjunction long= and ;, ; and |conjunction short= and ;, ; and |" +
    "disjunction long= or ;, ; or |disjunction short= or ;, ; or |disjunction narrow= or ;, ; or ",
  "en-CA": "conjunction long= and ;, ; and |conjunction short= and ;, ; and |" +
    "disjunction long= or ;, ; or |disjunction short= or ;, ; or |disjunction narrow= or ;, ; or ",
  "en-AU": "conjunction long= and ;, ; and |conjunction short= and ;, ; and |" +
    "disjunction long= or ;, ; or |disjunction short= or ;, ; or |disjunction narrow= or ;, ; or ",
  "en-IN": "conjunction long= and ;, ; and |conjunction short= and ;, ; and |" +
    "conjunction narrow=, ;, ;, and |disjunction long= or ;, ; or |" +
    "disjunction short= or ;, ; or |disjunction narrow= or ;, ; or ",
};

/** The contents of character classes of UAX #29 (Unicode 17) that `\p` cannot name. */
export const BREAKS = {
  // Joins what follows it.
  prepend: "\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2\u0d4e\u{110bd}\u{110cd}\u{111c2}" +
    "\u{111c3}\u{113d1}\u{1193f}\u{11941}\u{11a84}-\u{11a89}\u{11d46}\u{11f02}",
  // Spacing marks that stand alone.
  unjoined: "\u102b\u102c\u1038\u1062-\u1064\u1067-\u106d\u1083\u1087-\u108c\u108f\u109a-\u109c" +
    "\u1a61\u1a63\u1a64\uaa7b\uaa7d\u{11720}\u{11721}",
  // Makes one grapheme of two consonants.
  linker: "\u094d\u09cd\u0acd\u0b4d\u0c4d\u0d4d\u1039\u17d2\u1a60\u1b44\u1bab\ua9c0\uaaf6" +
    "\u{10a3f}\u{11133}\u{113d0}\u{1193e}\u{11a47}\u{11a99}\u{11f42}",
  consonant: "\u0915-\u0939\u0958-\u095f\u0978-\u097f\u0995-\u09a8\u09aa-\u09b0\u09b2\u09b6-\u09b9" +
    "\u09dc\u09dd\u09df\u09f0\u09f1\u0a95-\u0aa8\u0aaa-\u0ab0\u0ab2\u0ab3\u0ab5-\u0ab9\u0af9\u0b15-\u0b28" +
    "\u0b2a-\u0b30\u0b32\u0b33\u0b35-\u0b39\u0b5c\u0b5d\u0b5f\u0b71\u0c15-\u0c28\u0c2a-\u0c39\u0c58-\u0c5a" +
    "\u0d15-\u0d3a\u1000-\u102a\u103f\u1050-\u1055\u105a-\u105d\u1061\u1065\u1066\u106e-\u1070\u1075-\u1081" +
    "\u108e\u1780-\u17b3\u1a20-\u1a54\u1b0b\u1b0c\u1b13-\u1b33\u1b45-\u1b4c\u1b83-\u1ba0\u1bae\u1baf" +
    "\u1bbb-\u1bbd\ua989-\ua98b\ua98f-\ua9b2\ua9e0-\ua9e4\ua9e7-\ua9ef\ua9fa-\ua9fe\uaa60-\uaa6f\uaa71-\uaa73" +
    "\uaa7a\uaa7e\uaa7f\uaae0-\uaaea\uabc0-\uabda\u{10a00}\u{10a10}-\u{10a13}\u{10a15}-\u{10a17}" +
    "\u{10a19}-\u{10a35}\u{11103}-\u{11126}\u{11144}\u{11147}\u{11380}-\u{11389}\u{1138b}\u{1138e}" +
    "\u{11390}-\u{113b5}\u{11900}-\u{11906}\u{11909}\u{1190c}-\u{11913}\u{11915}\u{11916}\u{11918}-\u{1192f}" +
    "\u{11a00}\u{11a0b}-\u{11a32}\u{11a50}\u{11a5c}-\u{11a83}\u{11f04}-\u{11f10}\u{11f12}-\u{11f33}",
  // Letters to a word, though not alphabetic.
  letter: "\u00b8\u02c2-\u02c5\u02d2-\u02d7\u02de\u02df\u02e5-\u02eb\u02ed\u02ef-\u02ff" +
    "\u055a-\u055c\u055e\u058a\u05f3\u070f\ua708-\ua716\ua720\ua721\ua789\ua78a\uab5b",
  // The same for digits.
  digit: "\u0600-\u0605\u066b\u06dd\u0890\u0891\u08e2\u{110bd}\u{110cd}",
  // Stays in a word between letters.
  midLetter: "\u0027\u002e\u003a\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55" +
    "\uff07\uff0e\uff1a",
  midDigit: "\u0027\u002c\u002e\u003b\u037e\u0589\u060c\u060d\u066c\u07f8\u2018\u2019\u2024\u2044" +
    "\ufe50\ufe52\ufe54\uff07\uff0c\uff0e\uff1b",
};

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

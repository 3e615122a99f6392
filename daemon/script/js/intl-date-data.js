// How each locale writes dates and times. Tables are in the form that `readTable` reads.
// Derived from Unicode CLDR 48. Copyright © Unicode, Inc.; Unicode License v3
// (https://www.unicode.org/license.txt).

/**
 * @typedef {object} DateData
 * @property {string} cycle The usual hour cycle.
 * @property {string} cycle12 The cycle that `hour12` chooses.
 * @property {string} point What precedes a fraction of a second.
 * @property {string} ahead What precedes an offset east of UTC.
 * @property {string} behind
 * @property {string} names Of weekdays, months and halves of the day, by pattern field.
 * @property {string} patterns By skeleton, by "dateStyle/timeStyle", and by "+length" for joining
 *   a date {1} to a time {0}. "h" is the hour in any cycle.
 * @property {string} shortZones By a zone's name or else its abbreviation, and its offset in hours.
 * @property {string} longZones The same. English locales list only what differs from en-US.
 */

/** The patterns of most locales, which a locale's own override. */
export const SHARED_PATTERNS = "+medium={1}, {0}|+short={1}, {0}|d=d|M=M|y=y|z=z|s=s|m=m|" +
  "h=h\u202fa|H=hh|ss=s|ms=mm:ss|mm=m|hz=h\u202fa z|hm=h:mm\u202fa|Hz=hh z|Hm=hh:mm|MMM=MMM|" +
  "EEE=EEE|hmz=h:mm\u202fa z|hms=h:mm:ss\u202fa|Hmz=hh:mm z|Hms=hh:mm:ss|yMMM=MMM y|" +
  "hmsz=h:mm:ss\u202fa z|EEEh=EEE h\u202fa|/full24=hh:mm:ss z|/long24=hh:mm:ss z|" +
  "/medium24=hh:mm:ss|/short24=hh:mm|Hmm=h:mm|MMMd=d MMM|EEEd=EEE d|Hmsz=h:mm:ss z|yMMMd=d MMM y|" +
  "Hmmss=h:mm:ss|medium/=d MMM y";

/** @type {Record<string, string[]>} By width. Only the English locales have patterns with an era. */
export const ERAS = { short: ["BC", "AD"], long: ["Before Christ", "Anno Domini"], narrow: ["B", "A"] };

/** @type {Record<string, DateData>} */
export const DATES = {
  "en-US": {
    cycle: "h12", cycle12: "h12", point: ".", ahead: "GMT+", behind: "GMT-",
    names: "EEE=Sun,Mon,Tue,Wed,Thu,Fri,Sat|" +
      "MMM=Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec|" +
      "EEEE=Sunday,Monday,Tuesday,Wednesday,Thursday,Friday,Saturday|" +
      "MMMM=January,February,March,April,May,June,July,August,September,October,November,December|" +
      "EEEEE=S,M,T,W,T,F,S|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=AM,PM",
    patterns: "Hmm=hh:mm|MMMd=MMM d|EEEd=d EEE|Hmsz=hh:mm:ss z|yMMMd=MMM d, y|Hmmss=hh:mm:ss|" +
      "medium/=MMM d, y|+full={1} 'at' {0}|+long={1} 'at' {0}|Md=M/d|yM=M/y|yMd=M/d/y|" +
      "EEEMd=EEE, M/d|EEEhm=EEE h:mm\u202fa|EEEHm=EEE hh:mm|EEEyMd=EEE, M/d/y|" +
      "EEEhms=EEE h:mm:ss\u202fa|EEEHms=EEE hh:mm:ss|EEEMMMd=EEE, MMM d|EEEyMMMd=EEE, MMM d, y|" +
      "/full12=h:mm:ss\u202fa z|/long12=h:mm:ss\u202fa z|/medium12=h:mm:ss\u202fa|" +
      "/short12=h:mm\u202fa|full/=EEEE, MMMM d, y|long/=MMMM d, y|short/=M/d/yy|" +
      "Gy=y G|GyM=M/y G|GyMd=M/d/y G|GyMMM=MMM y G|GyMMMd=MMM d, y G|GEEEyMd=EEE, M/d/y G|" +
      "GEEEyMMMd=EEE, MMM d, y G",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|HST -10=HST|" +
      "America/Adak -10=HAST|America/Atka -10=HAST|US/Aleutian -10=HAST|HDT -9=HADT|AKST -9=AKST|" +
      "AKDT -8=AKDT|AST -4=AST|EST -5=EST|CST -6=CST|MST -7=MST|America/Dawson -7|" +
      "America/Hermosillo -7|America/Mazatlan -7|America/Whitehorse -7|Canada/Yukon -7|" +
      "Mexico/BajaSur -7|MDT -6=MDT|CDT -5=CDT|EDT -4=EDT|PST -8=PST|PDT -7=PDT|ADT -3=ADT|" +
      "+00 0=GMT|Atlantic/Azores 0|UTC 0=UTC",
    longZones: "GMT 0=Greenwich Mean Time|Etc/GMT 0=Coordinated Universal Time|" +
      "GMT+0 0=Coordinated Universal Time|GMT-0 0=Coordinated Universal Time|" +
      "GMT0 0=Coordinated Universal Time|CET 1=Central European Standard Time|" +
      "EET 2=Eastern European Standard Time|EEST 3=Eastern European Summer Time|" +
      "CEST 2=Central European Summer Time|SAST 2=South Africa Standard Time|" +
      "HST -10=Hawaii-Aleutian Standard Time|AKST -9=Alaska Standard Time|" +
      "AKDT -8=Alaska Daylight Time|AST -4=Atlantic Standard Time|EST -5=Eastern Standard Time|" +
      "CST -6=Central Standard Time|MST -7=Mountain Standard Time|America/Dawson -7=Yukon Time|" +
      "America/Hermosillo -7=Mexican Pacific Standard Time|" +
      "America/Mazatlan -7=Mexican Pacific Standard Time|America/Whitehorse -7=Yukon Time|" +
      "Canada/Yukon -7=Yukon Time|Mexico/BajaSur -7=Mexican Pacific Standard Time|" +
      "MDT -6=Mountain Daylight Time|CDT -5=Central Daylight Time|EDT -4=Eastern Daylight Time|" +
      "PST -8=Pacific Standard Time|PDT -7=Pacific Daylight Time|ADT -3=Atlantic Daylight Time|" +
      "CST -5=Cuba Standard Time|CDT -4=Cuba Daylight Time|NST -3.5=Newfoundland Standard Time|" +
      "NDT -2.5=Newfoundland Daylight Time|AEDT 11=Australian Eastern Daylight Time|" +
      "AEST 10=Australian Eastern Standard Time|NZDT 13=New Zealand Daylight Time|" +
      "NZST 12=New Zealand Standard Time|IST 5.5=India Standard Time|CST 8=China Standard Time|" +
      "Asia/Taipei 8=Taiwan Standard Time|ROC 8=Taiwan Standard Time|" +
      "HKT 8=Hong Kong Standard Time|KST 9=Korean Standard Time|JST 9=Japan Standard Time|" +
      "WET 0=Western European Standard Time|WEST 1=Western European Summer Time|" +
      "ACDT 10.5=Australian Central Daylight Time|ACST 9.5=Australian Central Standard Time|" +
      "AWST 8=Australian Western Standard Time|UTC 0=Coordinated Universal Time|" +
      "BST 1=British Summer Time|Europe/Guernsey 1=GMT+01:00|Europe/Isle_of_Man 1=GMT+01:00|" +
      "Europe/Jersey 1=GMT+01:00|MSK 3=Moscow Standard Time",
  },
  "en-GB": {
    cycle: "h23", cycle12: "h12", point: ".", ahead: "GMT+", behind: "GMT-",
    names: "EEE=Sun,Mon,Tue,Wed,Thu,Fri,Sat|" +
      "MMM=Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sept,Oct,Nov,Dec|" +
      "EEEE=Sunday,Monday,Tuesday,Wednesday,Thursday,Friday,Saturday|" +
      "MMMM=January,February,March,April,May,June,July,August,September,October,November,December|" +
      "EEEEE=S,M,T,W,T,F,S|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=am,pm",
    patterns: "+full={1} 'at' {0}|+long={1} 'at' {0}|Md=dd/MM|yM=MM/y|Mdd=dd/M|MMd=d/MM|" +
      "yMd=dd/MM/y|yMdd=dd/M/y|yMMd=d/MM/y|HmsO=hh:mm:ss z|EEEMd=EEE dd/MM|EEEhm=EEE h:mm\u202fa|" +
      "EEEHm=EEE hh:mm|HmssO=h:mm:ss z|HmmsO=h:mm:ss z|EEEyMd=EEE, dd/MM/y|" +
      "EEEhms=EEE h:mm:ss\u202fa|EEEHms=EEE hh:mm:ss|EEEMMMd=EEE d MMM|HmmssOO=h:mm:ss z|" +
      "EEEyMMMd=EEE, d MMM y|/full12=hh:mm:ss\u202fa z|/long12=hh:mm:ss\u202fa z|" +
      "/medium12=hh:mm:ss\u202fa|/short12=hh:mm\u202fa|full/=EEEE, d MMMM y|long/=d MMMM y|" +
      "short/=dd/MM/y|" +
      "Gy=y G|GyM=M/y G|GyMd=dd/MM/y G|GyMMM=MMM y G|GyMMMd=d MMM y G|GEEEyMd=EEE, d/M/y G|" +
      "GEEEyMMMd=EEE, d MMM y G",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|CET 1=CET|" +
      "EET 2=EET|EEST 3=EEST|CEST 2=CEST|+00 0=GMT|Atlantic/Azores 0|Asia/Dubai 4=GST|" +
      "Asia/Muscat 4=GST|WET 0=WET|WEST 1=WEST|UTC 0=UTC|BST 1=BST|Europe/Guernsey 1|" +
      "Europe/Isle_of_Man 1|Europe/Jersey 1|MET 1=CET|MEST 2=CEST",
    longZones: "",
  },
  "en-CA": {
    cycle: "h12", cycle12: "h12", point: ".", ahead: "GMT+", behind: "GMT-",
    names: "EEE=Sun,Mon,Tue,Wed,Thu,Fri,Sat|" +
      "MMM=Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec|" +
      "EEEE=Sunday,Monday,Tuesday,Wednesday,Thursday,Friday,Saturday|" +
      "MMMM=January,February,March,April,May,June,July,August,September,October,November,December|" +
      "EEEEE=S,M,T,W,T,F,S|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=a.m.,p.m.",
    patterns: "Hmm=hh:mm|MMMd=MMM d|Hmsz=hh:mm:ss z|yMMMd=MMM d, y|Hmmss=hh:mm:ss|" +
      "medium/=MMM d, y|+full={1} 'at' {0}|+long={1} 'at' {0}|Md=MM-dd|yM=y-MM|Mdd=M-dd|MMd=MM-d|" +
      "yMd=y-MM-dd|yMdd=y-M-dd|yMMd=y-MM-d|EEEMd=EEE, MM-dd|EEEhm=EEE h:mm\u202fa|" +
      "EEEHm=EEE hh:mm|EEEyMd=EEE, y-MM-dd|EEEhms=EEE h:mm:ss\u202fa|EEEHms=EEE hh:mm:ss|" +
      "EEEMMMd=EEE, MMM d|EEEyMMMd=EEE, MMM d, y|/full12=h:mm:ss\u202fa z|" +
      "/long12=h:mm:ss\u202fa z|/medium12=h:mm:ss\u202fa|/short12=h:mm\u202fa|" +
      "full/=EEEE, MMMM d, y|long/=MMMM d, y|short/=y-MM-dd|" +
      "Gy=y G|GyM=M/y G|GyMd=M/d/y G|GyMMM=MMM y G|GyMMMd=MMM d, y G|GEEEyMd=EEE, M/d/y G|" +
      "GEEEyMMMd=EEE, MMM d, y G",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|HST -10=HST|" +
      "America/Adak -10=HAST|America/Atka -10=HAST|US/Aleutian -10=HAST|HDT -9=HADT|AKST -9=AKST|" +
      "AKDT -8=AKDT|AST -4=AST|America/Miquelon -3=PMST|EST -5=EST|CST -6=CST|MST -7=MST|" +
      "America/Dawson -7|America/Hermosillo -7|America/Mazatlan -7|America/Whitehorse -7|" +
      "Canada/Yukon -7|Mexico/BajaSur -7|MDT -6=MDT|CDT -5=CDT|EDT -4=EDT|PST -8=PST|PDT -7=PDT|" +
      "ADT -3=ADT|America/Miquelon -2=PMDT|NST -3.5=NST|NDT -2.5=NDT|+00 0=GMT|Atlantic/Azores 0|" +
      "UTC 0=UTC",
    longZones: "",
  },
  "en-AU": {
    cycle: "h12", cycle12: "h12", point: ".", ahead: "GMT+", behind: "GMT-",
    names: "EEE=Sun,Mon,Tue,Wed,Thu,Fri,Sat|" +
      "MMM=Jan,Feb,Mar,Apr,May,June,July,Aug,Sept,Oct,Nov,Dec|" +
      "EEEE=Sunday,Monday,Tuesday,Wednesday,Thursday,Friday,Saturday|" +
      "MMMM=January,February,March,April,May,June,July,August,September,October,November,December|" +
      "EEEEE=Su.,M.,Tu.,W.,Th.,F.,Sa.|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=am,pm|" +
      "LLL=Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sept,Oct,Nov,Dec|ccccc=S,M,T,W,T,F,S",
    patterns: "MMM=LLL|Hmm=hh:mm|Hmsz=hh:mm:ss z|Hmmss=hh:mm:ss|+full={1} 'at' {0}|" +
      "+long={1} 'at' {0}|Md=d/M|yM=MM/y|yMd=dd/MM/y|MMMM=MMMM|yyMd=d/M/yy|MMMMM=MMMMM|" +
      "yyMdd=dd/M/yy|yyMMd=d/MM/yy|EEEMd=EEE, d/M|EEEEE=ccccc|EEEhm=EEE h:mm\u202fa|" +
      "EEEHm=EEE hh:mm|EEEyMd=EEE, dd/MM/y|EEEhms=EEE h:mm:ss\u202fa|EEEHms=EEE hh:mm:ss|" +
      "EEEEEH=ccccc, hh|EEEMMMd=EEE, d MMM|EEEMMMMd=EEE d MMMM|EEEyMMMd=EEE, d MMM y|" +
      "EEEEMMMd=EEEE d MMM|EEEyMMMMd=EEE d MMMM y|EEEEyMMMd=EEEE d MMM y|EEEEMMMMMd=EEEE d MMMMM|" +
      "EEEEyMMMMMd=EEEE d MMMMM y|/full12=h:mm:ss\u202fa z|/long12=h:mm:ss\u202fa z|" +
      "/medium12=h:mm:ss\u202fa|/short12=h:mm\u202fa|full/=EEEE, d MMMM y|long/=d MMMM y|" +
      "short/=d/M/yy|full/full24=EEEE d MMMM y 'at' hh:mm:ss z|" +
      "full/long24=EEEE d MMMM y 'at' hh:mm:ss z|full/medium24=EEEE d MMMM y 'at' hh:mm:ss|" +
      "full/short24=EEEE d MMMM y 'at' hh:mm|" +
      "Gy=y G|GyM=M/y G|GyMd=dd/MM/y G|GyMMM=MMM y G|GyMMMd=d MMM y G|GEEEyMd=EEE, dd/MM/y G|" +
      "GEEEyMMMd=EEE, d MMM y G|GEEEEyMMMd=EEEE d MMM y G|GEEEEyMMMMd=EEEE d MMMM y G|" +
      "GEEEEyMMMMMd=EEEE d MMMMM y G",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|" +
      "Antarctica/Casey 8=AWST|AEDT 11=AEDT|AEST 10=AEST|NZDT 13=NZDT|NZST 12=NZST|+00 0=GMT|" +
      "Atlantic/Azores 0|Australia/LHI 11=LHDT|Australia/Lord_Howe 11=LHDT|ACDT 10.5=ACDT|" +
      "ACST 9.5=ACST|+0845 8.75=ACWST|+1030 10.5=LHST|AWST 8=AWST|UTC 0=UTC",
    longZones: "",
  },
  "en-IN": {
    cycle: "h12", cycle12: "h12", point: ".", ahead: "GMT+", behind: "GMT-",
    names: "EEE=Sun,Mon,Tue,Wed,Thu,Fri,Sat|" +
      "MMM=Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sept,Oct,Nov,Dec|" +
      "EEEE=Sunday,Monday,Tuesday,Wednesday,Thursday,Friday,Saturday|" +
      "MMMM=January,February,March,April,May,June,July,August,September,October,November,December|" +
      "EEEEE=S,M,T,W,T,F,S|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=am,pm",
    patterns: "Hmm=hh:mm|Hmsz=hh:mm:ss z|Hmmss=hh:mm:ss|+full={1} 'at' {0}|" +
      "+long={1} 'at' {0}|Md=dd/MM|yM=MM/y|Mdd=dd/M|MMd=d/MM|yMd=d/M/y|EEEMd=EEE, dd/MM|" +
      "EEEyMd=EEE, d/M/y|EEEMMMd=EEE, d MMM|EEEyMMMd=EEE, d MMM, y|EEEyMMMMd=EEE, d MMMM y|" +
      "EEEEyMMMd=EEEE, d MMM y|EEEEyMMMMMd=EEEE, d MMMMM y|/full12=h:mm:ss\u202fa z|" +
      "/long12=h:mm:ss\u202fa z|/medium12=h:mm:ss\u202fa|/short12=h:mm\u202fa|" +
      "full/=EEEE, d MMMM y|long/=d MMMM y|short/=dd/MM/yy|" +
      "Gy=y G|GyM=M/y G|GyMd=dd/MM/y G|GyMMM=MMM y G|GyMMMd=d MMM y G|GEEEyMd=EEE, dd/MM/y G|" +
      "GEEEyMMMd=EEE, d MMM y G",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|+00 0=GMT|" +
      "Atlantic/Azores 0|Asia/Dubai 4=GST|Asia/Muscat 4=GST|IST 5.5=IST|+0530 5.5=IST|UTC 0=UTC",
    longZones: "",
  },
  "de-DE": {
    cycle: "h23", cycle12: "h12", point: ",", ahead: "GMT+", behind: "GMT-",
    names: "EEE=So.,Mo.,Di.,Mi.,Do.,Fr.,Sa.|" +
      "MMM=Jan.,Feb.,März,Apr.,Mai,Juni,Juli,Aug.,Sept.,Okt.,Nov.,Dez.|" +
      "EEEE=Sonntag,Montag,Dienstag,Mittwoch,Donnerstag,Freitag,Samstag|" +
      "MMMM=Januar,Februar,März,April,Mai,Juni,Juli,August,September,Oktober,November,Dezember|" +
      "EEEEE=S,M,D,M,D,F,S|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=AM,PM|" +
      "LLL=Jan,Feb,Mär,Apr,Mai,Jun,Jul,Aug,Sep,Okt,Nov,Dez|ccc=So,Mo,Di,Mi,Do,Fr,Sa",
    patterns: "H=hh 'Uhr'|Hz=hh 'Uhr' z|MMM=LLL|EEE=ccc|EEEh=EEE, h\u202fa|MMMd=d. MMM|" +
      "EEEd=EEE, d.|yMMMd=d. MMM y|medium/=dd.MM.y|+full={1} 'um' {0}|+long={1} 'um' {0}|Md=d.M.|" +
      "yM=M/y|MMd=dd.MM.|yMd=d.M.y|MMMM=MMMM|EEEE=EEEE|HmsO=hh:mm:ss z|MMMMM=MMMMM|" +
      "EEEMd=EEE, d.M.|EEEEE=EEEEE|EEEhm=EEE h:mm\u202fa|EEEHm=EEE, hh:mm|EEEEH=EEEE, hh 'Uhr'|" +
      "HmssO=h:mm:ss z|HmmsO=h:mm:ss z|EEEyMd=EEE, d.M.y|EEEhms=EEE, h:mm:ss\u202fa|" +
      "EEEHms=EEE, hh:mm:ss|EEEEEH=EEEEE, hh 'Uhr'|EEEMMMd=EEE, d. MMM|HmmssOO=h:mm:ss z|" +
      "EEEyMMMd=EEE, d. MMM y|/full12=hh:mm:ss\u202fa z|/long12=hh:mm:ss\u202fa z|" +
      "/medium12=hh:mm:ss\u202fa|/short12=hh:mm\u202fa|full/=EEEE, d. MMMM y|long/=d. MMMM y|" +
      "short/=dd.MM.yy",
    shortZones: "Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|CET 1=MEZ|EET 2=OEZ|" +
      "EEST 3=OESZ|CEST 2=MESZ|WET 0=WEZ|WEST 1=WESZ|UTC 0=UTC|MET 1=MEZ|MEST 2=MESZ",
    longZones: "CET 1=Mitteleuropäische Normalzeit|CEST 2=Mitteleuropäische Sommerzeit|" +
      "UTC 0=Koordinierte Weltzeit",
  },
  "fr-FR": {
    cycle: "h23", cycle12: "h12", point: ",", ahead: "UTC+", behind: "UTC−",
    names: "EEE=dim.,lun.,mar.,mer.,jeu.,ven.,sam.|" +
      "MMM=janv.,févr.,mars,avr.,mai,juin,juil.,août,sept.,oct.,nov.,déc.|" +
      "EEEE=dimanche,lundi,mardi,mercredi,jeudi,vendredi,samedi|" +
      "MMMM=janvier,février,mars,avril,mai,juin,juillet,août,septembre,octobre,novembre,décembre|" +
      "EEEEE=D,L,M,M,J,V,S|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=AM,PM",
    patterns: "+short={1} {0}|H=hh 'h'|Hz=hh 'h' z|+full={1} à {0}|+long={1} à {0}|Md=dd/MM|" +
      "yM=MM/y|yMd=dd/MM/y|yMdd=dd/M/y|yMMd=d/MM/y|HmsO=hh:mm:ss z|EEEMd=EEE dd/MM|" +
      "HmssO=h:mm:ss z|HmmsO=h:mm:ss z|EEEyMd=EEE dd/MM/y|EEEMMMd=EEE d MMM|HmmssOO=h:mm:ss z|" +
      "EEEyMMMd=EEE d MMM y|/full12=hh:mm:ss\u202fa z|/long12=hh:mm:ss\u202fa z|" +
      "/medium12=hh:mm:ss\u202fa|/short12=hh:mm\u202fa|full/=EEEE d MMMM y|long/=d MMMM y|" +
      "short/=dd/MM/y",
    shortZones: "Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|UTC 0=UTC",
    longZones: "CET 1=heure normale d’Europe centrale|CEST 2=heure d’été d’Europe centrale|" +
      "UTC 0=temps universel coordonné",
  },
  "es-ES": {
    cycle: "h23", cycle12: "h12", point: ",", ahead: "GMT+", behind: "GMT-",
    names: "EEE=dom,lun,mar,mié,jue,vie,sáb|" +
      "MMM=ene,feb,mar,abr,may,jun,jul,ago,sept,oct,nov,dic|" +
      "EEEE=domingo,lunes,martes,miércoles,jueves,viernes,sábado|" +
      "MMMM=enero,febrero,marzo,abril,mayo,junio,julio,agosto,septiembre,octubre,noviembre,diciembre|" +
      "EEEEE=D,L,M,X,J,V,S|MMMMM=E,F,M,A,M,J,J,A,S,O,N,D|a=a.\u202fm.,p.\u202fm.",
    patterns: "H=h|Hz=h z|Hm=h:mm|Hmz=h:mm z|Hms=h:mm:ss|/full24=h:mm:ss (z)|" +
      "/long24=h:mm:ss z|/medium24=h:mm:ss|/short24=h:mm|+full={1}, {0}|+long={1} 'a' 'las' {0}|" +
      "Md=d/M|yM=M/y|Mdd=d/M|MMd=d/M|yMd=d/M/y|yMM=M/y|MMdd=d/M|HmsZ=h:mm:ss (z)|" +
      "MMMMd=d 'de' MMMM|yMMMM=MMMM 'de' y|EEEMd=EEE, d/M|HmssO=h:mm:ss (z)|HmmsO=h:mm:ss (z)|" +
      "yMMMMd=d 'de' MMMM 'de' y|EEEyMd=EEE, d/M/y|HHmssO=hh:mm:ss (z)|HHmmsO=hh:mm:ss (z)|" +
      "EEEMMMd=EEE, d MMM|HmmssOO=h:mm:ss (z)|EEEMMMMd=EEE, d 'de' MMMM|EEEyMMMd=EEE, d MMM y|" +
      "HHmmssOO=hh:mm:ss (z)|EEEyMMMMd=EEE, d 'de' MMMM 'de' y|EEEEyMMMd=EEEE, d 'de' MMM 'de' y|" +
      "EEEEyMMMMMd=EEEE, d 'de' MMMMM 'de' y|/full12=h:mm:ss\u202fa z|/long12=h:mm:ss\u202fa z|" +
      "/medium12=h:mm:ss\u202fa|/short12=h:mm\u202fa|full/=EEEE, d 'de' MMMM 'de' y|" +
      "long/=d 'de' MMMM 'de' y|short/=d/M/yy",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|CET 1=CET|" +
      "EET 2=EET|EEST 3=EEST|CEST 2=CEST|+00 0=GMT|Atlantic/Azores 0|WET 0=WET|WEST 1=WEST|" +
      "UTC 0=UTC|MET 1=CET|MEST 2=CEST",
    longZones: "CET 1=hora estándar de Europa central|CEST 2=hora de verano de Europa central|" +
      "UTC 0=tiempo universal coordinado",
  },
  "it-IT": {
    cycle: "h23", cycle12: "h12", point: ",", ahead: "GMT+", behind: "GMT-",
    names: "EEE=dom,lun,mar,mer,gio,ven,sab|" +
      "MMM=gen,feb,mar,apr,mag,giu,lug,ago,set,ott,nov,dic|" +
      "EEEE=domenica,lunedì,martedì,mercoledì,giovedì,venerdì,sabato|" +
      "MMMM=gennaio,febbraio,marzo,aprile,maggio,giugno,luglio,agosto,settembre,ottobre,novembre,dicembre|" +
      "EEEEE=D,L,M,M,G,V,S|MMMMM=G,F,M,A,M,G,L,A,S,O,N,D|a=AM,PM",
    patterns: "H=h|+full={1} 'alle' 'ore' {0}|+long={1} 'alle' 'ore' {0}|Md=dd/MM|yM=MM/y|" +
      "yMd=dd/MM/y|HmsO=hh:mm:ss z|yyMdd=dd/M/yy|yyMMd=d/MM/yy|EEEMd=EEE dd/MM|" +
      "EEEhm=EEE h:mm\u202fa|EEEHm=EEE hh:mm|HmssO=h:mm:ss z|HmmsO=h:mm:ss z|EEEyMd=EEE dd/MM/y|" +
      "EEEhms=EEE h:mm:ss\u202fa|EEEHms=EEE hh:mm:ss|EEEMMMd=EEE d MMM|HmmssOO=h:mm:ss z|" +
      "EEEyMMMd=EEE d MMM y|/full12=hh:mm:ss\u202fa z|/long12=hh:mm:ss\u202fa z|" +
      "/medium12=hh:mm:ss\u202fa|/short12=hh:mm\u202fa|full/=EEEE d MMMM y|long/=d MMMM y|" +
      "short/=dd/MM/yy",
    shortZones: "Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|CET 1=CET|EET 2=EET|" +
      "EEST 3=EEST|CEST 2=CEST|WET 0=WET|WEST 1=WEST|UTC 0=UTC|MET 1=CET|MEST 2=CEST",
    longZones: "CET 1=Ora standard dell’Europa centrale|" +
      "CEST 2=Ora legale dell’Europa centrale|UTC 0=Tempo coordinato universale",
  },
  "nl-NL": {
    cycle: "h23", cycle12: "h12", point: ",", ahead: "GMT+", behind: "GMT-",
    names: "EEE=zo,ma,di,wo,do,vr,za|MMM=jan,feb,mrt,apr,mei,jun,jul,aug,sep,okt,nov,dec|" +
      "EEEE=zondag,maandag,dinsdag,woensdag,donderdag,vrijdag,zaterdag|" +
      "MMMM=januari,februari,maart,april,mei,juni,juli,augustus,september,oktober,november,december|" +
      "EEEEE=Z,M,D,W,D,V,Z|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=a.m.,p.m.",
    patterns: "hm=h:mm a|hmz=h:mm a z|hms=h:mm:ss a|hmsz=h:mm:ss a z|+full={1} 'om' {0}|" +
      "+long={1} 'om' {0}|Md=d-M|yM=M-y|yMd=d-M-y|HmsO=hh:mm:ss z|EEEMd=EEE d-M|EEEhm=EEE h:mm a|" +
      "EEEHm=EEE hh:mm|HmssO=h:mm:ss z|HmmsO=h:mm:ss z|EEEyMd=EEE d-M-y|EEEhms=EEE h:mm:ss a|" +
      "EEEHms=EEE hh:mm:ss|EEEMMMd=EEE d MMM|HmmssOO=h:mm:ss z|EEEyMMMd=EEE d MMM y|" +
      "/full12=hh:mm:ss a z|/long12=hh:mm:ss a z|/medium12=hh:mm:ss a|/short12=hh:mm a|" +
      "full/=EEEE d MMMM y|long/=d MMMM y|short/=dd-MM-y",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|CET 1=CET|" +
      "EET 2=EET|EEST 3=EEST|CEST 2=CEST|HST -10=HAST|HDT -9=HADT|AKST -9=AKST|AKDT -8=AKDT|" +
      "AST -4=AST|EST -5=EST|CST -6=CST|MST -7=MST|America/Dawson -7|America/Hermosillo -7|" +
      "America/Mazatlan -7|America/Whitehorse -7|Canada/Yukon -7|Mexico/BajaSur -7|MDT -6=MDT|" +
      "CDT -5=CDT|EDT -4=EDT|PST -8=PST|PDT -7=PDT|ADT -3=ADT|+00 0=GMT|Atlantic/Azores 0|" +
      "WET 0=WET|WEST 1=WEST|UTC 0=UTC|MET 1=CET|MEST 2=CEST",
    longZones: "CET 1=Midden-Europese standaardtijd|CEST 2=Midden-Europese zomertijd|" +
      "UTC 0=gecoördineerde wereldtijd",
  },
  "pt-BR": {
    cycle: "h23", cycle12: "h12", point: ",", ahead: "GMT+", behind: "GMT-",
    names: "EEE=dom.,seg.,ter.,qua.,qui.,sex.,sáb.|" +
      "MMM=jan.,fev.,mar.,abr.,mai.,jun.,jul.,ago.,set.,out.,nov.,dez.|" +
      "EEEE=domingo,segunda-feira,terça-feira,quarta-feira,quinta-feira,sexta-feira,sábado|" +
      "MMMM=janeiro,fevereiro,março,abril,maio,junho,julho,agosto,setembro,outubro,novembro,dezembro|" +
      "EEEEE=D,S,T,Q,Q,S,S|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=AM,PM",
    patterns: "hz=h\u202fa, z|yMMM=MMM 'de' y|EEEh=EEE, h\u202fa|MMMd=d 'de' MMM|EEEd=EEE, d|" +
      "yMMMd=d 'de' MMM 'de' y|medium/=d 'de' MMM 'de' y|+full={1} à's' {0}|+long={1} à's' {0}|" +
      "Md=dd/MM|yM=MM/y|Mdd=dd/M|MMd=d/MM|yMd=dd/MM/y|yMdd=dd/M/y|yMMd=d/MM/y|HmsO=hh:mm:ss z|" +
      "EEEMd=EEE, dd/MM|HmssO=h:mm:ss z|HmmsO=h:mm:ss z|EEEyMd=EEE, dd/MM/y|" +
      "EEEMMMd=EEE, d 'de' MMM|HmmssOO=h:mm:ss z|EEEyMMMd=EEE, d 'de' MMM 'de' y|" +
      "/full12=hh:mm:ss\u202fa z|/long12=hh:mm:ss\u202fa z|/medium12=hh:mm:ss\u202fa|" +
      "/short12=hh:mm\u202fa|full/=EEEE, d 'de' MMMM 'de' y|long/=d 'de' MMMM 'de' y|" +
      "short/=dd/MM/y",
    shortZones: "Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|America/Araguaina -3=BRT|" +
      "America/Bahia -3=BRT|America/Belem -3=BRT|America/Fortaleza -3=BRT|America/Maceio -3=BRT|" +
      "America/Recife -3=BRT|America/Santarem -3=BRT|America/Sao_Paulo -3=BRT|Brazil/East -3=BRT|" +
      "-04 -4=AMT|America/Caracas -4|America/Guyana -4|America/La_Paz -4|America/Santiago -4|" +
      "Chile/Continental -4|Etc/GMT+4 -4|America/Eirunepe -5=ACT|America/Porto_Acre -5=ACT|" +
      "America/Rio_Branco -5=ACT|Brazil/Acre -5=ACT|UTC 0=UTC",
    longZones: "UTC 0=Horário Universal Coordenado",
  },
  "sv-SE": {
    cycle: "h23", cycle12: "h12", point: ",", ahead: "GMT+", behind: "GMT−",
    names: "EEE=sön,mån,tis,ons,tors,fre,lör|" +
      "MMM=jan.,feb.,mars,apr.,maj,juni,juli,aug.,sep.,okt.,nov.,dec.|" +
      "EEEE=söndag,måndag,tisdag,onsdag,torsdag,fredag,lördag|" +
      "MMMM=januari,februari,mars,april,maj,juni,juli,augusti,september,oktober,november,december|" +
      "EEEEE=S,M,T,O,T,F,L|MMMMM=J,F,M,A,M,J,J,A,S,O,N,D|a=fm,em",
    patterns: "+medium={1} {0}|+short={1} {0}|+full={1} 'kl'. {0}|+long={1} 'kl'. {0}|Md=d/M|" +
      "yM=y-MM|MMd=d/M|yMd=y-MM-dd|MMdd=dd/MM|yMdd=y-M-dd|yMMd=y-MM-d|HmsO=hh:mm:ss z|" +
      "EEEMd=EEE d/M|HmssO=h:mm:ss z|HmmsO=h:mm:ss z|EEEyMd=EEE, y-MM-dd|EEEMMMd=EEE d MMM|" +
      "HmmssOO=h:mm:ss z|EEEyMMMd=EEE d MMM y|/full12=hh:mm:ss\u202fa z|" +
      "/long12=hh:mm:ss\u202fa z|/medium12=hh:mm:ss\u202fa|/short12=hh:mm\u202fa|" +
      "full/=EEEE d MMMM y|long/=d MMMM y|short/=y-MM-dd",
    shortZones: "GMT 0=GMT|Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|CET 1=CET|" +
      "EET 2=EET|EEST 3=EEST|CEST 2=CEST|+00 0=GMT|Atlantic/Azores 0|WET 0=WET|WEST 1=WEST|" +
      "UTC 0=UTC|MET 1=CET|MEST 2=CEST",
    longZones: "CET 1=centraleuropeisk normaltid|CEST 2=centraleuropeisk sommartid|" +
      "UTC 0=koordinerad universell tid",
  },
  "ja-JP": {
    cycle: "h23", cycle12: "h11", point: ".", ahead: "GMT+", behind: "GMT-",
    names: "EEE=日,月,火,水,木,金,土|EEEE=日曜日,月曜日,火曜日,水曜日,木曜日,金曜日,土曜日|EEEEE=日,月,火,水,木,金,土|a=午前,午後",
    patterns: "+medium={1} {0}|+short={1} {0}|d=d日|M=M月|y=y年|h=ah時|H=h時|hz=ah時 z|hm=ah:mm|" +
      "Hz=h時 z|Hm=h:mm|MMM=M月|hmz=ah:mm z|hms=ah:mm:ss|Hmz=h:mm z|Hms=h:mm:ss|yMMM=y年M月|" +
      "hmsz=ah:mm:ss z|EEEh=ah時 (EEE)|/full24=h時mm分ss秒 z|/long24=h:mm:ss z|/medium24=h:mm:ss|" +
      "/short24=h:mm|MMMd=M月d日|EEEd=d日(EEE)|yMMMd=y年M月d日|medium/=y/MM/dd|+full={1} {0}|" +
      "+long={1} {0}|Md=M/d|yM=y/M|yMd=y/M/d|HmsZ=h時mm分ss秒 z|EEEMd=M/d(EEE)|EEEEd=d日EEEE|" +
      "EEEhm=ah:mm (EEE)|EEEHm=h:mm (EEE)|HmssO=h時mm分ss秒 z|HmmsO=h時mm分ss秒 z|EEEyMd=y/M/d(EEE)|" +
      "EEEEMd=M/dEEEE|EEEhms=ah:mm:ss (EEE)|EEEHms=h:mm:ss (EEE)|HHmssO=hh時mm分ss秒 z|" +
      "HHmmsO=hh時mm分ss秒 z|EEEMMMd=M月d日(EEE)|EEEEMMd=MM/dEEEE|EEEEyMd=y/M/dEEEE|" +
      "HmmssOO=h時mm分ss秒 z|EEEyMMMd=y年M月d日(EEE)|EEEEMMMd=M月d日EEEE|EEEEyMMd=y/MM/dEEEE|" +
      "HHmmssOO=hh時mm分ss秒 z|EEEEMMMMd=M月d日EEEE|EEEEyMMMd=y年M月d日EEEE|EEEEMMMMMd=M月d日EEEE|" +
      "EEEEyMMMMd=y年M月d日EEEE|EEEEyMMMMMd=y年M月d日EEEE|/full12=ah:mm:ss z|/long12=ah:mm:ss z|" +
      "/medium12=ah:mm:ss|/short12=ah:mm|full/=y年M月d日EEEE|long/=y年M月d日|short/=y/MM/dd|" +
      "full/full12=y/M/dEEEE ah:mm:ss z|full/long12=y/M/dEEEE ah:mm:ss z|" +
      "full/medium12=y/M/dEEEE ah:mm:ss|full/short12=y/M/dEEEE ah:mm|" +
      "long/full12=y/M/d ah:mm:ss z|long/long12=y/M/d ah:mm:ss z|long/medium12=y/M/d ah:mm:ss|" +
      "long/short12=y/M/d ah:mm",
    shortZones: "Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|JST 9=JST|UTC 0=UTC",
    longZones: "JST 9=日本標準時|UTC 0=協定世界時",
  },
  "zh-CN": {
    cycle: "h23", cycle12: "h12", point: ".", ahead: "GMT+", behind: "GMT-",
    names: "EEE=周日,周一,周二,周三,周四,周五,周六|EEEE=星期日,星期一,星期二,星期三,星期四,星期五,星期六|EEEEE=日,一,二,三,四,五,六|" +
      "a=上午,下午|MMM=1月,2月,3月,4月,5月,6月,7月,8月,9月,10月,11月,12月|" +
      "MMMM=一月,二月,三月,四月,五月,六月,七月,八月,九月,十月,十一月,十二月",
    patterns: "+medium={1} {0}|+short={1} {0}|d=d日|M=M月|y=y年|h=ah时|H=h时|hz=zah时|hm=ah:mm|" +
      "Hz=zh时|hmz=zah:mm|hms=ah:mm:ss|Hmz=z hh:mm|yMMM=y年M月|hmsz=zah:mm:ss|EEEh=EEEah时|" +
      "/full24=z hh:mm:ss|/long24=z hh:mm:ss|MMMd=M月d日|EEEd=d日EEE|Hmsz=z h:mm:ss|yMMMd=y年M月d日|" +
      "medium/=y年M月d日|+full={1} {0}|+long={1} {0}|Md=M/d|yM=y/M|yMd=y/M/d|yMM=y年M月|" +
      "HmsO=zhh:mm:ss|MMMMM=M|EEEMd=M/dEEE|EEEhm=EEEah:mm|EEEHm=EEEhh:mm|HmssO=z h:mm:ss|" +
      "HmmsO=z h:mm:ss|HHmsO=z hh:mm:ss|EEEyMd=y/M/dEEE|EEEhms=EEEah:mm:ss|EEEHms=EEEhh:mm:ss|" +
      "EEEMMMd=M月d日EEE|EEEEyMd=y年M月d日EEEE|HmmssOO=z h:mm:ss|HHmssOO=z hh:mm:ss|" +
      "HHmmsOO=z hh:mm:ss|EEEyMMMd=y年M月d日EEE|EEEEyMMd=y年MM月d日EEEE|/full12=zahh:mm:ss|" +
      "/long12=zahh:mm:ss|/medium12=ahh:mm:ss|/short12=ahh:mm|full/=y年M月d日EEEE|long/=y年M月d日|" +
      "short/=y/M/d|long/full12=y/M/d zahh:mm:ss|long/long12=y/M/d zahh:mm:ss|" +
      "long/medium12=y/M/d ahh:mm:ss|long/short12=y/M/d ahh:mm|medium/full12=y/M/d zahh:mm:ss|" +
      "medium/long12=y/M/d zahh:mm:ss|medium/medium12=y/M/d ahh:mm:ss|medium/short12=y/M/d ahh:mm",
    shortZones: "Etc/GMT 0=UTC|GMT+0 0=UTC|GMT-0 0=UTC|GMT0 0=UTC|UTC 0=UTC",
    longZones: "CST 8=中国标准时间|Asia/Taipei 8|ROC 8=台北标准时间|UTC 0=协调世界时",
  },
};

// How each locale writes numbers. Tables are in the form that `readTable` reads.
// Derived from Unicode CLDR 48. Copyright © Unicode, Inc.; Unicode License v3
// (https://www.unicode.org/license.txt).

/**
 * @typedef {object} NumberData
 * @property {string} group
 * @property {string} point
 * @property {string} minus
 * @property {number} groupsFrom The fewest whole digits that are grouped.
 * @property {string} percent Patterns: unsigned, negative and positive. "#" is the number.
 * @property {string} currency The same, with "¤" for the symbol.
 * @property {string} accounting
 * @property {string} symbols Where they differ from `SYMBOLS`. An empty one means the code.
 * @property {string} narrowSymbols Where they differ from `NARROW_SYMBOLS`.
 * @property {string} [compactShort] Suffixes, by power of ten.
 * @property {string} [compactLong]
 */

/** The currencies that do not have two. */
export const MINOR_DIGITS = "ADP=0|AFN=0|ALL=0|BHD=3|BIF=0|BYR=0|CLF=4|CLP=0|COP=0|DJF=0|ESP=0|" +
  "GNF=0|HUF=0|IDR=0|IQD=0|IRR=0|ISK=0|ITL=0|JOD=3|JPY=0|KMF=0|KPW=0|KRW=0|KWD=3|LAK=0|LBP=0|" +
  "LUF=0|LYD=3|MGA=0|MGF=0|MMK=0|MRO=0|OMR=3|PKR=0|PYG=0|RWF=0|SLL=0|SOS=0|STD=0|SYP=0|TMM=0|" +
  "TND=3|TRL=0|UGX=0|UYI=0|UYW=4|VND=0|VUV=0|XAF=0|XOF=0|XPF=0|YER=0|ZMK=0|ZWD=0";

export const SYMBOLS = "AUD=A$|BRL=R$|CAD=CA$|CNY=CN¥|EUR=€|GBP=£|HKD=HK$|ILS=₪|INR=₹|" +
  "JPY=JP¥|KRW=₩|MXN=MX$|NZD=NZ$|TWD=NT$|USD=US$|VND=₫|XAF=FCFA|XCD=EC$|XCG=Cg.|XOF=F\u202fCFA|" +
  "XPF=CFPF|XXX=¤";

export const NARROW_SYMBOLS = "AFN=؋|AMD=֏|AOA=Kz|ARS=$|AUD=$|AZN=₼|BAM=KM|BBD=$|BDT=৳|BMD=$|" +
  "BND=$|BOB=Bs|BSD=$|BWP=P|BYN=р.|BZD=$|CAD=$|CLP=$|CNY=¥|COP=$|CRC=₡|CUC=$|CUP=$|CZK=Kč|DKK=kr|" +
  "DOP=$|EGP=E£|ESP=₧|FJD=$|FKP=£|GEL=₾|GHS=GH₵|GIP=£|GNF=FG|GTQ=Q|GYD=$|HKD=$|HNL=L|HRK=kn|" +
  "HUF=Ft|IDR=Rp|ISK=kr|JMD=$|JPY=¥|KGS=⃀|KHR=៛|KMF=CF|KPW=₩|KYD=$|KZT=₸|LAK=₭|LBP=L£|LKR=Rs|" +
  "LRD=$|LTL=Lt|LVL=Ls|MGA=Ar|MMK=K|MNT=₮|MUR=Rs|MXN=$|MYR=RM|NAD=$|NGN=₦|NIO=C$|NOK=kr|NPR=Rs|" +
  "NZD=$|PHP=₱|PKR=Rs|PLN=zł|PYG=₲|RON=lei|RUB=₽|RWF=RF|SBD=$|SEK=kr|SGD=$|SHP=£|SRD=$|SSP=£|" +
  "STN=Db|SYP=£|THB=฿|TOP=T$|TRY=₺|TTD=$|UAH=₴|USD=$|UYU=$|VEF=Bs|XCD=$|ZAR=R|ZMW=ZK";

/** Currencies that a locale writes with separators or a pattern of their own. */
export const OWN_FORMS = ["it-IT ITL"];

/** @type {Record<string, NumberData>} */
export const NUMBERS = {
  "en-US": {
    group: ",", point: ".", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤#;-¤#;+¤#", accounting: "¤#;(¤#);+¤#", symbols: "JPY=¥|PHP=₱|USD=$",
    narrowSymbols: "BYN|TWD=$", compactShort: "3=K|6=M|9=B|12=T",
    compactLong: "3= thousand|6= million|9= billion|12= trillion",
  },
  "en-GB": {
    group: ",", point: ".", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤#;-¤#;+¤#", accounting: "¤#;(¤#);+¤#", symbols: "PHP=₱",
    narrowSymbols: "BYN|TWD=$", compactShort: "3=k|6=m|9=bn|12=tn",
    compactLong: "3= thousand|6= million|9= billion|12= trillion",
  },
  "en-CA": {
    group: ",", point: ".", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤#;-¤#;+¤#", accounting: "¤#;(¤#);+¤#", symbols: "CAD=$|PHP=₱|XCG=Cg",
    narrowSymbols: "BYN|TWD=$", compactShort: "3=K|6=M|9=B|12=T",
    compactLong: "3= thousand|6= million|9= billion|12= trillion",
  },
  "en-AU": {
    group: ",", point: ".", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤#;-¤#;+¤#", accounting: "¤#;(¤#);+¤#",
    symbols: "AUD=$|BRL|CAD|CNY|EUR|GBP|HKD|ILS|INR|JPY|KRW|MXN|NZD|SCR=Rs|TWD|USD|VND|XAF|" +
      "XCD|XOF|XPF=CFP",
    narrowSymbols: "BDT=Tk|BRL=R$|BYN|CUP=₱|EGP=£|EUR=€|GBP=£|ILS=₪|INR=₹|ISK=Kr|KRW=₩|PYG=Gs|" +
      "SEK=Kr|TWD=$|UYU=$U|VND=₫",
    compactShort: "3=K|6=M|9=B|12=T",
    compactLong: "3= thousand|6= million|9= billion|12= trillion",
  },
  "en-IN": {
    group: ",", point: ".", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤#;-¤#;+¤#", accounting: "¤#;(¤#);+¤#", symbols: "PHP=₱|USD=$",
    narrowSymbols: "BYN|TWD=$", compactShort: "3=K|5=L|7=Cr|10=KCr|12=LCr",
    compactLong: "3= thousand|5=\u202flakh|7=\u202fcrore|12=\u202flakh\u202fcrore",
  },
  "de-DE": {
    group: ".", point: ",", minus: "-", groupsFrom: 4, percent: "#\u00a0%;-#\u00a0%;+#\u00a0%",
    currency: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤", accounting: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤",
    symbols: "ATS=öS|AUD=AU$|BGM=BGK|BGO=BGJ|DEM=DM|JPY=¥|THB=฿|USD=$|XXX",
    narrowSymbols: "CUC=Cub$|FKP=Fl£|GHS=₵|GNF=F.G.|KMF=FC|RON=L|RUR=р.|RWF=F.Rw|SYP|ZMW=K",
  },
  "fr-FR": {
    group: "\u202f", point: ",", minus: "-", groupsFrom: 4,
    percent: "#\u00a0%;-#\u00a0%;+#\u00a0%", currency: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤",
    accounting: "#\u00a0¤;(#\u00a0¤);+#\u00a0¤",
    symbols: "ARS=$AR|AUD=$AU|BEF=FB|BMD=$BM|BND=$BN|BZD=$BZ|CAD=$CA|CLP=$CL|CNY|COP=$CO|" +
      "CYP=£CY|FJD=$FJ|FKP=£FK|FRF=F|GBP=£GB|GIP=£GI|HKD|IEP=£IE|ILP=£IL|ITL=₤IT|JPY|LBP=£LB|" +
      "MTP=£MT|MXN=$MX|NAD=$NA|NZD=$NZ|RHD=$RH|SBD=$SB|SGD=$SG|SRD=$SR|TTD=$TT|TWD|USD=$US|" +
      "UYU=$UY|WST=$WS|XCD|XPF=FCFP",
    narrowSymbols: "EGP=£E|GBP=£|KMF=FC|LBP=£L|NIO=$C|RON=L|RWF=FR|TOP=$T|TWD=NT$|ZMW=Kw",
  },
  "es-ES": {
    group: ".", point: ",", minus: "-", groupsFrom: 5, percent: "#\u00a0%;-#\u00a0%;+#\u00a0%",
    currency: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤", accounting: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤",
    symbols: "AUD|BRL|CAD|CNY|ESP=₧|GBP|HKD|ILS|INR|JPY|KRW|MXN|NZD|THB=฿|TWD|XAF|XCD|XOF",
    narrowSymbols: "BRL=R$|EGP|GBP=£|ILS=₪|INR=₹|KRW=₩|RON=L|TWD=NT$",
  },
  "it-IT": {
    group: ".", point: ",", minus: "-", groupsFrom: 5, percent: "#%;-#%;+#%",
    currency: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤", accounting: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤",
    symbols: "BRL|HKD|INR|JPY|KRW|MXN|PHP=₱|THB=฿|TWD|USD|VND|XCG=Cf",
    narrowSymbols: "BRL=R$|BYN=Br|EGP=£E|INR=₹|KRW=₩|NOK=NKr|TWD=NT$|VND=₫",
  },
  "nl-NL": {
    group: ".", point: ",", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤\u00a0#;¤\u00a0-#;¤\u00a0+#", accounting: "¤\u00a0#;(¤\u00a0#);+¤\u00a0#",
    symbols: "AUD=AU$|CAD=C$|FJD=FJ$|SBD=SI$|THB=฿|XPF|XXX|ZWG=ZiG",
    narrowSymbols: "RUR=р.|XCG=Cg",
  },
  "pt-BR": {
    group: ".", point: ",", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤\u00a0#;-¤\u00a0#;+¤\u00a0#", accounting: "¤\u00a0#;-¤\u00a0#;+¤\u00a0#",
    symbols: "AUD=AU$|PTE=Esc.|THB=฿", narrowSymbols: "RON=L|SYP=S£",
  },
  "sv-SE": {
    group: "\u00a0", point: ",", minus: "−", groupsFrom: 4,
    percent: "#\u00a0%;-#\u00a0%;+#\u00a0%", currency: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤",
    accounting: "#\u00a0¤;-#\u00a0¤;+#\u00a0¤",
    symbols: "AUD|BBD=Bds$|BMD=BM$|BRL=BR$|BSD=BS$|BZD=BZ$|CNY|DKK=Dkr|DOP=RD$|EEK=Ekr|" +
      "EGP=EG£|GBP|HKD|IEP=IE£|INR|ISK=Ikr|JMD=JM$|JPY|KRW|NOK=Nkr|NZD|SEK=kr|TWD|VND|XCG",
    narrowSymbols: "BRL=R$|ESP|GBP=£|INR=₹|KRW=₩|RON=L|TWD=NT$|VND=₫",
  },
  "ja-JP": {
    group: ",", point: ".", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤#;-¤#;+¤#", accounting: "¤#;(¤#);+¤#", symbols: "CNY=元|JPY=￥|USD=$|XCG=Cg|XXX",
    narrowSymbols: "CNY=￥|JPY=￥|RON=レイ|TWD=$",
  },
  "zh-CN": {
    group: ",", point: ".", minus: "-", groupsFrom: 4, percent: "#%;-#%;+#%",
    currency: "¤#;-¤#;+¤#", accounting: "¤#;(¤#);+¤#", symbols: "AUD=AU$|CNY=¥|ILR=ILS|XXX",
    narrowSymbols: "RUR=р.",
  },
};

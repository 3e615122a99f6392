// The root collation order, and the changes that languages make to it.
// Derived from Unicode CLDR 48. Copyright © Unicode, Inc.; Unicode License v3
// (https://www.unicode.org/license.txt).

/** White space, punctuation and symbols, which come before the digits. */
export const SYMBOLS = "\t\n\u000b\f\r\u0085\u2028\u2029 _-‐‒–—―⁓,、;⁏:!¡?¿‽.。·⁕⁖⁘⁙⁚⁛⁜⁝⁞'‹›\"" +
  "«»()[]{}⁅⁆‖§¶⁋@*⁎⁑/\\&⁊#%‰‱†‡•‣‧⁃⁌⁍′‵‸※‿⁔⁀⁐⁁⁂`´^¯¨¸°©®←→↑↓+±÷×<=>¬|¦~−⁒⁄¤¢$£¥₠₡₢₣₤₥₦₩₪₫€₭₮₯₰₱₲" +
  "₳₴₵₶₷₸₹₺₻₼₽₾₿";

export const LETTERS = "abcdeəfƒghiıjklmnŋopqĸrstŧuvwxyzþαβγδεζηθικλμνξοπρστυφχψωабвгґдђеєжз" +
  "ѕиійјклљмнњопрстћуфхцчџшщъыьэюя";

/** Combining marks. The last stands for any other second-level difference, as in a ligature. */
export const ACCENTS = "\u0332\u0313\u0314\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b" +
  "\u0303\u0307\u0338\u0327\u0328\u0304\u030d\u030e\u0312\u0315\u031a\u0316\u0317\u0318\u0319" +
  "\u031c\u031d\u031e\u031f\u0320\u0329\u032a\u032b\u032c\u032f\u0333\u0336\u0337\u0335\u0305" +
  "\u0309\u030f\u0310\u0311\u031b\u0321\u0322\u0323\u0324\u0325\u0326\u032d\u032e\u0330\u0331" +
  "\u0334\u036f";

/** Characters that sort otherwise than their Unicode decomposition does. */
export const EXPANSIONS = "ß=s\u036fs|æ=a\u036fe|œ=o\u036fe|ø=o\u0338|đ=d\u0335|ð=d\u036f|" +
  "ħ=h\u0335|ł=l\u0335|ŀ=l\u036f|ς=σ|й=й|‘='\u036f|’='\u036f\u036f|‚='\u036f\u036f\u036f|" +
  "‛='\u036f\u036f\u036f\u036f|“=\"\u036f|”=\"\u036f\u036f|„=\"\u036f\u036f\u036f|" +
  "‟=\"\u036f\u036f\u036f\u036f";

/**
 * Letters with a place of their own: the letter before, how far after it, and an accent's weight.
 * @type {Record<string, string>}
 */
export const TAILORINGS = {
  "es-ES": "ñ=n1",
  "sv-SE": "ü=y08|ű=y09|å=z1|ä=z2|æ=z21|ę=z22|ö=z3|ø=z31|ő=z32|œ=z33|ô=z34",
};

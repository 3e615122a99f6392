// Untrusted text and JSON, shown so that what the reader sees is what is there.

import { el } from "./dom.js";

/** Runs of characters that draw nothing, pass for a space, or reorder their neighbours. */
const UNSEEN = /((?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;
/** A string, an empty container, punctuation, or a bare word. Only JSON's white space is skipped. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|\{[ \t\r\n]*\}|\[[ \t\r\n]*\]|[{}[\],:]|[^ \t\r\n"{}[\],:]+/gs;
/** Deeper levels are not indented further, or the text would grow with the square of its depth. */
const MAX_INDENT = 20;

/** @param {string} text */
function escaped(text) {
  return text.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * `text` with its unseen characters as \u escapes.
 * @param {string} text
 */
export function visibleText(text) {
  return text.split(UNSEEN).reduce((all, part, i) => all + (i % 2 ? escaped(part) : part), "");
}

/**
 * `text` with its unseen characters as marked \u escapes, isolated so that right-to-left script in
 * it does not reorder what is around it.
 * @param {string} text
 */
export function visible(text) {
  const element = el("bdi");
  element.dir = "ltr";
  for (const [i, part] of text.split(UNSEEN).entries()) {
    element.append(i % 2 ? el("mark", "escape", escaped(part)) : part);
  }
  return element;
}

/**
 * `json`, indented. It is never parsed, as that would round numbers, reorder keys and drop repeated
 * ones: only the white space between tokens changes.
 * @param {string} json
 */
export function indented(json) {
  const fragment = new DocumentFragment();
  let text = "";
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, MAX_INDENT)))}`;
  for (const [token] of json.matchAll(TOKEN)) {
    if (token === "{" || token === "[") {
      depth += 1;
      text += token + newLine();
    } else if (token === "}" || token === "]") {
      depth -= 1;
      text += newLine() + token;
    } else if (token === ",") {
      text += token + newLine();
    } else if (token === ":") {
      text += ": ";
    } else if (/^[{[]/.test(token)) {
      text += token.replace(/\s/g, "");
    } else if (/[^ -~]/.test(token)) {
      fragment.append(text, visible(token));
      text = "";
    } else {
      text += token;
    }
  }
  fragment.append(text);
  return fragment;
}

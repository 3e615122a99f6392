// Finding and building elements, and reading their events.

/** The key code of a key press that an input method has taken. */
const IME_KEY_CODE = 229;

/**
 * The element that the page is known to have at `selector`.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [root]
 * @returns {T}
 */
export function find(selector, type, root = document) {
  const found = root.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} at ${selector}`);
  return found;
}

/**
 * A new element. String children become text nodes, so they may be untrusted.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * A button that submits no form.
 * @param {string} className
 * @param {string} label
 */
export function button(className, label) {
  const element = el("button", className, label);
  element.type = "button";
  return element;
}

/**
 * Shows `text` in `element`, or hides the element when there is none. Unchanged text is left
 * alone, so that a live region does not repeat itself.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function showText(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

/**
 * Whether a key press belongs to an input method. Safari ends the composition before it sends the
 * key that ended it, so `isComposing` alone is not enough.
 * @param {KeyboardEvent} event
 */
export function isComposing(event) {
  return event.isComposing || event.keyCode === IME_KEY_CODE;
}

// The elements that a transcript is made of.

/** @import { AssistantMessage, EndReason, TurnEnded, UserMessage } from "./api.js" */
import { el } from "./dom.js";
import { size } from "./format.js";

/** @type {Record<EndReason, string>} */
const ENDINGS = {
  completed: "",
  cancelled: "Cancelled.",
  interrupted: "Interrupted before it finished. Send a message to go on.",
  failed: "This turn failed.",
  max_rounds: "Stopped at the limit of tool rounds for one turn.",
  output_limit: "Stopped at the model's output limit.",
  budget_exceeded: "Stopped because the budget is used up.",
};

/**
 * @param {string} className
 * @param {string} label
 * @param {string | Text} text
 */
export function folded(className, label, text) {
  return el("details", `fold ${className}`, el("summary", "", label), el("div", "plain", text));
}

/**
 * @param {"user" | "assistant"} role
 * @param {...Node} children
 */
export function message(role, ...children) {
  const element = el("article", `message ${role}`, ...children);
  element.setAttribute("aria-label", role === "user" ? "You" : "Agent");
  element.dir = "auto";
  return element;
}

/** @param {UserMessage} event */
export function userMessage({ text, images }) {
  const element = message("user", el("div", "plain", text));
  for (const image of images) {
    element.append(el("span", "chip", `${image.media_type} · ${size(image.bytes)}`));
  }
  return element;
}

/** @param {string} html Markdown that the daemon has rendered and sanitised. */
function prose(html) {
  const element = el("div", "prose");
  // eslint-disable-next-line no-restricted-properties -- sanitised by the daemon
  element.innerHTML = html;
  for (const link of element.querySelectorAll("a")) {
    // The fragment is this page's route, so a link to one would leave the session.
    if (link.getAttribute("href")?.startsWith("#")) link.removeAttribute("href");
    link.target = "_blank";
    link.relList.add("noopener", "noreferrer");
  }
  return element;
}

/** @param {AssistantMessage} event */
export function assistantMessage({ text, html, partial }) {
  const element = message("assistant", html ? prose(html) : el("div", "plain", text));
  if (partial) {
    element.classList.add("partial");
    element.append(el("span", "badge", "Partial answer"));
  }
  return element;
}

/**
 * What to say about the way a turn ended: nothing, when it went well.
 * @param {TurnEnded} event
 */
export function ending({ reason }) {
  return ENDINGS[reason] ?? `Stopped: ${reason}.`;
}

/**
 * @param {TurnEnded} event
 * @param {string[]} facts The turn's model, time and the like. Empty ones are left out.
 */
export function turnEnd(event, facts) {
  const element = el("div", "turn-end");
  element.dataset.reason = event.reason;
  if (ending(event)) element.append(el("strong", "", ending(event)));
  if (event.error) element.append(el("div", "plain", event.error));
  element.append(el("div", "facts", facts.filter(Boolean).join(" · ")));
  return element;
}

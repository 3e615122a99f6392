// The elements that a transcript is made of.

/** @import { AssistantMessage, EndReason, ToolResult, TurnEnded, UserMessage } from "./api.js" */
import { el } from "./dom.js";
import { duration, size } from "./format.js";

const PREVIEW_CHARS = 200;
const CLIP_CHARS = 10_000;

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

/**
 * A labelled JSON value. A long one is clipped until the reader asks for all of it.
 * @param {string} label
 * @param {unknown} value
 */
function labelled(label, value) {
  const text = typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);
  const block = el("pre", "", text.slice(0, CLIP_CHARS));
  const section = el("div", "tool-part", el("div", "facts", label), block);
  if (text.length > CLIP_CHARS) {
    const all = el("button", "quiet", `Show all ${text.length.toLocaleString()} characters`);
    all.addEventListener("click", () => {
      block.textContent = text;
      all.remove();
    });
    section.append(all);
  }
  return section;
}

/** A tool call, and in time its outcome. */
export class ToolEntry {
  #outcome = el("span", "tool-outcome", "running");

  /**
   * @param {string} name
   * @param {unknown} [args]
   */
  constructor(name, args) {
    const json = JSON.stringify(args) ?? "";
    const preview = el("span", "truncate", json === "{}" ? "" : json.slice(0, PREVIEW_CHARS));
    const summary = el("summary", "", el("span", "tool-name", name), preview, this.#outcome);
    this.element = el("details", "tool", summary);
    this.element.dataset.state = "running";
    if (json) this.element.append(labelled("Arguments", args));
  }

  /** @param {string | null} url Where the call can be approved. */
  awaitApproval(url) {
    const text = "Waiting for approval";
    const link = { href: url, target: "_blank", rel: "noopener noreferrer" };
    this.element.dataset.state = "waiting";
    this.#outcome.replaceChildren(url ? Object.assign(el("a", "", text), link) : text);
  }

  /** @param {ToolResult} result */
  finish({ ok, output, duration_ms }) {
    this.element.dataset.state = ok ? "ok" : "failed";
    this.element.append(labelled(ok ? "Result" : "Error", output));
    this.element.open ||= !ok;
    this.#outcome.textContent = (ok ? "" : "failed · ") + duration(duration_ms);
  }

  /** Marks a call whose turn ended without its result. */
  abandon() {
    this.element.dataset.state = "unknown";
    this.#outcome.textContent = "outcome unknown";
  }
}

// A tool call's row in a transcript.

/** @import { Label, ToolCall, ToolResult, ToolStep } from "./api.js" */
/** @import { Confirmation } from "./questions.js" */
import { el } from "./dom.js";
import { duration, moment } from "./format.js";

const PREVIEW_CHARS = 200;
const STEP_CHARS = 2000;
const CLIP_CHARS = 10_000;

/** The built-in tool whose `choice` event is shown in its place. */
const ASK_CHOICE = "ask_choice";

/** @type {Record<string, string>} */
const SUBAGENT_VERBS = { tool_call_start: "calls", tool_call_end: "got from", complete: "answers", error: "failed" };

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

/**
 * @param {ToolStep} step
 * @returns {[kind: string, source: string, text: string]}
 */
function describe(step) {
  if (step.type === "tool_log") return ["log", step.tool, step.message];
  if (step.type === "tool_reasoning") return ["reasoning", "", step.text];
  const source = [step.agent, SUBAGENT_VERBS[step.step], step.tool].filter(Boolean).join(" ");
  return [step.step, source, step.text];
}

/** A tool call, what it does and waits for, and in time its outcome. */
export class ToolEntry {
  #name = el("span", "tool-name");
  #preview = el("span", "truncate");
  #outcome = el("span", "tool-outcome");
  #summary = el("summary", "", this.#name, this.#preview, this.#outcome);
  #steps = el("ol", "tool-steps");
  element = el("details", "tool", this.#summary);
  #arguments;
  #labels;
  /** @type {{url: string | null, question?: Confirmation, isOpen: boolean}[]} Oldest first. */
  #requests = [];
  /** When a sleep ends, or "". */
  #until = "";

  /** @param {Partial<ToolCall> & {name: string}} call */
  constructor(call) {
    this.call = call;
    this.#labels = { running: call.running_label, completed: call.completed_label };
    const json = JSON.stringify(call.arguments) ?? "";
    this.#arguments = json === "{}" ? "" : json.slice(0, PREVIEW_CHARS);
    this.element.dataset.tool = call.name;
    this.element.hidden = Boolean(call.internal) || call.name === ASK_CHOICE;
    if (json) this.element.append(labelled("Arguments", call.arguments));
    this.#showProgress();
  }

  /** @param {Label} event */
  relabel({ running, completed }) {
    this.#labels.running = running ?? this.#labels.running;
    this.#labels.completed = completed ?? this.#labels.completed;
    this.#showProgress();
  }

  /** @param {ToolStep} step */
  addStep(step) {
    const [kind, source, text] = describe(step);
    this.#addLine(kind, source === this.call.name ? "" : source, text);
  }

  /** Shows a call that has offered a choice, unless offering it is all that the call does. */
  noteChoice() {
    if (this.call.name !== ASK_CHOICE) this.element.hidden = false;
  }

  /**
   * @param {string | null} url Where the owner can approve the call.
   * @param {Confirmation} [question] Takes the place of that link.
   */
  awaitApproval(url, question) {
    this.#requests.push({ url, question, isOpen: true });
    this.element.hidden = false;
    if (question) this.#addLine("question", "asks", question.text);
    this.#showProgress();
  }

  /**
   * The call got as far as a pause, so whatever it asked before has been answered.
   * @param {string | null} [until]
   */
  pause(until) {
    this.#closeAll();
    this.#until = until ?? "";
    this.#showProgress();
  }

  /** A script may wait for several requests at once, and they are answered in their order. */
  resume() {
    this.#remove(this.#requests.shift()?.question);
    this.#until = "";
    this.#showProgress();
  }

  /** @param {Confirmation} question Closed ahead of the event that says so, if it is this call's. */
  answered(question) {
    const request = this.#requests.find((each) => each.question === question);
    if (!request) return;
    request.isOpen = false;
    this.#until = "";
    this.#remove(question);
    this.#showProgress();
  }

  /** @param {ToolResult} result */
  finish({ ok, output, duration_ms }) {
    this.#closeAll();
    this.element.append(labelled(ok ? "Result" : "Error", output));
    this.element.open ||= !ok;
    this.element.hidden &&= ok;
    const outcome = (ok ? "" : "failed · ") + duration(duration_ms);
    this.#show(ok ? "ok" : "failed", ok ? this.#labels.completed : null, outcome);
  }

  /** Marks a call whose turn ended without its result. */
  abandon() {
    this.#closeAll();
    this.#show("unknown", null, "outcome unknown");
  }

  /**
   * @param {string} kind
   * @param {string} source
   * @param {string} text
   */
  #addLine(kind, source, text) {
    if (!text.trim()) return;
    const line = el("li", "plain", text.length > STEP_CHARS ? `${text.slice(0, STEP_CHARS)}…` : text);
    if (source) line.prepend(el("strong", "", source), " ");
    line.dataset.step = kind;
    if (!this.#steps.parentNode) this.element.append(this.#steps);
    this.#steps.append(line);
    // A folded row tells what it is doing.
    this.#preview.textContent = (line.textContent ?? "").slice(0, PREVIEW_CHARS);
  }

  #closeAll() {
    for (const { question } of this.#requests.splice(0)) this.#remove(question);
  }

  /** @param {Confirmation} [question] */
  #remove(question) {
    if (question?.element.contains(document.activeElement)) this.#summary.focus({ preventScroll: true });
    question?.element.remove();
  }

  #showProgress() {
    const request = this.#requests.find(({ isOpen }) => isOpen);
    const [label, until] = [this.#labels.running, moment(this.#until)];
    if (request?.question) {
      this.#show("waiting", label, until ? `Waiting until ${until}` : "Waiting for an answer");
    } else if (request) {
      const text = "Waiting for approval";
      const link = { href: request.url, target: "_blank", rel: "noopener noreferrer" };
      this.#show("waiting", label, request.url ? Object.assign(el("a", "", text), link) : text);
    } else if (until) {
      this.#show("sleeping", label, `Sleeping until ${until}`);
    } else {
      this.#show("running", label, "running");
    }
  }

  /**
   * @param {string} state
   * @param {string | null | undefined} label Without one, the row has the tool's name.
   * @param {string | Node} outcome
   */
  #show(state, label, outcome) {
    this.element.dataset.state = state;
    this.#name.classList.toggle("tool-label", Boolean(label));
    this.#name.textContent = label?.slice(0, PREVIEW_CHARS) || this.call.name;
    this.#preview.textContent = label ? this.call.name : this.#arguments;
    this.#outcome.replaceChildren(outcome);
  }
}

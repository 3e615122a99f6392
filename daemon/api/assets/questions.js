// What an agent asks in the middle of a transcript. Every answer is sent as a message.

/** @import { Choice } from "./api.js" */
import { button, el, isComposing, showText } from "./dom.js";
import { indented, visible } from "./exact.js";
import { messageOf } from "./format.js";

/** @typedef {(message: string) => Promise<void>} Reply Rejects if the message was not sent. */

/** A question and its controls, which take one answer. */
class Question {
  controls = el("fieldset");
  #problem = el("p", "problem");
  #reply;
  #isSent = false;
  #isEnabled = true;

  /**
   * @param {string} className
   * @param {string} text
   * @param {Reply} reply
   */
  constructor(className, text, reply) {
    this.#reply = reply;
    this.#problem.setAttribute("role", "alert");
    this.#problem.hidden = true;
    this.heading = el("p", "question plain", text);
    this.element = el("section", `ask ${className}`, this.heading, this.controls, this.#problem);
    this.element.setAttribute("aria-label", "Question");
    this.element.tabIndex = -1;
  }

  /** @param {boolean} isEnabled */
  enable(isEnabled) {
    this.#isEnabled = isEnabled;
    const disabled = this.#isSent || !isEnabled;
    // A disabled control loses the focus, so the question keeps it.
    if (disabled && this.controls.contains(document.activeElement)) this.focus();
    this.controls.disabled = disabled;
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  /**
   * @param {string} className
   * @param {string} label
   * @param {() => string} message
   */
  answerButton(className, label, message) {
    const element = button(className, label);
    element.addEventListener("click", ({ detail }) => {
      // The second half of a double click was meant for the question that stood here before.
      if (detail < 2) void this.#answer(message());
    });
    return element;
  }

  /** @param {string} message */
  async #answer(message) {
    showText(this.#problem, "");
    this.#isSent = true;
    this.enable(this.#isEnabled);
    try {
      await this.#reply(message);
    } catch (error) {
      showText(this.#problem, `Not sent. ${messageOf(error)}`);
      this.#isSent = false;
      this.enable(this.#isEnabled);
    }
  }
}

/** Asks whether a call may go on. */
export class Confirmation extends Question {
  /**
   * @param {string} text
   * @param {{name: string, arguments?: unknown}} call
   * @param {Reply} reply
   */
  constructor(text, call, reply) {
    super("confirm", text, reply);
    this.text = text;
    this.heading.replaceChildren(visible(text));
    const json = JSON.stringify(call.arguments) ?? "{}";
    if (json !== "{}") {
      const label = el("div", "facts", "Arguments of ", visible(call.name));
      this.heading.after(el("div", "", label, el("pre", "arguments", indented(json))));
    }

    const reason = el("input", "confirm-reason");
    reason.placeholder = "Reason (optional)";
    reason.setAttribute("aria-label", "Reason for saying no (optional)");
    reason.autocomplete = "off";
    const yes = this.answerButton("confirm-yes primary", "Yes", () => "yes");
    const no = this.answerButton("confirm-no", "No", () => `no ${reason.value.trim()}`.trim());
    reason.addEventListener("keydown", (event) => {
      // Elsewhere on the page, Escape stops the turn.
      event.stopPropagation();
      if (event.repeat || isComposing(event)) return;
      if (event.key === "Enter") no.click();
      else if (event.key === "Escape") this.focus();
    });
    this.controls.append(yes, reason, no);
  }
}

/** Offers options to pick from. */
export class ChoiceQuestion extends Question {
  /**
   * @param {Choice} choice
   * @param {Reply} reply
   */
  constructor({ question, options, multi }, reply) {
    super("choice", question, reply);
    this.heading.dir = "auto";
    if (!multi) {
      for (const { label, value } of options) {
        this.controls.append(this.answerButton("choice-option", label || value, () => value));
      }
      return;
    }
    const boxes = options.map(({ label, value }) => {
      const box = Object.assign(el("input", "choice-option"), { type: "checkbox", value });
      this.controls.append(el("label", "", box, label || value));
      return box;
    });
    const picked = () => boxes.filter((box) => box.checked).map((box) => box.value);
    const send = this.answerButton("choice-send primary", "Send", () => picked().join(", "));
    send.disabled = true;
    this.controls.addEventListener("change", () => (send.disabled = picked().length === 0));
    this.controls.append(send);
  }
}

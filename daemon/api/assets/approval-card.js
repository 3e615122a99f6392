// One request for approval: what it asks, the buttons that decide it, and in time its outcome.

/** @import { Approval, Decision } from "./approvals-api.js" */
import { button, el, isComposing, showText } from "./dom.js";
import { indented, visible, visibleText } from "./exact.js";
import { moment, timeLeft } from "./format.js";

/** Long enough to notice that a card is not the one that was there before. */
const HOLD_MS = 500;

/** @param {Approval} approval */
export function nameOf({ integration, tool }) {
  return visibleText(integration ? `${integration} · ${tool}` : tool);
}

/** @param {Approval} approval */
export function outcomeOf({ state, always, reason, confirmation }) {
  if (confirmation && (state === "approved" || state === "consumed")) return "Confirmed";
  const approved = always ? "Always allowed" : "Approved once";
  return {
    pending: "",
    approved,
    consumed: `${approved}, and the call was made`,
    denied: reason ? `Denied: ${visibleText(reason)}` : "Denied",
    expired: "Expired without a decision",
  }[state];
}

/**
 * @param {string} label
 * @param {string | null} text
 */
function fact(label, text) {
  return text ? [el("dt", "", label), el("dd", "plain", visible(text))] : [];
}

export class ApprovalCard {
  element = el("article", "approval");
  #buttons = {
    approve: button("approve primary", "Approve once"),
    always: button("always", "Always allow this tool"),
    deny: button("deny", "Deny"),
  };
  #reason = el("input", "reason");
  #controls = el("div", "approval-controls");
  #badge = el("span", "badge");
  #arguments = el("pre", "arguments");
  #clipped = el("strong", "", " · scroll to see them all");
  #outcome = el("p", "approval-outcome plain");
  #problem = el("p", "problem");
  #busy = false;
  /** The timer that ends a hold, or 0. */
  #hold = 0;
  /** @type {HTMLButtonElement | undefined} Had the focus when it was disabled. */
  #refocus;
  #onDecide;

  /**
   * @param {Approval} approval
   * @param {(card: ApprovalCard, decision: Decision) => void} onDecide
   */
  constructor(approval, onDecide) {
    this.approval = approval;
    this.#onDecide = onDecide;
    this.#build();
    for (const decision of /** @type {const} */ (["approve", "always", "deny"])) {
      this.#buttons[decision].addEventListener("click", () => this.decide(decision));
    }
    this.#reason.addEventListener("keydown", (event) => {
      if (event.repeat || isComposing(event)) return;
      if (event.key === "Enter") this.decide("deny");
      else if (event.key === "Escape") this.focus();
    });
    this.update(approval);
  }

  #build() {
    const { id, integration, tool, caller, info, description, args_json, confirmation } = this.approval;
    const source = el("span", "muted", visible(integration), " · ");
    source.hidden = !integration;
    const head = el("header", "approval-head", el("h2", "", source, visible(tool)), this.#badge);
    const facts = el("dl", "", ...fact("Caller", caller), ...fact("Caller says", info));
    const about = el(
      "details",
      "approval-about",
      el("summary", "", "How the tool describes itself"),
      el("div", "plain", visible(description)),
    );
    about.hidden = !description || confirmation;
    this.#arguments.append(indented(args_json));
    this.#badge.title = `Requested ${moment(this.approval.requested_at)}`;
    this.#reason.placeholder = "Reason (optional)";
    this.#reason.setAttribute("aria-label", "Reason for denying (optional)");
    this.#reason.autocomplete = "off";
    this.#problem.setAttribute("role", "alert");
    this.#problem.hidden = true;
    const { approve, always, deny } = this.#buttons;
    this.#controls.append(el("div", "", approve, always), el("div", "", this.#reason, deny));

    this.element.dataset.id = id;
    this.element.tabIndex = -1;
    this.element.setAttribute("aria-label", nameOf(this.approval));
    this.element.append(
      head,
      facts,
      el("div", "", el("div", "facts", "Arguments", this.#clipped), this.#arguments),
      about,
      this.#controls,
      this.#outcome,
      this.#problem,
    );
    if (!confirmation) return;
    this.element.classList.add("confirmation");
    head.after(el("p", "question plain", visible(description)));
    // It may wait for weeks, which the badge only counts roughly.
    if (this.approval.state === "pending") {
      facts.append(el("dt", "", "Expires"), el("dd", "", moment(this.approval.expires_at)));
    }
    approve.textContent = "Yes";
    deny.textContent = "No";
  }

  get reason() {
    return this.#reason.value.trim();
  }

  /** Whether the reader's keys are going into the reason. */
  get isTyping() {
    return document.activeElement === this.#reason;
  }

  /** Where the buttons are on the screen. */
  get position() {
    return this.#controls.getBoundingClientRect().top;
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  /** @param {Approval} approval The same request, as it now stands. */
  update(approval) {
    this.approval = approval;
    this.element.dataset.state = approval.state;
    this.#buttons.always.hidden = !approval.can_always || approval.confirmation;
    this.#controls.hidden = approval.state !== "pending" && !this.isTyping;
    showText(this.#outcome, outcomeOf(approval));
    if (approval.state !== "pending") this.showProblem("");
    this.#enable();
  }

  /** Updates what depends on the clock or the layout. */
  tick() {
    const { state, expires_at } = this.approval;
    showText(this.#badge, state === "pending" ? timeLeft(expires_at) : "");
    // A phone shows no scroll bar, so nothing else tells that there is more.
    this.#clipped.hidden = this.#arguments.scrollHeight <= this.#arguments.clientHeight;
  }

  /**
   * Does what the button for `decision` does, if it can be pressed.
   * @param {Decision} decision
   */
  decide(decision) {
    const { disabled, hidden } = this.#buttons[decision];
    if (disabled || hidden) return;
    if (this.isTyping) this.focus();
    this.#onDecide(this, decision);
  }

  /** Takes no decision for a moment, since a click or key on its way was meant for another card. */
  hold() {
    clearTimeout(this.#hold);
    this.#hold = setTimeout(() => {
      this.#hold = 0;
      this.#enable();
    }, HOLD_MS);
    this.#enable();
  }

  /** @param {boolean} busy Whether a decision is on its way. */
  setBusy(busy) {
    this.#busy = busy;
    this.element.setAttribute("aria-busy", String(busy));
    this.#enable();
  }

  /** @param {string} text Empty to clear the problem. */
  showProblem(text) {
    showText(this.#problem, text);
  }

  #enable() {
    const disabled = this.#busy || this.#hold !== 0 || this.approval.state !== "pending";
    const buttons = Object.values(this.#buttons);
    // A disabled button loses the focus, so the card keeps it meanwhile.
    const focused = buttons.find((each) => each === document.activeElement);
    if (disabled && focused) {
      this.#refocus = focused;
      this.focus();
    }
    for (const each of buttons) each.disabled = disabled;
    if (disabled) return;
    if (document.activeElement === this.element) this.#refocus?.focus({ preventScroll: true });
    this.#refocus = undefined;
  }
}

// The cards on the page: their order, the selection, and the keys that move it and decide.

/** @import { Approval, Decision } from "./approvals-api.js" */
import { ApprovalCard } from "./approval-card.js";
import { find } from "./dom.js";

const CLOCK_INTERVAL_MS = 1000;
/** How much of a card must be on the screen for a key to decide it. */
const IN_SIGHT_PX = 80;

/** @type {Record<string, Decision>} */
const DECISION_KEYS = { y: "approve", a: "always", n: "deny" };

export class ApprovalList {
  #root = find("#approvals", HTMLElement);
  /** @type {Map<string, ApprovalCard>} In the page's order. */
  #cards = new Map();
  #selected;
  #pinned;
  #onDecide;

  /**
   * @param {string | null} pinned A request that keeps the selection until the reader moves it,
   *   even if it is decided or missing: the reader came for that one.
   * @param {(card: ApprovalCard, decision: Decision) => void} onDecide
   */
  constructor(pinned, onDecide) {
    this.#selected = this.#pinned = pinned;
    this.#onDecide = onDecide;
    document.addEventListener("keydown", (event) => this.#onKey(event));
    setInterval(() => this.#cards.forEach((card) => card.tick()), CLOCK_INTERVAL_MS);
  }

  /** The request whose reason is being typed, if any. */
  get typingIn() {
    return [...this.#cards.values()].find((card) => card.isTyping)?.approval;
  }

  /** @param {string} id */
  indexOf(id) {
    return [...this.#cards.keys()].indexOf(id);
  }

  /**
   * Runs `change`, and holds every card that it has added or moved on the screen.
   * @param {() => void} change
   */
  guard(change) {
    const before = new Map([...this.#cards.values()].map((card) => [card, card.position]));
    change();
    const moved = [...this.#cards.values()].filter(
      (card) => Math.abs(card.position - (before.get(card) ?? Infinity)) > 1,
    );
    for (const card of moved) card.hold();
  }

  /** @param {Approval[]} approvals Cards that stay are updated in place, so they keep the focus. */
  show(approvals) {
    const old = this.#cards;
    const focused = document.activeElement;
    const hadFocus = this.#root.contains(focused);
    this.#cards = new Map(approvals.map((each) => [each.id, old.get(each.id) ?? this.#add(each)]));
    for (const [id, card] of old) {
      if (!this.#cards.has(id)) card.element.remove();
    }
    let next = this.#root.firstElementChild;
    for (const approval of approvals) {
      const card = this.#cards.get(approval.id);
      if (!card) continue;
      card.update(approval);
      if (card.element === next) next = next.nextElementSibling;
      else this.#root.insertBefore(card.element, next);
    }
    for (const card of this.#cards.values()) card.tick();

    this.#keepSelection([...old.keys()]);
    if (!hadFocus) return;
    if (focused instanceof HTMLElement && focused.isConnected) focused.focus({ preventScroll: true });
    else this.#current()?.focus();
  }

  /** @param {Approval} approval */
  #add(approval) {
    const card = new ApprovalCard(approval, this.#onDecide);
    card.element.addEventListener("focusin", () => this.#select(approval.id));
    return card;
  }

  #current() {
    return this.#selected === null ? undefined : this.#cards.get(this.#selected);
  }

  /**
   * Passes the selection on, if its card has gone.
   * @param {string[]} oldOrder
   */
  #keepSelection(oldOrder) {
    const id = this.#selected;
    if (id !== null && (this.#cards.has(id) || id === this.#pinned)) {
      this.#select(id);
      return;
    }
    const at = id === null ? 0 : oldOrder.indexOf(id);
    const heirs = [...oldOrder.slice(at), ...oldOrder.slice(0, at).reverse(), ...this.#cards.keys()];
    this.#select(heirs.find((heir) => this.#cards.has(heir)) ?? null);
    this.#current()?.hold();
  }

  /** @param {string | null} selected */
  #select(selected) {
    this.#selected = selected;
    for (const [id, card] of this.#cards) {
      card.element.setAttribute("aria-current", String(id === selected));
    }
  }

  /** @param {1 | -1} step */
  #move(step) {
    const ids = [...this.#cards.keys()];
    const at = ids.findIndex((id) => id === this.#selected);
    this.#select(ids[Math.max(0, at + step)] ?? this.#selected);
    this.#current()?.focus();
    this.#current()?.element.scrollIntoView({ block: "nearest" });
  }

  /** @param {Decision} decision */
  #decideCurrent(decision) {
    const card = this.#current();
    if (!card) return;
    const { top, bottom } = card.element.getBoundingClientRect();
    if (bottom > IN_SIGHT_PX && top < innerHeight - IN_SIGHT_PX) {
      card.decide(decision);
    } else {
      card.element.scrollIntoView({ block: "nearest" });
      card.hold();
    }
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target instanceof HTMLInputElement || document.querySelector("dialog[open]")) return;
    const decision = DECISION_KEYS[event.key];
    if (decision) this.#decideCurrent(decision);
    else if (event.key === "j") this.#move(1);
    else if (event.key === "k") this.#move(-1);
    else return;
    // The key must not be typed into the sign-in dialog that it may have opened.
    event.preventDefault();
  }
}

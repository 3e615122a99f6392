// The list of sessions in the sidebar.

/** @import { Session } from "./api.js" */
import { el, find, showText } from "./dom.js";
import { ago } from "./format.js";
import { urlOf } from "./route.js";

const PAGE_SIZE = 30;
const CLOCK_INTERVAL_MS = 30_000;

export const UNTITLED = "Untitled session";

/** One session's entry. It is updated in place, so that a refresh keeps focus and clicks. */
class Row {
  #title = el("span", "truncate");
  #age = el("time");
  #status = el("span", "badge");
  #link = el("a", "", this.#title, el("span", "session-meta", this.#age, this.#status));
  element = el("li", "", this.#link);

  /** @param {string} id */
  constructor(id) {
    this.#link.href = urlOf(id);
    this.#link.dataset.session = id;
  }

  /**
   * @param {Session} session
   * @param {boolean} current
   */
  update(session, current) {
    this.#link.title = session.title || UNTITLED;
    this.#link.setAttribute("aria-current", current ? "page" : "false");
    this.#age.dateTime = session.updated_at;
    this.#status.dataset.state = session.status;
    showText(this.#title, session.title || UNTITLED);
    showText(this.#age, ago(session.updated_at));
    showText(this.#status, session.status === "idle" ? "" : session.status);
  }
}

export class SessionList {
  #list = find("#sessions", HTMLElement);
  #note = find("#sessions-note", HTMLElement);
  #more = find("#more-sessions", HTMLButtonElement);
  #shown = PAGE_SIZE;
  /** @type {Session[]} */
  #sessions = [];
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {string | null} */
  #current = null;

  /** @param {() => void} onMore Called when `limit` has grown. */
  constructor(onMore) {
    this.#more.addEventListener("click", () => {
      this.#shown += PAGE_SIZE;
      onMore();
    });
    setInterval(() => this.#render(), CLOCK_INTERVAL_MS);
  }

  /** How many sessions to fetch: one beyond those shown, to learn whether there are more. */
  get limit() {
    return this.#shown + 1;
  }

  /** @param {string} id */
  titleOf(id) {
    return this.#sessions.find((session) => session.id === id)?.title;
  }

  /** @param {Session[]} sessions */
  show(sessions) {
    this.#sessions = sessions.slice(0, this.#shown);
    this.#more.hidden = sessions.length <= this.#shown;
    showText(this.#note, sessions.length === 0 ? "No sessions yet." : "");
    this.#render();
  }

  /** @param {string | null} id */
  select(id) {
    this.#current = id;
    this.#render();
  }

  #render() {
    const focused = document.activeElement;
    const listed = new Set(this.#sessions.map((session) => session.id));
    for (const [id, row] of this.#rows) {
      if (listed.has(id)) continue;
      row.element.remove();
      this.#rows.delete(id);
    }
    let next = this.#list.firstElementChild;
    for (const session of this.#sessions) {
      const row = this.#rows.get(session.id) ?? new Row(session.id);
      this.#rows.set(session.id, row);
      row.update(session, session.id === this.#current);
      if (row.element === next) next = next.nextElementSibling;
      else this.#list.insertBefore(row.element, next);
    }
    // Moving an element takes its focus away.
    if (focused instanceof HTMLElement && this.#list.contains(focused)) {
      focused.focus({ preventScroll: true });
    }
  }
}

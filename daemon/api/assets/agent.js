// What the page shows of the agent itself: its model, its problems and the agent picker.

/** @import { AgentInfo } from "./api.js" */
import { el, find, showText } from "./dom.js";

/** @param {AgentInfo["problems"][number]} problem */
function located({ file, line, message }) {
  if (!file) return el("li", "", message);
  return el("li", "", el("code", "", line === null ? file : `${file}:${line}`), ` ${message}`);
}

export class AgentView {
  /** @type {AgentInfo | null} */
  info = null;
  #banner = find("#banner", HTMLElement);
  #picker = find("#agent", HTMLSelectElement);
  /** @type {string | null} Chosen in the picker since the session was opened. */
  #chosen = null;
  /** @type {string | null} The agent of the session's latest turn. */
  #inherited = null;

  constructor() {
    this.#picker.addEventListener("change", () => {
      this.#chosen = this.#picker.value;
      this.#select();
    });
  }

  /** The agent to address, or undefined to leave that to the daemon. */
  get addressee() {
    return this.#wanted()?.id;
  }

  /** @param {AgentInfo} info */
  show(info) {
    // Redrawing would close an open picker and announce the banner again.
    if (JSON.stringify(info) === JSON.stringify(this.info)) return;
    this.info = info;
    showText(find("#mount", HTMLElement), info.mount);
    showText(find("#model", HTMLElement), info.model ?? "No model");
    this.#picker.replaceChildren(...info.agents.map(({ id, name }) => new Option(name || id, id)));
    this.#picker.hidden = info.agents.length < 2;
    this.#select();
    this.#showProblems(info);
  }

  /** Forgets the choice made for the previous session. */
  reset() {
    this.#chosen = this.#inherited = null;
    this.#select();
  }

  /** @param {string | null} id The agent of the session's latest turn. */
  inherit(id) {
    if (id === this.#inherited) return;
    this.#inherited = id;
    this.#select();
  }

  #wanted() {
    return this.info?.agents.find(({ id }) => id === (this.#chosen ?? this.#inherited));
  }

  #select() {
    const agent = this.#wanted() ?? this.info?.agents[0];
    this.#picker.value = agent?.id ?? "";
    this.#picker.title = agent?.description ?? "";
  }

  /** @param {AgentInfo} info */
  #showProblems({ model_problem, problems }) {
    const parts = [];
    if (model_problem) {
      const heading = el("strong", "", "There is no usable model.");
      const pieces = model_problem.split("`").map((piece, place) => (place % 2 ? el("code", "", piece) : piece));
      parts.push(el("div", "problem", heading, el("div", "plain", ...pieces)));
    }
    if (problems.length > 0) {
      // A link to a hub or an outside agent can fail too, and names no file.
      const isEdit = problems.some(({ file }) => file);
      const heading = el("strong", "", isEdit ? "The last edit failed to load." : "Something is wrong.");
      parts.push(el("div", "problem", heading, el("ul", "", ...problems.map(located))));
    }
    this.#banner.replaceChildren(...parts);
    this.#banner.hidden = parts.length === 0;
  }
}

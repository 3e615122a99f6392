// Turns one session's events into its transcript. An event never revisits earlier entries, so the
// cost of a session is linear in its length.

/** @import { AssistantMessage, SessionEvent, ToolResult, TurnEnded, UserMessage } from "./api.js" */
import { el } from "./dom.js";
import { ToolEntry, assistantMessage, folded, message, turnEnd, userMessage } from "./entries.js";
import { duration, moment } from "./format.js";
import { approvalUrl } from "./route.js";

/** The answer being streamed, as plain text. */
class Draft {
  #reasoning = new Text();
  #text = new Text();
  #fold = folded("reasoning", "Reasoning", this.#reasoning);
  #message = message("assistant", el("div", "plain", this.#text));
  element = el("div", "draft");

  get reasoningOpen() {
    return this.#fold.open;
  }

  /** @param {{text: string, reasoning: string}} delta */
  append({ text, reasoning }) {
    this.#reasoning.appendData(reasoning);
    this.#text.appendData(text);
    if (reasoning && !this.#fold.parentNode) this.element.prepend(this.#fold);
    if (text && !this.#message.parentNode) this.element.append(this.#message);
  }
}

export class Transcript {
  /** The number of the last durable event, which is where a new connection resumes. */
  lastSeq = 0;
  /** Whether the first replay has finished. */
  loaded = false;
  running = false;
  /** @type {string | null} The agent of the latest turn. */
  agent = null;
  /** The first message, which stands in for a title that is not known. */
  opening = "";

  #root;
  #log = el("div");
  #working = el("p", "working", "Working…");
  #queue = el("div");
  /** @type {Draft | null} */
  #draft = null;
  /** @type {{seq: number, element: HTMLElement, badge: HTMLElement}[]} Not yet taken by a turn. */
  #queued = [];
  /** @type {{id: string, entry: ToolEntry}[]} Calls that await their result. */
  #calls = [];
  #turn = { startedAt: NaN, model: "" };

  /** @param {HTMLElement} root Emptied now, and filled once the replay has finished. */
  constructor(root) {
    this.#root = root;
    root.replaceChildren();
  }

  /** @param {SessionEvent} event */
  apply(event) {
    if ("seq" in event) {
      if (event.seq <= this.lastSeq) return;
      this.lastSeq = event.seq;
    }
    switch (event.type) {
      case "user":
        this.#addUser(event);
        break;
      case "turn_started":
        this.running = true;
        this.agent = event.agent;
        this.#turn = { startedAt: Date.parse(event.at), model: "" };
        this.#take(event.through);
        break;
      case "joined":
        this.#take(event.through);
        break;
      case "delta":
        this.#draft ??= new Draft();
        if (!this.#draft.element.parentNode) this.#log.append(this.#draft.element);
        this.#draft.append(event);
        break;
      case "assistant":
        this.#addAssistant(event);
        break;
      case "approval_requested":
        this.#calls.find(({ id }) => id === event.call_id)?.entry.awaitApproval(approvalUrl(event));
        break;
      case "tool_result":
        this.#addResult(event);
        break;
      case "notice":
        this.dropDraft();
        this.#add(el("p", "notice plain", event.message));
        break;
      case "compacted":
        this.#add(folded("compacted", "Earlier messages were summarised", event.summary));
        break;
      case "turn_ended":
        this.#endTurn(event);
        break;
      case "caught_up":
        this.running = event.running;
        // The replay is built off the page, so that it is laid out once and not for every chunk.
        if (!this.loaded) this.#root.append(this.#log, this.#working, this.#queue);
        this.loaded = true;
        break;
    }
    this.#working.hidden = !this.running;
  }

  /** Forgets the streamed text. A new connection sends it again from its beginning. */
  dropDraft() {
    this.#draft?.element.remove();
    this.#draft = null;
  }

  /** @param {HTMLElement} entry */
  #add(entry) {
    this.#log.insertBefore(entry, this.#draft?.element ?? null);
  }

  /** @param {UserMessage & {seq: number}} event */
  #addUser(event) {
    this.opening ||= event.text;
    const element = userMessage(event);
    if (event.queued) {
      const badge = el("span", "badge", "Queued");
      element.classList.add("queued");
      element.append(badge);
      this.#queue.append(element);
      this.#queued.push({ seq: event.seq, element, badge });
    } else {
      // The turn that takes this message also takes any that were left waiting before it.
      this.#take(event.seq);
      this.#add(element);
    }
  }

  /**
   * Moves queued messages to the place where the model reads them.
   * @param {number} through
   */
  #take(through) {
    const firstLeft = this.#queued.findIndex(({ seq }) => seq > through);
    const taken = this.#queued.splice(0, firstLeft === -1 ? this.#queued.length : firstLeft);
    for (const { element, badge } of taken) {
      badge.remove();
      element.classList.remove("queued");
      this.#add(element);
    }
  }

  /** @param {AssistantMessage} event */
  #addAssistant(event) {
    if (event.reasoning) {
      const reasoning = folded("reasoning", "Reasoning", event.reasoning);
      reasoning.open = this.#draft?.reasoningOpen ?? false;
      this.#add(reasoning);
    }
    this.dropDraft();
    this.#turn.model = event.model;
    if (event.text.trim()) this.#add(assistantMessage(event));
    for (const call of event.tool_calls) {
      const entry = new ToolEntry(call.name, call.arguments);
      this.#calls.push({ id: call.id, entry });
      this.#add(entry.element);
    }
  }

  /** @param {ToolResult} event */
  #addResult(event) {
    const index = this.#calls.findIndex(({ id }) => id === event.call_id);
    const [call] = index === -1 ? [] : this.#calls.splice(index, 1);
    const entry = call?.entry ?? new ToolEntry(event.name);
    if (!call) this.#add(entry.element);
    entry.finish(event);
  }

  /** @param {TurnEnded & {at: string}} event */
  #endTurn(event) {
    this.running = false;
    this.dropDraft();
    for (const { entry } of this.#calls.splice(0)) entry.abandon();
    // An interruption is recorded when the daemon comes back, so its time measures nothing.
    const elapsed =
      event.reason === "interrupted" ? NaN : Date.parse(event.at) - this.#turn.startedAt;
    const took = elapsed >= 0 ? duration(elapsed) : "";
    this.#add(turnEnd(event, [moment(event.at), this.#turn.model, took]));
  }
}

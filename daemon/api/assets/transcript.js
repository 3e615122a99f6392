// Turns one session's events into its transcript. An event never revisits earlier entries, so the
// cost of a session is linear in its length.

/** @import { ApprovalRequested, AssistantMessage, Choice, SessionEvent } from "./api.js" */
/** @import { ToolResult, TurnEnded, UserMessage } from "./api.js" */
/** @import { Reply } from "./questions.js" */
import { el } from "./dom.js";
import { assistantMessage, folded, message, turnEnd, userMessage } from "./entries.js";
import { duration, moment } from "./format.js";
import { ChoiceQuestion, Confirmation } from "./questions.js";
import { approvalUrl } from "./route.js";
import { ToolEntry } from "./tool-entry.js";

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
  #reply;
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
  /** @type {Confirmation[]} The open ones, oldest first. */
  #questions = [];
  /** @type {ChoiceQuestion[]} Those that no message has followed. */
  #choices = [];

  /**
   * @param {HTMLElement} root Emptied now, and filled once the replay has finished.
   * @param {Reply} reply
   */
  constructor(root, reply) {
    this.#root = root;
    this.#reply = reply;
    root.replaceChildren();
  }

  /** The question that a yes or a no would answer. */
  get question() {
    return this.#questions[0];
  }

  /** @param {Confirmation} question The daemon has taken an answer to it. */
  answered(question) {
    for (const { entry } of this.#calls) entry.answered(question);
    this.#showWaiting();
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
        this.#addRequest(event);
        break;
      case "paused":
        this.#entry(event)?.pause(event.until);
        break;
      case "resumed":
        this.#entry(event)?.resume();
        break;
      case "label":
        this.#entry(event)?.relabel(event);
        break;
      case "tool_log":
      case "tool_reasoning":
      case "subagent":
        this.#entry(event)?.addStep(event);
        break;
      case "choice":
        this.#addChoice(event);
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
    this.#showWaiting();
  }

  /** Forgets the streamed text. A new connection sends it again from its beginning. */
  dropDraft() {
    this.#draft?.element.remove();
    this.#draft = null;
  }

  #showWaiting() {
    this.#questions = this.#questions.filter(({ element }) => element.parentNode);
    // The daemon takes a yes or a no for the oldest question, whichever button sent it.
    this.#questions.forEach((question, index) => question.enable(index === 0));
    this.#working.hidden = !this.running || this.#questions.length > 0;
  }

  /** @param {{call_id: string}} event */
  #entry({ call_id }) {
    return this.#calls.find(({ id }) => id === call_id)?.entry;
  }

  /** @param {HTMLElement} entry */
  #add(entry) {
    this.#log.insertBefore(entry, this.#draft?.element ?? null);
  }

  /** @param {UserMessage & {seq: number}} event */
  #addUser(event) {
    this.opening ||= event.text;
    this.#closeChoices();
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
    if (taken.length > 0) this.#closeChoices();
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
    this.#turn.model = event.model || this.#turn.model;
    if (event.text.trim()) this.#add(assistantMessage(event));
    for (const call of event.tool_calls) {
      const entry = new ToolEntry(call);
      this.#calls.push({ id: call.id, entry });
      this.#add(entry.element);
    }
  }

  /** @param {ApprovalRequested} event */
  #addRequest(event) {
    const entry = this.#entry(event);
    if (!entry) return;
    const call = event.about ?? entry.call;
    const question =
      typeof event.question === "string" ? new Confirmation(event.question, call, this.#reply) : undefined;
    entry.awaitApproval(approvalUrl(event), question);
    if (!question) return;
    this.#questions.push(question);
    this.#add(question.element);
  }

  /** @param {Choice} event */
  #addChoice(event) {
    const choice = new ChoiceQuestion(event, this.#reply);
    this.#entry(event)?.noteChoice();
    this.#choices.push(choice);
    this.#add(choice.element);
  }

  #closeChoices() {
    for (const choice of this.#choices.splice(0)) choice.enable(false);
  }

  /** @param {ToolResult} event */
  #addResult(event) {
    const index = this.#calls.findIndex(({ id }) => id === event.call_id);
    const [call] = index === -1 ? [] : this.#calls.splice(index, 1);
    const entry = call?.entry ?? new ToolEntry({ name: event.name });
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

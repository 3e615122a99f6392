// The chat page: connects the URL, the daemon's two streams and the parts of the page.

/** @import { ImageUpload, SessionEvent } from "./api.js" */
import { AgentView } from "./agent.js";
import * as api from "./api.js";
import { Composer } from "./composer.js";
import { el, find, isComposing, showText } from "./dom.js";
import { ending } from "./entries.js";
import { messageOf, reconnecting } from "./format.js";
import { statusOf } from "./http.js";
import { Drawer, KeyForm, ask } from "./overlays.js";
import { mountPrefix, routedSession, takeKey, urlOf } from "./route.js";
import { Scroller } from "./scroll.js";
import { SessionList, UNTITLED } from "./sessions.js";
import { SignIn } from "./sign-in.js";
import { Stream } from "./stream.js";
import { Transcript } from "./transcript.js";

/**
 * @typedef {object} OpenSession
 * @property {string} id
 * @property {Transcript} transcript
 * @property {Stream<SessionEvent>} events
 * @property {string} title The last one known, since the list may not reach this session.
 * @property {boolean} missing The daemon has no such session.
 */

const REFRESH_GAP_MS = 150;
const REFRESH_RETRY_MS = 2000;
const TITLE_CHARS = 80;
const ANNOUNCEMENT_MS = 10_000;

const page = {
  announcer: find("#announcer", HTMLElement),
  connection: find("#connection", HTMLElement),
  delete: find("#delete", HTMLButtonElement),
  placeholder: find("#placeholder", HTMLElement),
  placeholderText: find("#placeholder-text", HTMLElement),
  placeholderTitle: find("#placeholder-title", HTMLElement),
  rename: find("#rename", HTMLButtonElement),
  stop: find("#stop", HTMLButtonElement),
  title: find("#title", HTMLElement),
  transcript: find("#transcript", HTMLElement),
  viewport: find("#viewport", HTMLElement),
};

const agent = new AgentView();
const composer = new Composer(send);
const drawer = new Drawer();
const keyForm = new KeyForm(useKey);
const scroller = new Scroller(page.viewport, page.transcript, find("#latest", HTMLButtonElement));
const sessions = new SessionList(refresh);
/** On the console, the owner's sign-in takes the place of a key. */
const signIn = mountPrefix ? new SignIn() : null;
const changes = new Stream({
  open: api.openChanges,
  onEvent: refresh,
  onConnect: recover,
  onBreak: noteBreak,
});

/** @type {OpenSession | null} Null in a new chat. */
let session = null;
/** What the daemon said when it last refused a stream, if it answered at all. */
let streamProblem = "";
/** Why the agent and the session list could not be fetched. */
let refreshProblem = "";
let refreshing = false;
let stale = false;
/** Ends the pause that follows a failed refresh. */
let retryRefresh = () => {};

/** Fetches the agent and the session list. Calls made meanwhile share one more round. */
async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale && isActive()) {
    stale = false;
    // Both are awaited, or the late success of one would clear the failure of the other.
    const results = await Promise.allSettled([
      api.getAgent().then((info) => agent.show(info)),
      api.listSessions(sessions.limit).then((list) => sessions.show(list)),
    ]);
    const failure = results.find((result) => result.status === "rejected");
    refreshProblem = failure ? messageOf(failure.reason) : "";
    // A broken stream of changes asks for a refresh by itself when it is back.
    if (failure) stale ||= !changes.broken;
    if (session) session.title = sessions.titleOf(session.id) || session.title;
    render();
    await new Promise((resolve) => {
      setTimeout(resolve, failure ? REFRESH_RETRY_MS : REFRESH_GAP_MS);
      if (failure) retryRefresh = () => resolve(undefined);
    });
  }
  refreshing = false;
}

/** The daemon has answered, so whatever failed before is tried again without waiting. */
function recover() {
  if (changes.broken || existing()?.events.broken) syncStreams();
  if (refreshProblem) {
    refreshProblem = "";
    retryRefresh();
  }
  render();
}

/** A browser allows six connections to an origin, so a tab out of sight holds none. */
function isActive() {
  return !document.hidden && !keyForm.isOpen && !signIn?.isOpen;
}

function syncStreams() {
  if (isActive()) {
    changes.start();
    if (!session?.missing) session?.events.start();
  } else {
    changes.stop();
    session?.events.stop();
    session?.transcript.dropDraft();
  }
}

/** @param {unknown} error */
function noteBreak(error) {
  streamProblem = statusOf(error) === 0 ? "" : messageOf(error);
  render();
}

/**
 * @param {string} id
 * @returns {OpenSession}
 */
function follow(id) {
  const transcript = new Transcript(page.transcript, (message) => send(message, []));
  /** Whether events are news, as opposed to a replay. */
  let live = false;
  /** @type {OpenSession} */
  const opened = {
    id,
    transcript,
    title: sessions.titleOf(id) ?? "",
    missing: false,
    events: new Stream({
      open: (signal) => api.openEvents(id, transcript.lastSeq, signal),
      onConnect() {
        live = false;
        render();
      },
      onEvent(event) {
        transcript.apply(event);
        live ||= event.type === "caught_up";
        if (!live || event.type === "delta") return;
        announce(event);
        render();
      },
      onBreak(error) {
        transcript.dropDraft();
        if (statusOf(error) === 404) {
          opened.missing = true;
          opened.events.stop();
          page.transcript.replaceChildren();
        }
        noteBreak(error);
      },
    }),
  };
  return opened;
}

/**
 * Tells a screen reader of whole answers. The transcript is not a live region, as it would be read
 * out on every delta and every replay.
 * @param {SessionEvent} event
 */
function announce(event) {
  let text = "";
  if (event.type === "assistant") text = event.text;
  else if (event.type === "notice") text = event.message;
  else if (event.type === "approval_requested") text = event.question ?? "A tool call is waiting for approval.";
  else if (event.type === "choice") text = event.question;
  else if (event.type === "turn_ended") text = `${ending(event)} ${event.error ?? ""}`;
  if (!text.trim()) return;
  const line = page.announcer.appendChild(el("p", "", text));
  setTimeout(() => line.remove(), ANNOUNCEMENT_MS);
}

/** The open session, provided that it exists. */
function existing() {
  return session?.missing ? null : session;
}

function title() {
  if (!session) return "New chat";
  if (session.missing) return "Not found";
  const { loaded, opening } = session.transcript;
  return session.title || opening.slice(0, TITLE_CHARS).trim() || (loaded ? UNTITLED : "Loading…");
}

/** @returns {[heading: string, text: string] | null} What to show when there is no transcript. */
function placeholder() {
  if (session?.missing) {
    return ["No such session", "It may have been deleted. Send a message to start a new one."];
  }
  if (session?.transcript.loaded) {
    return session.transcript.lastSeq > 0 ? null : ["", "No messages yet."];
  }
  if (!session && agent.info) {
    return [agent.info.name, agent.info.description || "Send a message to start a session."];
  }
  return ["", changes.broken ? "Waiting for the daemon…" : "Loading…"];
}

function connectionProblem() {
  if (changes.broken || existing()?.events.broken) return reconnecting(streamProblem);
  return refreshProblem;
}

/** Brings everything around the transcript up to date. */
function render() {
  showText(page.title, title());
  document.title = [session && title(), agent.info?.name, "roost"].filter(Boolean).join(" · ");
  showText(page.connection, connectionProblem());
  page.rename.hidden = page.delete.hidden = !existing();

  const running = existing()?.transcript.running ?? false;
  if (!running && document.activeElement === page.stop) composer.focus();
  page.stop.hidden = !running;
  agent.inherit(session?.transcript.agent ?? null);

  const [heading, text] = placeholder() ?? ["", ""];
  page.placeholder.hidden = !text;
  showText(page.placeholderTitle, heading);
  showText(page.placeholderText, text);
}

/** Opens what the URL names. */
function route() {
  const key = takeKey();
  const id = routedSession();
  if (id !== (session?.id ?? null)) {
    session?.events.stop();
    page.transcript.replaceChildren();
    session = id === null ? null : follow(id);
    sessions.select(id);
    agent.reset();
    composer.showError("");
    scroller.toEnd();
  }
  if (key && !signIn) useKey(key);
  syncStreams();
  render();
}

/**
 * @param {string | null} id
 * @param {"pushState" | "replaceState"} [how]
 */
function go(id, how = "pushState") {
  if (id !== routedSession()) history[how](null, "", urlOf(id));
  route();
}

/** @param {string} key */
function useKey(key) {
  if (!api.setKey(key)) return false;
  keyForm.close();
  syncStreams();
  return true;
}

/**
 * @param {string} message
 * @param {ImageUpload[]} images
 */
async function send(message, images) {
  const from = session;
  const question = from?.transcript.question;
  const accepted = await api.sendMessage({
    message,
    session_id: existing()?.id,
    agent: agent.addressee,
    images: images.length > 0 ? images : undefined,
  });
  if (question && accepted.seq === null) from.transcript.answered(question);
  // A reader who has moved to another session in the meantime stays there.
  if (session !== from) return;
  go(accepted.session_id);
  scroller.toEnd();
}

async function stop() {
  const current = existing();
  if (!current?.transcript.running) return;
  try {
    await api.cancelTurn(current.id);
    composer.showError("");
  } catch (error) {
    if (current.transcript.running) composer.showError(`Not stopped. ${messageOf(error)}`);
  }
}

function rename() {
  const current = existing();
  if (!current) return;
  const input = find("#new-title", HTMLInputElement);
  input.value = title();
  ask("#rename-dialog", async () => {
    const newTitle = input.value.trim();
    await api.renameSession(current.id, newTitle);
    current.title = newTitle;
    render();
  });
  input.select();
}

function remove() {
  const current = existing();
  if (!current) return;
  showText(find("#delete-title", HTMLElement), title());
  ask("#delete-dialog", async () => {
    await api.deleteSession(current.id);
    if (session === current) go(null, "replaceState");
  });
}

api.onSuccess(recover);
api.onUnauthorized((keyWasSent) => {
  if (signIn) void signIn.ask("Sign in to chat with this agent.", { required: true }).then(syncStreams);
  else keyForm.open(keyWasSent);
  syncStreams();
});
page.stop.addEventListener("click", stop);
page.rename.addEventListener("click", rename);
page.delete.addEventListener("click", remove);
find("#new-chat", HTMLButtonElement).addEventListener("click", () => {
  drawer.close();
  go(null);
  composer.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.repeat || isComposing(event)) return;
  if (keyForm.isOpen || document.querySelector("dialog[open]")) return;
  if (drawer.isOpen) drawer.close();
  else void stop();
});
document.addEventListener("visibilitychange", syncStreams);
window.addEventListener("online", syncStreams);
window.addEventListener("hashchange", route);

route();
// On a touch screen, focus would raise the keyboard over the page.
if (matchMedia("(pointer: fine)").matches) composer.focus();

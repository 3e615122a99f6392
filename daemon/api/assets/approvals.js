// The approvals page: connects the URL, the stream of pending requests, the cards and the sign-in.

/** @import { ApprovalCard } from "./approval-card.js" */
/** @import { Approval, Decision } from "./approvals-api.js" */
/** @import { Owner } from "./owner.js" */
import { linkAgents } from "./agent-links.js";
import { nameOf, outcomeOf } from "./approval-card.js";
import { ApprovalList } from "./approval-list.js";
import * as api from "./approvals-api.js";
import { find, showText } from "./dom.js";
import { messageOf, reconnecting } from "./format.js";
import { statusOf } from "./http.js";
import { closeSession, getOwner, ownerToken } from "./owner.js";
import { linkedApproval } from "./route.js";
import { SignIn } from "./sign-in.js";
import { Stream } from "./stream.js";

const STATUS_MS = 3000;
const FAILURE_MS = 15_000;

const page = {
  connection: find("#connection", HTMLElement),
  empty: find("#approvals-empty", HTMLElement),
  keys: find("#keys", HTMLElement),
  linkProblem: find("#link-problem", HTMLElement),
  loading: find("#loading", HTMLElement),
  locked: find("#locked", HTMLElement),
  noOwner: find("#no-owner", HTMLElement),
  signIn: find("#open-sign-in", HTMLButtonElement),
  signOut: find("#sign-out", HTMLButtonElement),
  status: find("#status", HTMLElement),
};

const linkedId = linkedApproval();
const list = new ApprovalList(linkedId, decide);
const signIn = new SignIn();
/** @type {Stream<{pending: Approval[]}>} */
const events = new Stream({
  open: api.openPending,
  onConnect: loadOwner,
  onEvent: receive,
  onBreak: noteBreak,
});

/** @type {Owner | null} */
let owner = null;
/** @type {Approval[] | null} As the stream last told; null until it has. */
let pending = null;
/** @type {Map<string, Approval>} Outcomes, which overrule a list that was sent before them. */
const settled = new Map();
/** @type {Approval | undefined} The linked request as last listed, until its outcome has come. */
let linkedPending;
/** The daemon shows nothing until the owner has signed in. */
let locked = false;
/** What the daemon said when it last refused the stream, if it answered at all. */
let streamProblem = "";
let linkProblem = "";
/** Whether this tab goes on counting while it is out of sight. */
let staysOn = false;
let statusTimer = 0;

function isActive() {
  return !locked && (staysOn || !document.hidden);
}

function syncStream() {
  if (isActive()) events.start();
  else events.stop();
  render();
}

/** @param {{pending: Approval[]}} event */
function receive(event) {
  pending = event.pending;
  linkedPending = pending.find(({ id }) => id === linkedId) ?? linkedPending;
  for (const id of new Set([linkedId, list.typingIn?.id])) {
    if (!id || pending.some((each) => each.id === id)) continue;
    // An approved call has yet to be made, or to expire.
    if ((settled.get(id)?.state ?? "approved") === "approved") void loadOutcome(id);
  }
  render();
}

/** @param {unknown} error */
function noteBreak(error) {
  streamProblem = statusOf(error) === 0 ? "" : messageOf(error);
  if (statusOf(error) === 401) void loadOwner();
  render();
}

/** Learns who the daemon takes this browser for, and so whether there is anything to show. */
async function loadOwner() {
  const token = ownerToken.get();
  const answer = await getOwner().catch(() => null);
  // A failure shows as a broken stream, which asks again when it is back.
  if (!answer) return;
  if (token !== ownerToken.get()) {
    await loadOwner();
    return;
  }
  owner = answer;
  const wasLocked = locked;
  locked = !owner.local && !owner.signed_in;
  if (locked) forget();
  if (!owner.local) void linkAgents(owner.signed_in);
  if (locked && !wasLocked && owner.owner_set) void askToSignIn();
  if (locked === wasLocked) render();
  else syncStream();
}

function forget() {
  pending = null;
  linkedPending = undefined;
  settled.clear();
  linkProblem = "";
  events.broken = false;
}

/** @param {string} id A request that is not among the pending ones. */
async function loadOutcome(id) {
  let problem = "";
  try {
    const approval = await api.getApproval(id);
    if (approval.state !== "pending" && !locked) settled.set(id, approval);
  } catch (error) {
    problem =
      statusOf(error) === 404
        ? "There is no such request. The link may be incomplete, or too old."
        : `The request could not be loaded. ${messageOf(error)}`;
  }
  if (id === linkedId) linkProblem = problem;
  render();
}

/** @returns {Promise<boolean>} Whether the owner signed in. */
async function askToSignIn(purpose = "This browser stays signed in until you sign out.") {
  const signedIn = await signIn.ask(purpose);
  if (signedIn) {
    locked = false;
    syncStream();
    void loadOwner();
  }
  return signedIn;
}

async function signOut() {
  try {
    await closeSession();
    say("Signed out.");
  } catch (error) {
    say(`Signed out in this browser only. ${messageOf(error)}`, true);
  }
  if (owner) {
    owner.signed_in = false;
    locked = !owner.local;
  }
  if (locked) forget();
  events.stop();
  syncStream();
}

/**
 * Sends a decision, having the owner sign in if the daemon wants that.
 * @param {ApprovalCard} card
 * @param {Decision} decision
 * @returns {Promise<Approval | null>} Null if the owner did not sign in.
 */
async function submit({ approval, reason }, decision) {
  if (decision === "deny" || approval.confirmation || ownerToken.get()) {
    try {
      return await api.decide(approval, decision, reason);
    } catch (error) {
      if (statusOf(error) !== 401) throw error;
      void loadOwner();
    }
  }
  const verb = { approve: "approve", always: "always allow", deny: "deny" }[decision];
  const signedIn = await askToSignIn(`Signing in will ${verb} ${nameOf(approval)}.`);
  return signedIn ? api.decide(approval, decision, reason) : null;
}

/**
 * @param {ApprovalCard} card
 * @param {Decision} decision
 */
async function decide(card, decision) {
  const { approval } = card;
  card.setBusy(true);
  list.guard(() => card.showProblem(""));
  try {
    const decided = await submit(card, decision);
    if (decided) {
      settled.set(decided.id, decided);
      say(`${nameOf(decided)} — ${outcomeOf(decided)}`);
      if (events.broken) syncStream();
    }
  } catch (error) {
    const gone = statusOf(error) === 409;
    const problem = `Your decision was not recorded. ${messageOf(error)}`;
    if (gone || !card.element.isConnected) say(`${nameOf(approval)} — ${problem}`, true);
    else list.guard(() => card.showProblem(statusOf(error) === 0 ? messageOf(error) : problem));
    if (gone) await loadOutcome(approval.id);
  }
  render();
  card.setBusy(false);
}

/**
 * Tells what came of an action, since its card may be gone.
 * @param {string} text
 * @param {boolean} [failed] Such a message stays for longer.
 */
function say(text, failed = false) {
  clearTimeout(statusTimer);
  page.status.classList.toggle("failed", failed);
  showText(page.status, text);
  statusTimer = setTimeout(() => showText(page.status, ""), failed ? FAILURE_MS : STATUS_MS);
}

/**
 * The requests that get a card, in order.
 * @param {Approval[]} waiting
 */
function shown(waiting) {
  if (locked) return [];
  const all = [...waiting];
  // A card stays while its reason is typed, or the rest of the typing would decide other cards.
  const typingIn = list.typingIn;
  if (typingIn && !all.some(({ id }) => id === typingIn.id)) {
    all.splice(list.indexOf(typingIn.id), 0, settled.get(typingIn.id) ?? typingIn);
  }
  if (linkedId === null) return all;
  const linked = settled.get(linkedId) ?? linkedPending;
  return [...(linked ? [linked] : []), ...all.filter(({ id }) => id !== linkedId)];
}

function render() {
  const waiting = pending?.filter(({ id }) => !settled.has(id)) ?? [];
  const count = isActive() && waiting.length > 0 ? `(${waiting.length}) ` : "";
  document.title = `${count}Approvals · roost`;
  list.guard(() => {
    showText(page.connection, events.broken ? reconnecting(streamProblem) : "");
    showText(page.linkProblem, linkProblem);
    page.noOwner.hidden = owner?.owner_set ?? true;
    page.signOut.hidden = !owner?.signed_in;
    page.signIn.hidden = !owner?.owner_set || owner.signed_in;
    page.locked.hidden = !locked;
    page.loading.hidden = locked || pending !== null;
    page.loading.textContent = events.broken ? "Waiting for the daemon…" : "Loading…";
    page.empty.hidden = pending === null || waiting.length > 0;
    page.keys.hidden = waiting.length === 0;
    list.show(shown(waiting));
  });
}

page.signIn.addEventListener("click", () => askToSignIn());
page.signOut.addEventListener("click", signOut);
// Leaving a reason lets its card go. The focus has not moved on until after the event.
document.addEventListener("focusout", (event) => {
  if (event.target instanceof HTMLInputElement) setTimeout(render);
});
document.addEventListener("visibilitychange", () => {
  syncStream();
  if (!document.hidden) void loadOwner();
});
window.addEventListener("online", syncStream);
window.addEventListener("storage", loadOwner);

// A browser allows six connections to an origin, and every approval link opens a tab. So of the
// tabs out of sight, only the oldest list and the oldest link hold one.
if ("locks" in navigator) {
  void navigator.locks.request(linkedId === null ? "roost.approvals" : "roost.approve", () => {
    staysOn = true;
    syncStream();
    return new Promise(() => {});
  });
} else {
  staysOn = linkedId === null;
}
void loadOwner();
syncStream();

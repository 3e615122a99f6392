// The whole page: it reads the `drafts` store and invokes two tools. There is no build step.

/** @import { Draft } from "../lib/issues.js" */

const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const list = /** @type {HTMLElement} */ (document.querySelector("main"));
const status = /** @type {HTMLElement} */ (document.querySelector("[role=status]"));

/** @type {(path: string, body?: object) => Promise<any>} */
async function api(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message ?? answer.error);
  return answer;
}

/** @type {(tool: string, input: object) => Promise<string>} */
async function invoke(tool, input) {
  const { sessionId, outcome, result } = await api(`/api/tools/${tool}/run`, { input });
  if (outcome.kind !== "review-pending") return result?.message ?? outcome.reason ?? outcome.kind;
  // The tool is in `waitForApproval`, which a yes or a no in its session answers.
  const message = confirm(outcome.reason) ? "yes" : "no";
  return (await api("/chat/sync", { session_id: sessionId, message })).response;
}

/** @type {(tool: string, input: object) => Promise<void>} */
async function run(tool, input) {
  status.textContent = "Working…";
  form.inert = list.inert = true;
  status.textContent = await invoke(tool, input).catch(String);
  form.inert = list.inert = false;
  await show();
}

/** @type {(tag: string, textContent: string, onclick?: () => void) => HTMLElement} */
const element = (tag, textContent, onclick) => Object.assign(document.createElement(tag), { textContent, onclick });

/** @param {{ payload: Draft }} row */
function card({ payload: { number, title, label, reply } }) {
  const article = document.createElement("article");
  article.append(
    element("h2", `#${number} ${title}`),
    element("code", label),
    element("p", reply),
    element("button", "Post", () => run("post_draft", { number })),
    element("button", "Dismiss", () => run("post_draft", { number, dismiss: true })),
  );
  return article;
}

async function show() {
  const query = new URLSearchParams({ filter: JSON.stringify({ status: "waiting" }), limit: "100" });
  try {
    const { documents } = await api(`/api/stores/drafts?${query}`);
    list.replaceChildren(...(documents.length > 0 ? documents.map(card) : ["No drafts are waiting."]));
  } catch (error) {
    list.replaceChildren(String(error));
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  run("draft_reply", { number: new FormData(form).get("number") });
});
show();

// The agent's HTTP API: its types, its routes, and the key and scope that go with each request.

import { send, statusOf } from "./http.js";
import { ownerToken } from "./owner.js";
import { mountPrefix } from "./route.js";
import { stored } from "./storage.js";

/**
 * @typedef {object} AgentInfo
 * @property {string} name
 * @property {string | null} description
 * @property {string} mount
 * @property {{id: string, name: string, description: string | null}[]} agents The default first.
 * @property {string | null} model
 * @property {string | null} model_problem
 * @property {{file: string, line: number | null, message: string}[]} problems
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string | null} title
 * @property {"idle" | "running" | "interrupted" | "failed"} status
 * @property {number} message_count
 * @property {string} updated_at
 */

/**
 * @typedef {{mimeType: string, data: string}} ImageUpload `data` is base64.
 * @typedef {{id: string, name: string, arguments: unknown, running_label?: string | null,
 *   completed_label?: string | null, internal: boolean}} ToolCall
 * @typedef {"completed" | "cancelled" | "interrupted" | "failed" | "max_rounds" | "output_limit"
 *   | "budget_exceeded"} EndReason
 *
 * @typedef {{type: "user", text: string, images: {media_type: string, bytes: number}[],
 *   queued: boolean}} UserMessage
 * @typedef {{type: "assistant", text: string, html: string, reasoning: string,
 *   tool_calls: ToolCall[], partial: boolean, model: string}} AssistantMessage
 * @typedef {{type: "tool_result", call_id: string, name: string, ok: boolean, output: unknown,
 *   duration_ms: number}} ToolResult
 * @typedef {{type: "approval_requested", call_id: string, approval_id: string,
 *   url: string, question?: string | null, about?: ToolCall | null}} ApprovalRequested
 * @typedef {{type: "label", call_id: string, running?: string | null,
 *   completed?: string | null}} Label
 * @typedef {{type: "choice", call_id: string, question: string,
 *   options: {label: string, value: string}[], multi: boolean}} Choice
 * @typedef {{call_id: string} & ({type: "tool_log", tool: string, message: string}
 *   | {type: "tool_reasoning", text: string}
 *   | {type: "subagent", agent: string, step: string, tool?: string | null, text: string})} ToolStep
 * @typedef {{type: "turn_ended", reason: EndReason, error: string | null}} TurnEnded
 *
 * @typedef {{seq: number, at: string} & (UserMessage | AssistantMessage | ToolResult | TurnEnded
 *   | ApprovalRequested | Label | Choice | ToolStep
 *   | {type: "paused", call_id: string, until?: string | null}
 *   | {type: "resumed", call_id: string}
 *   | {type: "turn_started", agent: string, through: number}
 *   | {type: "joined", through: number}
 *   | {type: "notice", message: string}
 *   | {type: "compacted", summary: string})} DurableEvent
 * @typedef {{type: "delta", text: string, reasoning: string}
 *   | {type: "caught_up", running: boolean}} TransientEvent
 * @typedef {DurableEvent | TransientEvent} SessionEvent
 */

/** @typedef {Record<string, string | number | boolean>} Query */

const scopeId = new URLSearchParams(location.search).get("scope_id");
const scope = scopeId === null ? {} : { scope_id: scopeId };
const key = mountPrefix ? ownerToken : stored("localStorage", "roost.key");

/** @type {(keyWasSent: boolean) => void} */
let unauthorized = () => {};
let succeeded = () => {};

/**
 * Keeps `value` as the key for every later request.
 * @param {string} value
 * @returns {boolean} False for text that no header can carry, which is not kept.
 */
export function setKey(value) {
  const usable = /^[\x21-\x7e]+$/.test(value);
  if (usable) key.set(value);
  return usable;
}

/** @param {typeof unauthorized} handler Called for each 401. */
export function onUnauthorized(handler) {
  unauthorized = handler;
}

/** @param {typeof succeeded} handler Called for each successful request, other than a stream's. */
export function onSuccess(handler) {
  succeeded = handler;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {{query?: Query, body?: object, signal?: AbortSignal}} [options]
 * @returns {Promise<Response>} A successful response; anything else throws an ApiError.
 */
async function request(method, path, { query, body, signal } = {}) {
  const url = new URL(mountPrefix + path, location.origin);
  for (const [name, value] of Object.entries({ ...query, ...scope })) {
    url.searchParams.set(name, String(value));
  }
  const token = key.get();
  try {
    const response = await send(method, url, { token, body: body && { ...body, ...scope }, signal });
    if (!signal) succeeded();
    return response;
  } catch (error) {
    if (statusOf(error) === 401 && token === key.get()) unauthorized(token !== "");
    throw error;
  }
}

/** @param {string} id */
function sessionPath(id) {
  return `/sessions/history/${encodeURIComponent(id)}`;
}

/** @returns {Promise<AgentInfo>} */
export async function getAgent() {
  return (await request("GET", "/api/agent")).json();
}

/**
 * @param {number} limit
 * @returns {Promise<Session[]>} Newest first.
 */
export async function listSessions(limit) {
  return (await request("GET", "/sessions/history", { query: { limit } })).json();
}

/**
 * @param {{message: string, session_id?: string, agent?: string, images?: ImageUpload[]}} body
 * @returns {Promise<{session_id: string, seq: number | null}>} `seq` is null for a yes or a no that
 *   answered a question, which does not become an event.
 */
export async function sendMessage(body) {
  return (await request("POST", "/sessions/messages", { body })).json();
}

/** @param {string} id */
export async function cancelTurn(id) {
  await request("POST", `${sessionPath(id)}/cancel`, { body: {} });
}

/**
 * @param {string} id
 * @param {string} title
 */
export async function renameSession(id, title) {
  await request("PATCH", sessionPath(id), { body: { title } });
}

/** @param {string} id */
export async function deleteSession(id) {
  await request("DELETE", sessionPath(id));
}

/**
 * Opens the stream that tells when the agent or its session list has changed.
 * @param {AbortSignal} signal
 */
export function openChanges(signal) {
  return request("GET", "/api/changes", { signal });
}

/**
 * Opens the stream of a session's events, starting after the one numbered `after`.
 * @param {string} id
 * @param {number} after
 * @param {AbortSignal} signal
 */
export function openEvents(id, after, signal) {
  return request("GET", `${sessionPath(id)}/events`, { query: { after, html: true }, signal });
}

// The console's routes for approvals, and their types.

import { request } from "./owner.js";

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} integration
 * @property {string} tool
 * @property {string} args_json The exact arguments.
 * @property {string | null} info What the caller says it wants.
 * @property {string} caller
 * @property {string} description The tool's, or a confirmation's question.
 * @property {boolean} confirmation An agent asks this for itself, so it needs no owner and has no
 *   `integration`.
 * @property {"pending" | "approved" | "denied" | "expired" | "consumed"} state
 * @property {boolean} always
 * @property {boolean} can_always
 * @property {string | null} reason
 * @property {string} requested_at
 * @property {string} expires_at
 */

/** @typedef {"approve" | "always" | "deny"} Decision */

/** @param {string} id */
function approvalPath(id) {
  return `/api/approvals/${encodeURIComponent(id)}`;
}

/**
 * Opens the stream of `{pending: Approval[]}`, oldest first.
 * @param {AbortSignal} signal
 */
export function openPending(signal) {
  return request("GET", "/api/approvals/events", { signal });
}

/**
 * @param {string} id
 * @returns {Promise<Approval>}
 */
export async function getApproval(id) {
  return (await request("GET", approvalPath(id))).json();
}

/**
 * @param {Approval} approval
 * @param {Decision} decision
 * @param {string} reason Goes with a denial, unless it is empty.
 * @returns {Promise<Approval>}
 */
export async function decide({ id, confirmation }, decision, reason) {
  const [yes, terms] = confirmation ? ["confirm", {}] : ["approve", { always: decision === "always" }];
  const [verb, body] = decision === "deny" ? ["deny", { reason: reason || undefined }] : [yes, terms];
  return (await request("POST", `${approvalPath(id)}/${verb}`, { body })).json();
}

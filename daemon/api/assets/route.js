// What the URL says. Its path may name a mount or an approval. In its fragment, `s` names the open
// session, and `key` hands over a key once.

/** `/agents/<mount>` when the console serves the chat page, and "" on the agent's own origin. */
export const mountPrefix = /^\/agents\/[^/]+/.exec(location.pathname)?.[0] ?? "";

/** The request that `/approve/<id>` names, or null on any other page. */
export function linkedApproval() {
  const id = /^\/approve\/([^/]+)/.exec(location.pathname)?.[1];
  try {
    return id ? decodeURIComponent(id) : null;
  } catch {
    return id ?? null;
  }
}

/**
 * Where a request can be decided, or null if the daemon's `url` is not a web address.
 * @param {{approval_id: string, url: string}} request
 */
export function approvalUrl({ approval_id, url }) {
  if (mountPrefix) return `/approve/${encodeURIComponent(approval_id)}`;
  return /^https?:\/\//i.test(url) ? url : null;
}

function fragment() {
  // A "+" in a key is a plus sign, not a form-encoded space.
  return new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
}

/** The session that the URL names, or null for a new chat. */
export function routedSession() {
  return fragment().get("s") || null;
}

/** @param {string | null} id A session, or null for a new chat. */
export function urlOf(id) {
  const page = location.pathname + location.search;
  return id === null ? page : `${page}#s=${encodeURIComponent(id)}`;
}

/** Returns the key in the URL, if any, and removes it from the address bar and the history. */
export function takeKey() {
  const key = fragment().get("key");
  if (key !== null) history.replaceState(null, "", urlOf(routedSession()));
  return key;
}

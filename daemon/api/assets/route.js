// The URL's fragment: `s` names the open session, and `key` hands over a key once.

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

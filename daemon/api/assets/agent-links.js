// Away from the daemon's machine there is no overview, so the header links to each agent's chat.

import { el, find } from "./dom.js";
import { request } from "./owner.js";

/** @param {boolean} signedIn */
export async function linkAgents(signedIn) {
  const answer = signedIn ? await request("GET", "/api/agents").catch(() => null) : null;
  /** @type {string[]} */
  const names = answer ? await answer.json() : [];
  const links = names.map((name) => {
    const link = el("a", "", name);
    link.href = `/agents/${encodeURIComponent(name)}/`;
    return link;
  });
  find("header nav", HTMLElement).replaceChildren(find("nav [aria-current]", HTMLElement), ...links);
}

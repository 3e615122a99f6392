// The owner's session with the console: its token, and the requests that carry it.

import { send, statusOf } from "./http.js";
import { stored } from "./storage.js";

/**
 * @typedef {object} Owner
 * @property {boolean} owner_set
 * @property {boolean} totp Signing in takes a code as well.
 * @property {boolean} signed_in
 * @property {boolean} local This browser may list and deny without signing in.
 */

export const ownerToken = stored("localStorage", "roost.owner");

/**
 * A request to the console. A token that it refuses is forgotten.
 * @param {string} method
 * @param {string} path
 * @param {{body?: object, signal?: AbortSignal}} [options]
 */
export async function request(method, path, options) {
  const token = ownerToken.get();
  try {
    return await send(method, path, { ...options, token });
  } catch (error) {
    if (statusOf(error) === 401 && token === ownerToken.get()) ownerToken.set("");
    throw error;
  }
}

/** @returns {Promise<Owner>} */
export async function getOwner() {
  return (await request("GET", "/api/owner")).json();
}

/** @param {{passphrase: string, code?: string}} body */
export async function openSession(body) {
  const { token } = await (await request("POST", "/api/owner/session", { body })).json();
  ownerToken.set(token);
}

/** Forgets the token, even if the daemon cannot be told. */
export async function closeSession() {
  try {
    await request("DELETE", "/api/owner/session");
  } catch (error) {
    if (statusOf(error) !== 401) throw error;
  } finally {
    ownerToken.set("");
  }
}

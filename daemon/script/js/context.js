// The `ctx` of tools and hooks.

import { log } from "./globals.js";
import { host } from "./host.js";

/**
 * @typedef {object} ToolContext
 * @property {string} sessionId
 * @property {string} scopeId
 * @property {string} agentId
 * @property {Record<string, string>} env
 * @property {boolean} isDurable
 * @property {number[]} draws
 */

/**
 * @param {ToolContext} context
 * @param {unknown} input
 * @param {() => unknown} signal
 */
export function toolContext({ sessionId, scopeId, agentId, env, isDurable, draws }, input, signal) {
  const { ask, note } = host;
  /** @param {() => number} fresh */
  const draw = (fresh) => () => {
    if (draws.length > 0) return draws.shift();
    const value = fresh();
    if (isDurable) note({ note: "draw", value });
    return value;
  };
  return {
    input,
    sessionId,
    scopeId,
    agentId,
    get signal() {
      return signal();
    },
    log,
    now: draw(Date.now),
    random: draw(Math.random),
    env: (/** @type {string} */ name) => (Object.hasOwn(env, name) ? env[name] : undefined),
    emit: (/** @type {object} */ event) => note({ note: "emit", event: { ...event } }),
    emitReasoning: (/** @type {unknown} */ text) => note({ note: "reasoning", text: String(text) }),
    /** @param {{ running?: unknown, completed?: unknown }} label */
    setLabel: ({ running, completed }) =>
      note({ note: "label", running: running?.toString(), completed: completed?.toString() }),
    /** @type {(name: string, params?: unknown) => Promise<unknown>} */
    callTool: (name, params) => ask({ op: "callTool", name, input: params ?? {} }),
    /** @type {(id: string, task: string, given?: unknown) => Promise<string>} */
    callSubagent: (id, task, given) => ask({ op: "callSubagent", id, task, input: given }),
    /** @type {(connection: string, path: string, options?: Record<string, unknown>) => Promise<unknown>} */
    request: (connection, path, { method = "GET", params = {}, headers = {}, body, data = body } = {}) =>
      ask({ op: "request", connection, path, method, params, headers, data }),
    /** @type {(command: string, options?: { cwd?: string, timeout?: number }) => Promise<unknown>} */
    exec: (command, { cwd, timeout } = {}) => ask({ op: "exec", command, cwd, timeout }),
    /** @type {(store: string, payload: unknown) => Promise<unknown>} */
    store: (store, payload) => ask({ op: "storePut", store, payload }),
    fs: {
      readRepoFile: (/** @type {string} */ path) => ask({ op: "readFile", path }),
      /** @type {(path: string, text: string) => Promise<void>} */
      writeRepoFile: (path, text) => ask({ op: "writeFile", path, text }),
      listRepoFiles: (path = ".") => ask({ op: "listFiles", path }),
    },
    /** @param {Date | number | string} date */
    async sleepUntil(date) {
      const time = new Date(date).getTime();
      if (Number.isNaN(time)) throw new RangeError(`sleepUntil needs a date, not ${date}`);
      await ask({ op: "sleepUntil", time });
    },
    /** @param {unknown} prompt */
    waitForApproval: (prompt) =>
      ask({ op: "waitForApproval", prompt: typeof prompt === "string" ? prompt : JSON.stringify(prompt) }),
  };
}

/** @param {{ source: string, hasStore: boolean }} task */
export function hookContext({ source, hasStore }) {
  const store = {
    /** @type {(name: string, key: unknown) => Promise<unknown>} */
    get: (name, key) => host.ask({ op: "storeGet", store: name, key: String(key) }),
    /** @type {(name: string, filter?: object) => Promise<unknown>} */
    query: (name, filter) => host.ask({ op: "storeQuery", store: name, filter: filter ?? {} }),
  };
  return { log, caller: { source }, store: hasStore ? store : undefined };
}

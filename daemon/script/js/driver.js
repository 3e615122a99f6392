// The functions that the daemon calls. `src/task.rs` says what each task is.

import { hookContext, toolContext } from "./context.js";
import { begin, log, shown } from "./globals.js";
import { host, send, waiting } from "./host.js";

/** @type {{ signal: unknown, abort: (reason: unknown) => void } | undefined} */
let controller;
/** @type {Map<string, any>} */
const modules = new Map();
/** @type {Map<string, { run: (...values: unknown[]) => unknown }>} */
const hooks = new Map();

/** @param {string} path */
async function exportsOf(path) {
  if (!modules.has(path)) modules.set(path, await import(`agent:${path}`));
  return modules.get(path);
}

/** @param {{ module: string, config: unknown }} task */
async function hookOf({ module, config }) {
  let hook = hooks.get(module);
  if (!hook) {
    const { createHook } = await exportsOf(module);
    if (typeof createHook !== "function") throw new Error("it must have `export function createHook(config)`");
    hook = await createHook(config);
    if (typeof hook?.run !== "function") throw new Error("createHook must return `{ run(point, payload, ctx) }`");
    hooks.set(module, hook);
  }
  return hook;
}

/** @param {string} module */
async function agentOf(module) {
  const agent = (await exportsOf(module)).default;
  if (typeof agent !== "object" || !agent) throw new Error("it must have `export default { … }`");
  return agent;
}

/** @type {Record<string, (task: any) => Promise<unknown>>} */
const TASKS = {
  async describeTool({ module }) {
    const { default: tool, ...named } = await exportsOf(module);
    if (typeof tool === "function") return { description: named.description, parameters: named.parameters };
    if (typeof (tool?.handle ?? tool?.handler) === "function") return tool;
    throw new Error("its default export must be a function, or an object with `handle(ctx)`");
  },

  async describeAgent({ module }) {
    const marked = JSON.stringify(await agentOf(module), (key, value) => (key === "conditional" ? true : value));
    return JSON.parse(marked);
  },

  async checkHook(task) {
    await hookOf(task);
  },

  async tool({ module, input, context }) {
    const tool = (await exportsOf(module)).default;
    const ctx = toolContext(context, input, () => (controller ??= new (host.load("events.js").AbortController)())?.signal);
    if (typeof tool === "function") return tool(input, ctx);
    return tool.handle ? tool.handle(ctx) : tool.handler(input, ctx);
  },

  hook: async (task) => (await hookOf(task)).run(task.point, task.payload, hookContext(task)),

  async withheld({ module, caller }) {
    /** @param {any} entry */
    const holds = (entry) => {
      try {
        // A promise is truthy, and must not count as a yes.
        const answer = entry?.conditional === undefined || entry.conditional(caller);
        return Boolean(answer) && !(answer instanceof Promise);
      } catch (error) {
        log("a condition failed, so its grant is withheld:", error);
        return false;
      }
    };
    return Object.entries(await agentOf(module)).flatMap(([list, entries]) =>
      Object.entries(typeof entries === "object" ? (entries ?? {}) : {})
        .filter(([, entry]) => !holds(entry))
        .map(([key, entry]) => [list, Array.isArray(entries) ? entry.name : key]),
    );
  },

  async match({ patterns, text }) {
    for (const [index, { pattern, flags }] of patterns.entries()) {
      const found = new RegExp(pattern, flags).exec(text);
      if (found) return [index, { ...found.groups }];
    }
    return null;
  },
};

/** @param {any} error @returns {void} */
function fail(error) {
  // With no memory left to make an error in, the engine throws null.
  if (error === null && host.takeShortage()) return fail({ name: "InternalError", message: "out of memory" });
  const { name, message, stack } = error ?? { message: "it gave no reason" };
  send(0, { thrown: { name: String(name), message: String(message ?? shown(error)), stack: String(stack) } });
}

/** @type {(id: number, json: string) => void} */
export const start = (_, json) => {
  const [task, pinned] = JSON.parse(json);
  if (pinned) host.load("pin.js").pin(pinned);
  waiting.clear();
  host.takeShortage();
  controller = undefined;
  begin({ ...task.context?.env }, fail);
  TASKS[task.task]?.(task)
    .then((result) => send(0, { done: typeof result === "function" ? null : (result ?? null) }))
    .catch(fail);
};

/** @param {"resolve" | "reject"} how */
function settler(how) {
  return (/** @type {number} */ id, /** @type {string} */ json) => {
    waiting.get(id)?.[how](JSON.parse(json));
    waiting.delete(id);
  };
}

export const resolve = settler("resolve");
export const reject = settler("reject");

/** @type {(id: number, json: string) => void} */
export const abort = (_, json) => controller?.abort(Object.assign(new Error(JSON.parse(json)), { name: "AbortError" }));

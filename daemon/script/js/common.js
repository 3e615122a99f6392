// CommonJS modules and JSON files, and importing them.

import { host } from "./host.js";

/** @type {Map<string, { exports: any }>} */
const loaded = new Map();

/** @param {string} path */
export function load(path) {
  let module = loaded.get(path);
  if (!module) {
    loaded.set(path, (module = { exports: {} }));
    try {
      host.factory(path).call(module.exports, module, module.exports, (name) => load(host.resolve(path, name)));
    } catch (error) {
      loaded.delete(path);
      throw error;
    }
  }
  return module.exports;
}

/**
 * The source of an ES module that stands for one. Only running it tells what it exports.
 * @param {string} path
 */
export function facade(path) {
  const exports = load(path);
  const names = Array.isArray(exports) ? [] : Object.keys(Object(exports)).filter((name) => name !== "default");
  const quoted = names.map((name) => JSON.stringify(name));
  return [
    `const all = __load(${JSON.stringify(path)});`,
    `export default all?.__esModule && "default" in all ? all.default : all;`,
    ...quoted.map((name, index) => `const _${index} = all[${name}]; export { _${index} as ${name} };`),
  ].join("\n");
}

/** @type {import("@amodalai/types").CreateHook<"preOutput", { patterns: string[] }>} */
export function createHook({ patterns }) {
  const tokens = new RegExp(patterns.join("|"), "g");
  return { run: (_point, { text }) => ({ action: "modify", text: text.replace(tokens, "[token]") }) };
}

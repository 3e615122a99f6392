// The tools write under the agent's `rw` grant, which opens the stores to the model too. Only its calls come here.

const READS = /^store__\w+__(get|query|list)$/;

/** @type {import("@amodalai/types").CreateHook<"preToolUse">} */
export const createHook = () => ({
  run: (_point, { toolName }) =>
    toolName.startsWith("store_") && !READS.test(toolName)
      ? { action: "block", reason: "Change the list with add_todo, finish_todo or clear_todos." }
      : { action: "allow" },
});

import type { AgentDefinition } from "@amodalai/types";

export default {
  name: "Triage",
  tools: ["new_issues", "draft_reply"],
  stores: { drafts: "rw" },
  // Anyone can write an issue, so a model that reads them unwatched gets no way to change the repository.
  connections: [{ name: "github", conditional: (caller) => caller.humanPresent }],
} satisfies AgentDefinition;

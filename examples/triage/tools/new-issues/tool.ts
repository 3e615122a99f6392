import type { StoreRead, ToolDefinition } from "@amodalai/types";
import type { Draft, Issue } from "../../lib/issues.js";

export default {
  id: "new_issues",
  base: { description: "Lists those of the latest 100 open issues that have no label, comment or draft." },
  exposure: { kind: "open" },
  uses: { tools: ["store__drafts__get"] },

  async handle(ctx) {
    const issues = [];
    for (const issue of await ctx.request<Issue[]>("github", "/issues", { params: { state: "open", per_page: 100 } })) {
      if (issue.pull_request || issue.labels.length > 0 || issue.comments > 0) continue;
      const draft = await ctx.callTool<StoreRead<Draft>>("store__drafts__get", { key: issue.number });
      if ("error" in draft) issues.push({ number: issue.number, title: issue.title });
    }
    return { issues };
  },
} satisfies ToolDefinition;

import type { StoreRead, ToolContext } from "@amodalai/types";
import { type Draft, issueNumber } from "../../lib/issues.js";

export default async (params: { number: unknown; dismiss?: boolean }, ctx: ToolContext) => {
  const number = issueNumber(params.number);
  const draft = await ctx.callTool<StoreRead<Draft>>("store__drafts__get", { key: number });
  if ("error" in draft || draft.status !== "waiting") throw new Error(`no draft is waiting for #${number}`);
  if (params.dismiss) {
    await ctx.store("drafts", { ...draft, status: "dismissed" });
    return { message: `Dismissed the draft for #${number}.` };
  }

  // What is posted is what was shown, even if the row changes during the wait.
  const { approved } = await ctx.waitForApproval(`Label #${number} as ${draft.label}, and post this?\n\n${draft.reply}`);
  if (!approved) return { message: "Nothing was posted." };
  await ctx.request("github", `/issues/${number}/labels`, { method: "POST", data: { labels: [draft.label] } });
  await ctx.request("github", `/issues/${number}/comments`, { method: "POST", data: { body: draft.reply } });
  await ctx.store("drafts", { ...draft, status: "posted" });
  return { message: `Posted to #${number}.` };
};

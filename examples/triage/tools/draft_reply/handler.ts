import type { ToolContext } from "@amodalai/types";
import { type Draft, type Issue, issueNumber } from "../../lib/issues.js";

export default async (params: { number: unknown }, ctx: ToolContext) => {
  const number = issueNumber(params.number);
  const [{ title, body }, known] = await Promise.all([
    ctx.request<Issue>("github", `/issues/${number}`),
    ctx.request<{ name: string }[]>("github", "/labels?per_page=100"),
  ]);
  const labels = known.map(({ name }) => name);
  const answer = await ctx.callSubagent("drafter", "Triage this issue.", { title, body: body?.slice(0, 8000), labels });

  // Models like to put a code fence around JSON.
  const { label, reply } = JSON.parse(answer.match(/\{.*\}/s)?.[0] ?? "{}");
  if (!labels.includes(label) || typeof reply !== "string") throw new Error(`the draft is unusable: ${answer}`);
  await ctx.store("drafts", { number, title, label, reply, status: "waiting" } satisfies Draft);
  return { message: `Drafted for #${number}, as ${label}:\n\n${reply}` };
};

import type { ToolContext } from "@amodalai/types";
import { dayOf, parseDay } from "../../lib/dates.js";
import { describe, find } from "../../lib/todos.js";

const NEVER = "9999-12-31";

export default async ({ by }: { by?: string }, ctx: ToolContext) => {
  const now = ctx.now();
  const last = by ? parseDay(by, now) : NEVER;
  const lines = (await find(ctx, { status: "open" }))
    .filter(({ due }) => (due ?? NEVER) <= last)
    .sort((a, b) => (a.due ?? NEVER).localeCompare(b.due ?? NEVER) || a.id - b.id)
    .map((todo) => `- ${describe(todo, now)}`);
  return { message: lines.join("\n") || (by ? "Nothing is due." : "Nothing to do."), today: dayOf(now) };
};

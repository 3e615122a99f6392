import type { ToolContext } from "@amodalai/types";
import { parseDay } from "../../lib/dates.js";
import { add, describe } from "../../lib/todos.js";

export default async ({ text, due }: { text?: string; due?: string }, ctx: ToolContext) => {
  const now = ctx.now();
  const todo = await add(ctx, text, due ? parseDay(due, now) : null);
  return { message: `Added ${describe(todo, now)}.` };
};

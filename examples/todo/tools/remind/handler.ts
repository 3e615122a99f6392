import type { StoreRead, ToolContext } from "@amodalai/types";
import { dayOf } from "../../lib/dates.js";
import { add, type Todo } from "../../lib/todos.js";

const UNITS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000 };

export default async ({ amount, unit, text }: { amount: number | string; unit: string; text: string }, ctx: ToolContext) => {
  const wait = Number(amount) * UNITS[unit.charAt(0).toLowerCase()];
  if (!(wait > 0 && wait <= 24 * UNITS.h)) throw new Error("a reminder may be up to 24 hours away; for later, add a to-do");
  const time = ctx.now() + wait;
  const { id } = await add(ctx, text, dayOf(time));

  ctx.log(`This chat waits for the reminder, so go on in another. If you cancel, #${id} stays on the list.`);
  // The sleep outlives a restart. The script is then replayed, and the writes above are not made twice.
  await ctx.sleepUntil(time);

  const todo = await ctx.callTool<StoreRead<Todo>>("store__todos__get", { key: id });
  if ("error" in todo || todo.status === "done") return { message: `No need to remind you: #${id} is off the list.` };
  return { message: `Reminder: ${todo.text}. Type "done ${id}" when it is done.` };
};

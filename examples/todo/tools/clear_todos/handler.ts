import type { ToolContext } from "@amodalai/types";
import { count, find, remove } from "../../lib/todos.js";

export default async (_: unknown, ctx: ToolContext) => {
  const todos = await find(ctx, {});
  if (todos.length === 0) return { message: "There is nothing to delete." };
  const open = todos.filter(({ status }) => status === "open");
  const { approved } = await ctx.waitForApproval(`Delete ${count(todos)} (${open.length} still open)?`);
  return { message: approved ? await remove(ctx, todos) : "Nothing was deleted." };
};

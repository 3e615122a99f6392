import type { StoreRead, ToolContext } from "@amodalai/types";
import type { Todo } from "../../lib/todos.js";

// A trigger's arguments are strings.
export default async ({ id }: { id: number | string }, ctx: ToolContext) => {
  const todo = await ctx.callTool<StoreRead<Todo>>("store__todos__get", { key: String(Number(id)) });
  if ("error" in todo) return { message: `There is no #${id}. Type "list" to see the numbers.` };
  await ctx.store("todos", { ...todo, status: "done", done_at: new Date(ctx.now()).toISOString() });
  return { message: `Done: ${todo.text}.` };
};

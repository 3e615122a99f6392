import type { StorePage, ToolContext } from "@amodalai/types";
import { describeDue } from "./dates.js";

export interface Todo {
  id: number;
  text: string;
  status: "open" | "done";
  due: string | null;
  done_at: string | null;
}

type Context = ToolContext<unknown>;

export async function add(ctx: Context, text: string | undefined, due: string | null): Promise<Todo> {
  if (!text?.trim()) throw new Error("say what there is to do");
  // Each write of a row gets the next version, so two sessions never take the same number.
  const { version: id } = await ctx.store("counters", { name: "todos" });
  const todo: Todo = { id, text: text.trim(), status: "open", due, done_at: null };
  await ctx.store("todos", todo);
  return todo;
}

export async function find(ctx: Context, where: Partial<Todo>): Promise<Todo[]> {
  const { documents } = await ctx.callTool<StorePage<Todo>>("store__todos__query", { where, limit: 10_000 });
  return documents.map(({ payload }) => payload);
}

export async function remove(ctx: Context, todos: Todo[]): Promise<string> {
  for (const { id } of todos) await ctx.callTool("store__todos__remove", { key: id });
  return `Deleted ${count(todos)}.`;
}

export const count = ({ length }: Todo[]) => `${length} to-do${length === 1 ? "" : "s"}`;

export const describe = ({ id, text, due }: Todo, now: number) =>
  `#${id} ${text}${due ? ` (${describeDue(due, now)})` : ""}`;

import type { ToolContext } from "@amodalai/types";
import { find, remove } from "../../lib/todos.js";

const DAY = 86_400_000;

export default async ({ days }: { days: number }, ctx: ToolContext) => {
  const before = ctx.now() - days * DAY;
  const done = await find(ctx, { status: "done" });
  return { message: await remove(ctx, done.filter(({ done_at }) => done_at && Date.parse(done_at) < before)) };
};

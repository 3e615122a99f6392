// The types of an agent's scripts, for editors. roost itself runs scripts without checking them.

declare module "@amodalai/types" {
  type Awaitable<T> = T | Promise<T>;

  // Tools

  /** The default export of `handler.ts`. A result that is not a plain object is wrapped as `{ result }`. */
  export type ToolHandler<Input = Record<string, unknown>, Result = unknown> = (
    params: Input,
    ctx: ToolContext<Input>,
  ) => Awaitable<Result>;

  export interface ToolContext<Input = Record<string, unknown>> {
    /** The call's arguments. Nothing has checked them against the schema. */
    readonly input: Input;
    readonly sessionId: string;
    readonly scopeId: string;
    readonly agentId: string;
    /** Aborts when the call is cancelled or times out. */
    readonly signal: AbortSignal;

    /** Writes to the mount's log and to the session. */
    log(...values: unknown[]): void;
    /** Adds a line to the chat's reasoning. */
    emitReasoning(text: string): void;
    /** Sends an event to the clients of `POST /chat`. */
    emit(event: { type: string; [field: string]: unknown }): void;
    /** Changes how this call is shown. */
    setLabel(label: { running?: string; completed?: string }): void;
    /** A variable that the tool lists in `env`. */
    env(name: string): string | undefined;

    /** Calls a tool listed in `uses.tools`. A result such as `{ error }` is returned, not thrown. */
    callTool<Result = unknown>(name: string, params?: object): Promise<Result>;
    /** Runs an agent listed in `uses.subagents`, and resolves to its last text. It sees `input` under "Context". */
    callSubagent(id: string, task: string, input?: unknown): Promise<string>;
    /** Resolves to the body, or to `{ text, status }` if that is not JSON. Rejects unless the status is 2xx. */
    request<Body = unknown>(connection: string, path: string, options?: RequestOptions): Promise<Body>;
    /** Writes a row under the key that the store's template gives. It needs no entry in `uses`. */
    store(name: string, payload: object): Promise<StoreWrite>;
    /** Runs a line of `/bin/sh` in the agent directory. `timeout` is in milliseconds, and ends it with code 124. */
    exec(command: string, options?: { cwd?: string; timeout?: number }): Promise<ExecResult>;
    /** The files of the agent directory, but for `.env` and `.git`. */
    readonly fs: {
      readRepoFile(path: string): Promise<string>;
      writeRepoFile(path: string, text: string): Promise<void>;
      listRepoFiles(path?: string): Promise<{ directories: string[]; files: string[] }>;
    };

    /** `Date.now()`, but the same again when a durable tool is replayed after a pause. */
    now(): number;
    /** `Math.random()`, but the same again when a durable tool is replayed after a pause. */
    random(): number;
    /** Durable tools only. Pauses, across restarts too. The session's turn stays open meanwhile. */
    sleepUntil(date: Date | number | string): Promise<void>;
    /** Durable tools only. Pauses until a person answers, or the question expires. */
    waitForApproval(prompt: string): Promise<Approval>;
  }

  export interface RequestOptions {
    /** `GET` by default. */
    method?: string;
    /** The query string. */
    params?: Record<string, unknown>;
    headers?: Record<string, string>;
    /** The body, sent as JSON. */
    data?: unknown;
    /** Another name for `data`. */
    body?: unknown;
  }

  export interface ExecResult {
    stdout: string;
    stderr: string;
    exitCode: number;
  }

  export interface Approval {
    approved: boolean;
    /** Absent if nobody answered. */
    respondedBy?: string;
    note?: string;
  }

  export type Trigger =
    /** Tried on each chat message; named groups become arguments. The reply is the result's `message`, or the model's. */
    | { kind: "regex"; pattern: string; flags?: string; continueToLLM?: boolean }
    /** Opens `POST /api/tools/NAME/run`, for a durable tool. */
    | { kind: "invoke" }
    | { kind: "schedule"; cron: string; timezone?: string; input?: Record<string, unknown> };

  /** What `tool.json` holds, besides the description and the parameters. */
  export interface ToolSettings {
    /** In milliseconds; 30,000 by default. */
    timeout?: number;
    /** Shown while it runs, with `{{argument}}` filled in. */
    runningLabel?: string;
    completedLabel?: string;
    /** Pages hide the call. */
    internal?: boolean;
    /** All that it may call. */
    uses?: { tools?: readonly string[]; subagents?: readonly string[] };
    execution?: "durable";
    triggers?: readonly Trigger[];
    /** The variables that it may read. */
    env?: readonly string[];
    /** `false`: its requests only read. `true`, `"review"`: a model's call is confirmed. `"never"`: no model sees it. */
    confirm?: boolean | "review" | "never";
  }

  /** The default export of `tool.ts`. */
  export interface ToolDefinition<Input = Record<string, unknown>, Result = unknown> extends ToolSettings {
    /** The tool's name. */
    id: string;
    base: { name?: string; description: string; parametersJsonSchema?: Record<string, unknown> };
    /** With `false` it loads, but nothing can call it. */
    llm_callable?: boolean;
    /** `operator-gated` is confirmed when a model calls it unattended, and `requires-confirmation` on every call. */
    exposure?: { kind: "open" | "operator-gated" } | { kind: "requires-confirmation"; prompt?: string };
    handle(ctx: ToolContext<Input>): Awaitable<Result>;
  }

  export interface ToolHandlerDefinition<Input = Record<string, unknown>, Result = unknown> extends ToolSettings {
    description: string;
    /** A JSON Schema. */
    parameters?: Record<string, unknown>;
    handler: ToolHandler<Input, Result>;
  }

  /** Makes the default export of a `handler.ts` that has no `tool.json`. */
  export function defineToolHandler<Input = Record<string, unknown>, Result = unknown>(
    definition: ToolHandlerDefinition<Input, Result>,
  ): ToolHandlerDefinition<Input, Result> & { __toolHandler: true };

  // Stores

  export interface StoreDocument<Row> {
    key: string;
    appId: string;
    store: string;
    version: number;
    payload: Row;
    meta: { computedAt: string; stale: boolean };
  }

  /** From `store__NAME__get`. */
  export type StoreRead<Row> = Row | { error: string };

  /** From `store__NAME__query` and `store__NAME__list`. */
  export interface StorePage<Row> {
    documents: StoreDocument<Row>[];
    total: number;
    hasMore: boolean;
  }

  /** From `store__NAME__set`. `version` counts the row's writes from 1. */
  export interface StoreWrite {
    stored: true;
    key: string;
    version: number;
  }

  // Hooks

  /** The tool points see only the calls that a model chose, and `args` and `result` only with `reads_tool_io`. */
  export interface HookPayloads {
    preInput: { text: string };
    preToolUse: { toolName: string; args?: Record<string, unknown> };
    postToolUse: { toolName: string; args?: Record<string, unknown>; result?: unknown };
    preOutput: { text: string };
    postTurn: { text: string };
  }

  export type HookPoint = keyof HookPayloads;

  /** At the tool points, all but `allow` need the capability `gates_tools`. At `postTurn` it is ignored. */
  export type HookVerdict =
    | { action: "allow" }
    | { action: "block"; reason?: string }
    /** Replaces those fields of the payload. */
    | { action: "modify"; text?: string; args?: Record<string, unknown>; result?: unknown };

  export interface HookContext {
    log(...values: unknown[]): void;
    /** `intent` is a run from an invoke trigger. */
    readonly caller: { source: "chat" | "automation" | "webhook" | "intent" };
    /** The rows of the run's scope, with the capability `store:read`. */
    readonly store?: {
      get<Row = Record<string, unknown>>(name: string, key: string | number): Promise<Row | null>;
      query<Row = Record<string, unknown>>(name: string, filter?: Record<string, unknown>): Promise<Row[]>;
    };
  }

  /** `Point` is the `points` of `hook.json`. Returning nothing allows. */
  export interface Hook<Point extends HookPoint = HookPoint> {
    run(point: Point, payload: HookPayloads[Point], ctx: HookContext): Awaitable<HookVerdict | void>;
  }

  /** The export `createHook` of `index.mjs`, which is given the `config` of `hook.json`. */
  export type CreateHook<Point extends HookPoint = HookPoint, Config = Record<string, unknown>> = (
    config: Config,
  ) => Awaitable<Hook<Point>>;

  // Agents

  export interface Caller {
    /** Of a verified token. A local request has none. */
    claims: Record<string, string | undefined>;
    /** Whatever the client sent. */
    context: Record<string, string | undefined>;
    scopeId: string;
    userId?: string;
    orgId?: string;
    /** False in scheduled and webhook runs. */
    humanPresent: boolean;
    isSubagent: boolean;
    agentName: string;
  }

  /** Checked each turn. The grant is withheld if it returns false or a promise, or throws. */
  export type Conditional = (caller: Caller) => boolean;

  export type Grant = string | { name: string; conditional?: Conditional };
  export type StoreGrant = "read" | "rw" | { mode: "read" | "rw"; conditional?: Conditional };

  /** The default export of `agent.ts`. The lists are allow-lists. */
  export interface AgentDefinition {
    name?: string;
    description?: string;
    tools?: readonly Grant[];
    skills?: readonly Grant[];
    connections?: readonly Grant[];
    mcp?: readonly Grant[];
    subagents?: readonly Grant[];
    stores?: Record<string, StoreGrant>;
    modelTier?: "default" | "simple" | "advanced";
    /** As a subagent: its time in seconds, 120 by default. */
    timeout?: number;
    /** As a subagent; 10 by default. */
    maxToolCalls?: number;
    /** As a subagent: with 1, the default, it cannot delegate. */
    maxDepth?: number;
    /** As a subagent: the length of answer to aim for, in tokens. */
    targetOutputMin?: number;
    targetOutputMax?: number;
  }
}

declare module "@amodalai/core" {
  export * from "@amodalai/types";
}

export interface Issue {
  number: number;
  title: string;
  body: string | null;
  labels: unknown[];
  comments: number;
  /** GitHub lists pull requests among the issues. */
  pull_request?: unknown;
}

export interface Draft {
  number: number;
  title: string;
  label: string;
  reply: string;
  status: "waiting" | "posted" | "dismissed";
}

/** Arguments are not checked against the schema, and this one goes into a path. */
export function issueNumber(given: unknown): number {
  if (!/^[1-9]\d{0,8}$/.test(String(given))) throw new Error("`number` must be the number of an issue");
  return Number(given);
}

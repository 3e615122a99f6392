// Times, sizes and errors as people read them.

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

// Building a formatter costs far more than using one, and a long transcript uses them often.
const date = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const time = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * How long ago `iso` was, or its date once that is a week or more.
 * @param {string} iso
 */
export function ago(iso) {
  const then = Date.parse(iso);
  if (Number.isNaN(then)) return "";
  const age = Date.now() - then;
  if (age < MINUTE) return "just now";
  if (age < HOUR) return `${Math.floor(age / MINUTE)} min ago`;
  if (age < DAY) return `${Math.floor(age / HOUR)} h ago`;
  if (age < 7 * DAY) return `${Math.floor(age / DAY)} d ago`;
  return date.format(then);
}

/**
 * The time of `iso`, with its date unless that is today.
 * @param {string} iso
 */
export function moment(iso) {
  const then = new Date(iso);
  if (Number.isNaN(then.getTime())) return "";
  return (then.toDateString() === new Date().toDateString() ? time : dateAndTime).format(then);
}

/**
 * How long it is until `iso`. It never says that the time is up: the daemon's clock decides that.
 * @param {string} iso
 */
export function timeLeft(iso) {
  const left = Date.parse(iso) - Date.now();
  if (Number.isNaN(left)) return "";
  if (left < 1000) return "expiring";
  if (left < MINUTE) return `${Math.floor(left / 1000)} s left`;
  if (left < 2 * HOUR) return `${Math.floor(left / MINUTE)} min left`;
  if (left < 2 * DAY) return `${Math.floor(left / HOUR)} h left`;
  return `${Math.floor(left / DAY)} d left`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  if (bytes < 999_500) return `${Math.round(bytes / 1000)} kB`;
  return `${(bytes / 1_000_000).toFixed(1)} MB`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} refusal What the daemon said of a broken stream, if it answered at all. */
export function reconnecting(refusal) {
  const cause = refusal || (navigator.onLine ? "Connection lost" : "You are offline");
  return `${cause.replace(/\.$/, "")}, reconnecting…`;
}

// A day is YYYY-MM-DD in the daemon's time zone, so days sort as text.

const WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

/** The day that is `later` days after a time. */
export function dayOf(time: number, later = 0): string {
  const local = new Date(time);
  return new Date(Date.UTC(local.getFullYear(), local.getMonth(), local.getDate() + later)).toISOString().slice(0, 10);
}

/** Reads `today`, `tomorrow`, a weekday, which may be today, or YYYY-MM-DD. */
export function parseDay(text: string, now: number): string {
  const word = text.trim().toLowerCase();
  if (word === "today") return dayOf(now);
  if (word === "tomorrow") return dayOf(now, 1);
  const weekday = WEEKDAYS.findIndex((name) => word === name || word === name.slice(0, 3));
  if (weekday >= 0) return dayOf(now, (weekday - new Date(now).getDay() + 7) % 7);
  if (/^\d{4}-\d\d-\d\d$/.test(word) && dayOf(Date.parse(`${word}T12:00`) || 0) === word) return word;
  throw new Error(`"${text}" is not a day; use today, tomorrow, a weekday or YYYY-MM-DD`);
}

export function describeDue(day: string, now: number): string {
  if (day < dayOf(now)) return `overdue since ${day}`;
  if (day === dayOf(now)) return "due today";
  if (day === dayOf(now, 1)) return "due tomorrow";
  if (day > dayOf(now, 6)) return `due ${day}`;
  return `due ${new Date(`${day}T12:00`).toLocaleDateString("en-US", { weekday: "long" })}`;
}

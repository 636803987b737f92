const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} n */
export function bytes(n) {
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  const value = n / 1024 ** unit;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {string} time */
export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 2 ? "just now" : `${duration(seconds)} ago`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * Gives the local time, with the date unless that is today's.
 * @param {string} time
 */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString("en-GB") : date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
}

/** @param {TableName} name */
export const tableName = ({ schema, table }) => `${schema}.${table}`;

/**
 * Names a table so that the relay cannot take it for another.
 * @param {TableName} name
 */
export const quotedName = ({ schema, table }) => [schema, table].map((part) => `"${part.replaceAll('"', '""')}"`).join(".");

/** Compares names so that t2 comes before t10. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

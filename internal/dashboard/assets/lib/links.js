import { withQuery } from "./api.js";
import { h } from "./dom.js";
import { count, quotedName } from "./format.js";

/** Reads an address such as #sink?name=billing. */
export function currentAddress() {
  const [hash = ""] = location.hash.split("?", 1);
  return { hash, params: new URLSearchParams(location.hash.slice(hash.length)) };
}

/** @param {string} name */
export const sinkAddress = (name) => withQuery("#sink", { name });

/** @param {string} name */
export const sinkLink = (name) => h("a", { href: sinkAddress(name) }, name);

/**
 * @param {string} sink may be "" for every sink
 * @param {TableName} [table]
 */
export const lettersAddress = (sink, table) => withQuery("#dead-letters", { sink, table: table ? quotedName(table) : "" });

/**
 * Shows a count of dead letters, as a link to them.
 * @param {number} parked
 * @param {string} sink
 * @param {TableName} [table]
 */
export function parkedLink(parked, sink, table) {
  if (parked === 0) return "0";
  return h("a.toned.warn", { href: lettersAddress(sink, table), "aria-label": `${count(parked)} parked` }, count(parked));
}

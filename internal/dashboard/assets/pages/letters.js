import { actionButton, button } from "../lib/actions.js";
import { json, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { select, valueOf } from "../lib/fields.js";
import { count, quotedName, tableName } from "../lib/format.js";
import { currentAddress } from "../lib/links.js";
import { aside, card, empty, excerpt, when } from "../lib/parts.js";
import { onlyTrusted } from "../lib/states.js";
import { pager, table } from "../lib/table.js";
import { reload } from "../lib/updates.js";
import { describeLetter, inspect, retry, retryAll } from "./letters-actions.js";

/** @typedef {{sink: string, table: string}} Filter */

const title = "Dead letters";

/**
 * The cursors of the pages that lead to this one, and last its own. Even the first page
 * has one once it is shown, so that its rows stay where they are while more arrive.
 * @type {number[]}
 */
let trail = [];

addEventListener("hashchange", () => {
  trail = [];
});

/** @param {number[]} cursors */
function turnTo(cursors) {
  trail = cursors;
  void reload();
}

/**
 * The address can be ahead of the list, while that is being loaded.
 * @returns {Filter}
 */
function currentFilter() {
  const { params } = currentAddress();
  return { sink: params.get("sink") ?? "", table: params.get("table") ?? "" };
}

/** @type {Page} */
export async function letters(stats) {
  if (!stats.dlq.enabled) return () => [card(title, empty("The queue is off: `CDC_DLQ_ENABLED` is false."))];
  if (!stats.trusted) return () => [card(title, empty(`Dead letters hold rows, so they are ${onlyTrusted}.`))];
  const filter = currentFilter();
  const { page, cursors } = await loadPage(filter);
  const isFiltered = Boolean(filter.sink || filter.table);
  const retryLabel = isFiltered ? `Retry these ${count(page.total)}` : "Retry all";
  return () => [card(title, [toolbar(stats, filter, page, cursors), list(page, cursors, isFiltered)],
    page.total > 0 && actionButton(retryLabel, { subject: "dead letters", style: "primary" }, () => retryAll(filter)))];
}

/**
 * @param {Filter} filter
 * @returns {Promise<{page: LetterPage, cursors: number[]}>}
 */
async function loadPage(filter) {
  const asked = trail;
  /** @type {LetterPage} */
  const page = await json(withQuery("dlq", { ...filter, limit: "15", cursor: String(asked.at(-1) ?? 0) }));
  if (trail !== asked) return { page, cursors: asked }; // The user has moved on, and another load is under way.
  if (page.entries.length === 0 && trail.length > 0) {
    trail = trail.slice(0, -1);
    return loadPage(filter);
  }
  if (trail.length === 0 && page.cursor) trail = [page.cursor];
  return { page, cursors: trail };
}

/**
 * @param {Stats} stats
 * @param {Filter} filter
 * @param {LetterPage} page
 * @param {number[]} cursors
 */
function toolbar(stats, filter, page, cursors) {
  if (page.total === 0 && !filter.sink && !filter.table) return undefined;
  const parked = stats.flows.filter((flow) => flow.parked > 0);
  const arrived = cursors.length === 1 ? (page.newer ?? 0) : 0;
  return h("div.toolbar", {},
    filterBox("sink", new Map(parked.map((flow) => [flow.sink, flow.sink]))),
    filterBox("table", new Map(parked.map((flow) => [quotedName(flow), tableName(flow)]))),
    arrived > 0 && button(`Show ${count(arrived)} new`, { style: "accent" }, () => turnTo([])));
}

/**
 * @param {keyof Filter} name
 * @param {Map<string, string>} options
 */
function filterBox(name, options) {
  const chosen = currentFilter()[name];
  if (chosen && !options.has(chosen)) options.set(chosen, chosen.replaceAll('"', ""));
  /** @param {Event} event */
  const change = (event) => location.assign(withQuery("#dead-letters", { ...currentFilter(), [name]: valueOf(event) }));
  return select({ "aria-label": `Filter by ${name}`, change }, [["", `Every ${name}`], ...options], chosen);
}

/**
 * @param {LetterPage} page
 * @param {number[]} cursors
 * @param {boolean} isFiltered
 */
function list({ entries, total, next, newer = 0 }, cursors, isFiltered) {
  if (entries.length === 0) {
    return empty(isFiltered ? "No dead letter matches." : "The queue is empty. An event that a sink rejects would wait here.");
  }
  const turns = {
    back: cursors.length > 1 ? () => turnTo(cursors.slice(0, -1)) : undefined,
    forward: next ? () => turnTo([...cursors, next]) : undefined,
  };
  return h("div", {}, letterTable(entries), pager({ skipped: newer, shown: entries.length, total }, turns));
}

/** @param {DeadLetter[]} entries */
function letterTable(entries) {
  return table(entries, (letter) => letter.id, [
    ["Row", "name", (letter) => h("div", {}, tableName(letter), letter.key && aside(h("code", {}, letter.key)))],
    ["Event", "short", (letter) => h("div", {}, letter.operation, aside(h("code", {}, letter.id.slice(letter.sink.length + 1))))],
    ["Sink", "short", (letter) => letter.sink],
    ["Error", "text", (letter) => excerpt(letter.error)],
    ["Attempts", "number", (letter) => count(letter.attempts)],
    ["Last failed", "short", (letter) => when(letter.last_failed_at)],
    ["Actions", "buttons", buttons],
  ]);
}

/** @param {DeadLetter} letter */
function buttons(letter) {
  const options = { subject: `letter ${letter.id}`, about: describeLetter(letter) };
  return h("div.actions", {}, actionButton("Inspect", options, () => inspect(letter)), actionButton("Retry", options, () => retry(letter)));
}

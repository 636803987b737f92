import { actionButton } from "../lib/actions.js";
import { json } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, plural, tableName } from "../lib/format.js";
import { lettersAddress } from "../lib/links.js";
import { aside, badge, card, empty, excerpt, progressBar, when } from "../lib/parts.js";
import { isActive, jobLook } from "../lib/states.js";
import { Listing, table } from "../lib/table.js";
import { askForBackfill } from "./backfill-dialog.js";

const title = "Backfills";
const listing = new Listing(15);

/** @param {Backfill} b */
const isUnfinished = (b) => isActive(b) || b.state === "failed";

/** @type {Page} */
export async function backfill(stats) {
  if (!stats.backfill_enabled) return () => [card(title, empty("Backfill is off: `CDC_BACKFILL_MODE` is off."))];
  const all = stats.backfill.toSorted(compareBackfills);
  const unfinished = all.filter(isUnfinished).length;
  return () => [card(title, list(all, stats),
    listing.searchBox("Find a table, sink or state", all.length),
    stats.trusted && unfinished > 1 && actionButton("Cancel all", { subject: "backfills", style: "danger" }, () => cancelAll(unfinished)),
    stats.trusted && actionButton("Start a backfill", { subject: "backfills", style: "primary" }, () => askForBackfill(stats)))];
}

/**
 * Puts first what is under way or has gone wrong. The queue is in its order, and the rest have the latest first.
 * @param {Backfill} a
 * @param {Backfill} b
 */
function compareBackfills(a, b) {
  return urgencyOf(b) - urgencyOf(a) || (isActive(a) ? a.id - b.id : b.id - a.id);
}

/** @param {Backfill} b */
function urgencyOf(b) {
  if (b.state === "running") return 4;
  if (b.state === "failed") return 3;
  if (b.state === "pending") return 2;
  return b.parked ? 1 : 0;
}

/**
 * @param {Backfill[]} all
 * @param {Stats} stats
 */
function list(all, stats) {
  if (stats.store_error) return empty("The state store does not answer.");
  if (all.length === 0) return empty("None yet. A backfill sends a table's existing rows to the sinks.");
  const found = listing.matching(all, (b) => `${tableName(b)} ${b.sinks.join(" ")} ${jobLook(b).label}`);
  return listing.paged(found, (page) => table(page, (b) => String(b.id), [
    ["Table", "name", (b) => h("div", {}, tableName(b), b.where && aside("where ", h("code", {}, b.where)))],
    ["State", "short", (b) => h("div", {}, badge(jobLook(b)), b.completed_at && aside(when(b.completed_at)))],
    ["Rows", "short", progress],
    ["Sinks", "text", (b) => h("div", {}, b.sinks.join(", "), b.rebuild && aside(`rebuild of ${b.rebuild}`))],
    ["Problem", "text", problemOf],
    ["Actions", "buttons", (b) => stats.trusted && buttons(b)],
  ]));
}

/** @param {Backfill} b */
function progress(b) {
  if (!isActive(b) || b.rows_estimated <= b.rows_copied) return count(b.rows_copied);
  const text = `${count(b.rows_copied)} of about ${count(b.rows_estimated)}`;
  return h("div", {}, text, progressBar(b.rows_copied, b.rows_estimated, "Progress"));
}

/** @param {Backfill} b */
function problemOf(b) {
  if (!b.parked) return b.error && excerpt(b.error);
  const link = h("a.toned.warn", { href: lettersAddress(b.sinks.length === 1 ? b.sinks.join() : "", b) }, `${count(b.parked)} parked`);
  return h("div", {}, link, b.parked_error && ": ", b.parked_error && excerpt(b.parked_error), b.error && aside(excerpt(b.error)));
}

/** @param {Backfill} b */
function buttons(b) {
  const options = { subject: `backfill ${b.id}`, about: tableName(b) };
  return h("div.actions", {},
    isUnfinished(b) && actionButton("Cancel", options, () => cancel(b)),
    !isActive(b) && actionButton("Run again", options, () => runAgain(b)));
}

/** @param {Backfill} b */
async function runAgain(b) {
  await json("backfill", { id: b.id });
  return b.rebuild ? `The rebuild of ${b.rebuild} is requested.` : "The same backfill is queued again.";
}

/** @param {Backfill} b */
async function cancel(b) {
  const answer = await json("backfill/cancel", { id: b.id });
  return answer.tables > 0 ? `The backfill of ${tableName(b)} is canceled.` : "It was too late to cancel that backfill.";
}

/** @param {number} unfinished */
function cancelAll(unfinished) {
  const warning = h("p", {}, "The rows that were sent stay in the sinks, and the rest are not sent. Any rebuild is canceled too.");
  return dialog(`Cancel ${plural(unfinished, "backfill")}?`, [warning], {
    label: "Cancel them",
    style: "danger",
    async run() {
      const answer = await json("backfill/cancel", { all: true });
      return `${plural(answer.tables, "backfill")} canceled.`;
    },
  });
}

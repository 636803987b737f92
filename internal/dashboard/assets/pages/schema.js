import { json } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, tableName } from "../lib/format.js";
import { badge, card, empty, when } from "../lib/parts.js";
import { Listing, table } from "../lib/table.js";

const title = "Schema changes";
const listing = new Listing(20);

/** @type {Page} */
export async function schema() {
  /** @type {{changes: SchemaChange[], total: number}} */
  const { changes, total } = await json("api/schema");
  if (changes.length === 0) return () => [card(title, empty("None so far. A change shows here once its table is next written to."))];
  const numbered = changes.map((change, i) => ({ ...change, number: total - i }));
  return () => {
    const found = listing.matching(numbered, (change) => `${tableName(change)} ${change.summary}`);
    const cut = total > changes.length && h("span.muted", {}, `The latest ${changes.length} of ${count(total)}`);
    return [card(title, listing.paged(found, changeTable), cut, listing.searchBox("Find a table or column", changes.length))];
  };
}

/** @param {(SchemaChange & {number: number})[]} changes */
function changeTable(changes) {
  return table(changes, (change) => String(change.number), [
    ["Table", "name", tableName],
    ["Change", "text", (change) => change.summary],
    ["Effect", "short", (change) => badge(change.breaking ? { tone: "warn", label: "Breaking" } : { tone: "plain", label: "Additive" })],
    ["Position", "short", (change) => h("code", {}, change.lsn)],
    ["Detected", "number", (change) => when(change.timestamp)],
  ]);
}

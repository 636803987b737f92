import { currentAddress } from "../lib/links.js";
import { backfill } from "../pages/backfill.js";
import { letters } from "../pages/letters.js";
import { lookup } from "../pages/lookup.js";
import { overview } from "../pages/overview.js";
import { schema } from "../pages/schema.js";
import { sinkPage } from "../pages/sink.js";

/** @typedef {{hash: string, title: string, page: Page}} Tab */

/** @type {[Tab, ...Tab[]]} */
export const tabs = [
  { hash: "#overview", title: "Overview", page: overview },
  { hash: "#lookup", title: "Look up a row", page: lookup },
  { hash: "#backfill", title: "Backfill", page: backfill },
  { hash: "#dead-letters", title: "Dead letters", page: letters },
  { hash: "#schema", title: "Schema", page: schema },
];

/**
 * Finds the page that the address names. Two addresses with the same key are the same page.
 * @returns {Tab & {key: string, params: URLSearchParams}}
 */
export function currentRoute() {
  const { hash, params } = currentAddress();
  if (hash === "#sink") return { hash, title: params.get("name") ?? "Sink", page: sinkPage, key: location.hash, params };
  const tab = tabs.find((candidate) => candidate.hash === hash) ?? tabs[0];
  return { ...tab, key: tab.hash, params };
}

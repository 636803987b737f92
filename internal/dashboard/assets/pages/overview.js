import { json } from "../lib/api.js";
import { lagChart, rateChart, ratesOf } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { flowMap } from "../lib/flowmap.js";
import { clock, compact, count, plural, tableName } from "../lib/format.js";
import { parkedLink, sinkLink } from "../lib/links.js";
import { pairsOf, pairTable, searchTextOf } from "../lib/pairs.js";
import { aside, badge, card, empty, excerpt, tile, when } from "../lib/parts.js";
import { budgetOf, lagOf, onlyTrusted, sinkLooks, walOf } from "../lib/states.js";
import { Listing, table } from "../lib/table.js";

const flowListing = new Listing(8);
const activityListing = new Listing(10);

/** @type {Page} */
export async function overview(stats) {
  /** @type {{samples: Sample[]}} */
  const { samples } = await json("api/history");
  const rates = ratesOf(samples);
  const pairs = pairsOf(stats);
  return () => [
    tiles(stats, rates.at(-1)?.value),
    flowCard(stats, pairs),
    sinksCard(stats),
    h("div.columns", {},
      card("Throughput", rateChart(rates)),
      card("Lag in WAL", lagChart(samples, (sample) => sample.wal_lag_bytes))),
    activityCard(stats.table_changes),
  ];
}

/**
 * @param {Stats} stats
 * @param {number | undefined} rate
 */
function tiles(stats, rate) {
  const slowest = stats.sinks.filter((sink) => !sink.paused_at).sort((a, b) => b.lag_seconds - a.lag_seconds)[0];
  const queueNote = stats.dlq.enabled ? "waiting for triage" : "the queue is off";
  return h("div.tiles", {},
    tile("Changes a second", stats.streaming && rate !== undefined ? compact(rate) : "–", `${count(stats.changes_total)} since start`),
    tile("Slowest sink", slowest ? lagOf(slowest, stats) : "–", slowest ? "behind the source" : "every sink is paused"),
    tile("Retained WAL", walOf(stats.retained_wal_bytes, stats), budgetOf(stats)),
    tile("Dead letters", stats.store_error ? "–" : count(stats.dlq.entries), queueNote));
}

/**
 * @param {Stats} stats
 * @param {Pair[]} all
 */
function flowCard(stats, all) {
  if (all.length === 0) {
    const reason = stats.streaming ? "No sink takes any table yet." : "Only a relay that is streaming knows where each table goes.";
    return card("Flow", empty(reason));
  }
  const pairs = flowListing.matching(all, searchTextOf);
  const sinks = stats.sinks.filter((sink) => !flowListing.search || pairs.some((pair) => pair.sink === sink.name));
  const content = [pairs.length > 0 && flowMap(pairs, sinks), flowListing.paged(pairs, (page) => pairTable(page, { withSink: true }))];
  return card("Flow", content, flowListing.searchBox("Find a table, sink or state", all.length));
}

/** @param {Stats} stats */
function sinksCard(stats) {
  return card("Sinks", table(stats.sinks, (sink) => sink.name, [
    ["Sink", "name", (sink) => h("div", {}, sinkLink(sink.name), sink.kind.replaceAll("_", "-") !== sink.name && aside(sink.kind))],
    ["State", "short", (sink) => badge(sinkLooks[sink.state])],
    ["Delivered", "number", (sink) => count(sink.delivered)],
    ["Parked", "number", (sink) => parkedLink(sink.parked, sink.name)],
    ["Lag", "number", (sink) => lagOf(sink, stats)],
    ["WAL held", "number", (sink) => walOf(sink.lag_bytes, stats)],
    ["Cause", "text", (sink) => causeOf(sink, stats)],
  ]));
}

/**
 * @param {Sink} sink
 * @param {Stats} stats
 */
function causeOf(sink, stats) {
  const hidden = `The error is ${onlyTrusted}.`;
  if (sink.gap) return `It missed the changes from about ${clock(sink.gap.oldest)} to ${clock(sink.gap.newest)}.`;
  if (sink.paused_at) return h("span", {}, "Paused ", when(sink.paused_at));
  if (sink.state === "stalled") return excerpt(stats.reasons[0] ?? hidden);
  if (!sink.healthy) return h("span.error", {}, excerpt(sink.last_error ?? hidden));
  if (sink.state === "stale") return staleCause(stats.sync.filter((copy) => copy.sink === sink.name && copy.state === "stale"));
  if (sink.parked > 0) return excerpt(sink.parked_error ?? hidden);
  return sink.last_error_at && h("span.muted", {}, "Last error ", when(sink.last_error_at), ": ", excerpt(sink.last_error ?? hidden));
}

/** @param {Copy[]} copies */
function staleCause([first, ...others]) {
  const more = others.length > 0 ? ` (and ${plural(others.length, "other table")})` : "";
  return first && excerpt(`${tableName(first)}${more}: ${first.cause}`);
}

/** @param {Activity[]} all */
function activityCard(all) {
  const title = "Changes read";
  if (all.length === 0) return card(title, empty("This relay has read no changes yet."));
  const tables = activityListing.matching(all, (activity) => activity.table);
  return card(title, activityListing.paged(tables, activityTable), activityListing.searchBox("Find a table", all.length));
}

/** @param {Activity[]} tables */
function activityTable(tables) {
  return table(tables, (activity) => activity.table, [
    ["Table", "name", (activity) => activity.table],
    ["Inserts", "number", (activity) => count(activity.insert)],
    ["Updates", "number", (activity) => count(activity.update)],
    ["Deletes", "number", (activity) => count(activity.delete)],
    ["Truncates", "number", (activity) => count(activity.truncate)],
    ["Backfilled", "number", (activity) => count(activity.read)],
    ["Total", "number", (activity) => count(activity.total)],
  ]);
}

// Puts a sink's page together from the cards in ../sink.
import { json, messageOf, withQuery } from "../lib/api.js";
import { lagChart } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { parkedLink } from "../lib/links.js";
import { pairsOf, pairTable, searchTextOf } from "../lib/pairs.js";
import { badge, card, empty, tile } from "../lib/parts.js";
import { budgetOf, lagOf, onlyTrusted, sinkLooks, walOf } from "../lib/states.js";
import { Listing } from "../lib/table.js";
import { errorsCard } from "../sink/errors.js";
import { indexesCard } from "../sink/rebuild.js";
import { replayCard } from "../sink/replay.js";
import { rulesCard } from "../sink/rules.js";
import { notices, pauseButton } from "../sink/steering.js";
import { tailCard } from "../sink/tail.js";
import { verifyCard } from "../sink/verify.js";

const listing = new Listing(8);

addEventListener("hashchange", () => listing.find(""));

/** @type {Page} */
export async function sinkPage(stats, params) {
  const name = params.get("name") ?? "";
  const sink = stats.sinks.find((candidate) => candidate.name === name);
  if (!sink) return () => [card("No such sink", empty(`This relay has no sink named "${name}". The overview lists its sinks.`))];

  /** @type {[{samples: Sample[]}, SinkDetail | undefined]} */
  const [{ samples }, detail] = await Promise.all([json("api/history"), stats.trusted ? json(withQuery("api/sink", { name })) : undefined]);
  /** @type {Replays | string | undefined} */
  const replays = detail && !detail.documents ? await json("replay").catch(messageOf) : undefined;
  const pairs = pairsOf(stats).filter((pair) => pair.sink === name);

  return () => [
    heading(sink, stats),
    h("div.notices", {}, ...notices(sink, stats)),
    tiles(sink, stats),
    h("div.columns", {},
      card("Lag in WAL", lagChart(samples, (sample) => sample.sink_lag_bytes?.[name] ?? 0)),
      detail ? errorsCard(detail) : card("Errors, rules and actions", empty(`These are ${onlyTrusted}.`))),
    tablesCard(pairs),
    detail?.documents && verifyCard(sink, detail.verification),
    detail && indexesCard(sink, detail, stats),
    replays && replayCard(sink, replays, pairs),
    detail && tailCard(sink),
    detail && rulesCard(detail.rules),
  ];
}

/**
 * @param {Sink} sink
 * @param {Stats} stats
 */
function heading(sink, stats) {
  return h("div.page-head", {},
    h("div", {},
      h("div.muted", {}, h("a", { href: "#overview" }, "All sinks"), ` · type: ${sink.kind}`),
      h("div.actions", {}, h("h2", {}, sink.name), badge(sinkLooks[sink.state]))),
    stats.trusted && pauseButton(sink, stats));
}

/**
 * @param {Sink} sink
 * @param {Stats} stats
 */
function tiles(sink, stats) {
  return h("div.tiles", {},
    tile("Delivered", count(sink.delivered), `and ${count(sink.filtered)} filtered`),
    tile("Lag", lagOf(sink, stats), "behind the source"),
    tile("WAL held", walOf(sink.lag_bytes, stats), budgetOf(stats)),
    tile("Parked", parkedLink(sink.parked, sink.name), "waiting for triage"));
}

/** @param {Pair[]} all */
function tablesCard(all) {
  if (all.length === 0) return card("Tables", empty("This relay knows of no table that goes here."));
  const list = listing.paged(listing.matching(all, searchTextOf), (page) => pairTable(page, { withSink: false }));
  return card("Tables", list, listing.searchBox("Find a table or state", all.length));
}

// Works out, and lists, how each table fares in each sink.
import { compareNames, count, quotedName, tableName } from "./format.js";
import { parkedLink, sinkLink } from "./links.js";
import { badge, excerpt, prose } from "./parts.js";
import { rankOf, sinkLooks } from "./states.js";
import { table } from "./table.js";

/**
 * These states are about some of a sink's tables. Every other is about all of them.
 * @type {SinkState[]}
 */
const statesOfTables = ["stale", "parked", "syncing", "healthy"];

/** @param {TableName & {sink: string}} pair */
const keyOf = (pair) => `${quotedName(pair)} ${pair.sink}`;

/**
 * Lists the pairs, those that need attention first.
 * @param {Stats} stats
 * @returns {Pair[]}
 */
export function pairsOf(stats) {
  const sinks = new Map(stats.sinks.map((sink) => [sink.name, sink]));
  const copies = new Map(stats.sync.map((copy) => [keyOf(copy), copy]));
  const flows = new Map(stats.flows.map((flow) => [keyOf(flow), flow]));
  const named = new Map([...stats.sync, ...stats.flows].map((pair) => [keyOf(pair), pair]));
  const followed = new Set(stats.sync.map((copy) => copy.sink));
  const pairs = [];
  for (const [key, { schema, table, sink }] of named) {
    const { delivered = 0, filtered = 0, parked = 0 } = flows.get(key) ?? {};
    // The counts of a table outlast its name.
    const isPast = followed.has(sink) && !copies.has(key) && parked === 0;
    const state = isPast ? "idle" : stateOf(sinks.get(sink), copies.get(key), parked);
    const cause = isPast ? "It has been renamed or dropped, or has only just appeared." : causeOf(copies.get(key), flows.get(key));
    pairs.push({ schema, table, sink, delivered, filtered, parked, state, cause });
  }
  return pairs.sort(comparePairs);
}

/**
 * @param {Pair} a
 * @param {Pair} b
 */
function comparePairs(a, b) {
  return rankOf(a.state) - rankOf(b.state) || compareNames(tableName(a), tableName(b)) || compareNames(a.sink, b.sink);
}

/**
 * @param {Sink | undefined} sink is missing if it has been removed and has left dead letters
 * @param {Copy | undefined} copy
 * @param {number} parked
 * @returns {SinkState}
 */
function stateOf(sink, copy, parked) {
  if (copy?.state === "stale") return "stale";
  if (sink && !statesOfTables.includes(sink.state)) return sink.state;
  if (parked > 0) return "parked";
  return copy?.state === "syncing" ? "syncing" : "healthy";
}

/**
 * @param {Copy | undefined} copy
 * @param {Flow | undefined} flow
 */
function causeOf(copy, flow) {
  const ofCopy = [copy?.cause, copy?.remedy].filter(Boolean).join(": ");
  return [ofCopy, flow?.parked_error].filter(Boolean).join("; ");
}

/** @param {Pair} pair */
export const searchTextOf = (pair) => `${tableName(pair)} ${pair.sink} ${sinkLooks[pair.state].label}`;

/**
 * Lists the names of the tables that some sink takes.
 * @param {Stats} stats
 */
export const tableNamesOf = (stats) => [...new Set(stats.sync.map(tableName))].sort(compareNames);

/**
 * @param {Pair[]} pairs
 * @param {{withSink: boolean}} options
 */
export function pairTable(pairs, { withSink }) {
  /** @type {import("./table.js").Column<Pair>[]} */
  const columns = [
    ["Table", "name", tableName],
    ["Sink", "short", (pair) => sinkLink(pair.sink)],
    ["State", "short", (pair) => badge(sinkLooks[pair.state])],
    ["Delivered", "number", (pair) => count(pair.delivered)],
    ["Filtered", "number", (pair) => count(pair.filtered)],
    ["Parked", "number", (pair) => parkedLink(pair.parked, pair.sink, pair)],
    ["Cause", "text", (pair) => pair.cause && (pair.state === "stale" ? prose(pair.cause) : excerpt(pair.cause))],
  ];
  return table(pairs, keyOf, withSink ? columns : columns.toSpliced(1, 1));
}

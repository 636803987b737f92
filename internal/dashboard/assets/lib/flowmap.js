// Draws which tables flow to which sinks. Tables that fare alike share a box, so that hundreds stay readable.
import { h } from "./dom.js";
import { compact, compareNames, count, plural, quotedName, tableName } from "./format.js";
import { sinkAddress } from "./links.js";
import { badge } from "./parts.js";
import { rankOf, sinkLooks } from "./states.js";

const mostBoxes = 6;

/**
 * A box stands for one or more tables, each given as its pairs.
 * @typedef {Pair[][]} Box
 */

/**
 * @param {Pair[]} pairs the most urgent first
 * @param {Sink[]} sinks
 */
export function flowMap(pairs, sinks) {
  const boxes = boxesOf(pairs);
  const lines = boxes.flatMap((box, i) => sinks.flatMap((sink, j) => {
    const between = box.flat().filter((pair) => pair.sink === sink.name);
    return between.length > 0 ? [{ box, sink, between, from: middleOf(i, boxes.length), to: middleOf(j, sinks.length) }] : [];
  }));
  // The lines that need attention are drawn last, so that they lie on top.
  lines.sort((a, b) => rankOf(worstOf(b.between)) - rankOf(worstOf(a.between)));

  return h("div.flow", { role: "group", "aria-label": "Which tables flow to which sinks" },
    h("ul.flow-side", { "aria-label": "Tables" }, ...boxes.map(tableBox)),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, ...lines.map(line)),
    h("ul.flow-side", { "aria-label": "Sinks" }, ...sinks.map((sink) => sinkBox(sink, pairs))));
}

/**
 * @param {number} index
 * @param {number} boxes
 */
const middleOf = (index, boxes) => ((100 * (index + 0.5)) / boxes).toFixed(2);

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Map<string, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];
    group.push(item);
    groups.set(keyOf(item), group);
  }
  return [...groups.values()];
}

/**
 * @param {Pair[]} pairs the most urgent first
 * @returns {Box[]}
 */
function boxesOf(pairs) {
  const tables = groupBy(pairs, quotedName);
  if (tables.length <= mostBoxes) return tables.map((table) => [table]).sort(compareBoxes);

  const alike = groupBy(tables, (table) => JSON.stringify(table.map((pair) => [pair.sink, pair.state])));
  if (alike.length > mostBoxes) return [...alike.slice(0, mostBoxes - 1), alike.slice(mostBoxes - 1).flat()];

  // The room that is left goes to the busiest tables.
  const busiest = alike
    .flatMap((box) => (box.length > 1 ? box : []))
    .filter((table) => sumOf(table).delivered > 0)
    .sort((a, b) => sumOf(b).delivered - sumOf(a).delivered)
    .slice(0, mostBoxes - alike.length);
  const rest = alike.map((box) => box.filter((table) => !busiest.includes(table))).filter((box) => box.length > 0);
  return [...busiest.map((table) => [table]), ...rest].sort(compareBoxes);
}

/**
 * @param {Box} a
 * @param {Box} b
 */
function compareBoxes(a, b) {
  return a.length - b.length || compareNames(titleOf(a), titleOf(b));
}

/** @param {Box} box */
const namesOf = (box) => box.flatMap((table) => table.slice(0, 1).map(tableName));

/** @param {Box} box */
const titleOf = (box) => (box.length === 1 ? namesOf(box).join() : plural(box.length, "table"));

/**
 * @param {Pair[]} pairs
 * @returns {SinkState}
 */
function worstOf(pairs) {
  return pairs.toSorted((a, b) => rankOf(a.state) - rankOf(b.state))[0]?.state ?? "healthy";
}

/**
 * @param {Pair[]} pairs
 * @returns {Counts}
 */
function sumOf(pairs) {
  const sum = { delivered: 0, filtered: 0, parked: 0 };
  for (const pair of pairs) {
    sum.delivered += pair.delivered;
    sum.filtered += pair.filtered;
    sum.parked += pair.parked;
  }
  return sum;
}

/** @param {Pair[]} pairs */
function countsOf(pairs) {
  const { delivered, filtered, parked } = sumOf(pairs);
  return h("div.flow-counts", {},
    h("span", {}, `${compact(delivered)} delivered`),
    filtered > 0 && h("span", {}, `${compact(filtered)} filtered`),
    parked > 0 && h("span.toned.warn", {}, `${compact(parked)} parked`));
}

/** @param {Box} box */
function tableBox(box) {
  const state = worstOf(box.flat());
  const examples = box.length > 1 && namesOf(box).slice(0, 3).join(", ") + (box.length > 3 ? ", …" : "");
  const head = h("div.flow-head", {}, h("strong", {}, titleOf(box)), state !== "healthy" && badge(sinkLooks[state]));
  return h("li", {}, h(examples ? "div.flow-box.several" : "div.flow-box", {},
    head, examples && h("div.flow-examples", {}, examples), countsOf(box.flat())));
}

/**
 * @param {Sink} sink
 * @param {Pair[]} pairs
 */
function sinkBox(sink, pairs) {
  const own = pairs.filter((pair) => pair.sink === sink.name);
  const head = h("div.flow-head", {}, h("strong", {}, sink.name), badge(sinkLooks[sink.state]));
  return h("li", {}, h("a.flow-box", { href: sinkAddress(sink.name) }, head, countsOf(own)));
}

/** @param {{box: Box, sink: Sink, between: Pair[], from: string, to: string}} line */
function line({ box, sink, between, from, to }) {
  const state = worstOf(between);
  const { delivered, filtered, parked } = sumOf(between);
  const counts = `${count(delivered)} delivered, ${count(filtered)} filtered, ${count(parked)} parked`;
  const tooltip = h("title", {}, `${titleOf(box)} → ${sink.name}: ${sinkLooks[state].label}. ${counts}`);
  return h(`path.${sinkLooks[state].tone}`, { "data-state": state, d: `M0,${from}C50,${from} 50,${to} 100,${to}` }, tooltip);
}

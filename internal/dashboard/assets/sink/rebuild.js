import { actionButton } from "../lib/actions.js";
import { json } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { aside, badge, card, empty, excerpt, progressBar, when } from "../lib/parts.js";
import { isActive } from "../lib/states.js";
import { Listing, table } from "../lib/table.js";

const listing = new Listing(8);

addEventListener("hashchange", () => listing.find(""));

/** @type {Record<string, Look>} */
const looks = {
  pending: { tone: "busy", label: "Requested" },
  opening: { tone: "busy", label: "Opening" },
  filling: { tone: "busy", label: "Filling" },
  swapping: { tone: "busy", label: "Swapping" },
  held: { tone: "bad", label: "Needed" },
  done: { tone: "good", label: "Rebuilt" },
  canceled: { tone: "plain", label: "Canceled" },
  failed: { tone: "bad", label: "Failed" },
};

/** @param {Index} index */
const isRebuilding = (index) => looks[index.rebuild ?? ""]?.tone === "busy";

/**
 * @param {Sink} sink
 * @param {SinkDetail} detail
 * @param {Stats} stats
 */
export function indexesCard(sink, { indexes, store_error }, stats) {
  if (store_error) return card("Indexes", empty(store_error));
  if (indexes.length === 0) return undefined;
  /** @param {Index} index */
  const backfillsOf = (index) => stats.backfill.filter((b) => b.rebuild === index.name && b.sinks.includes(sink.name) && isActive(b));
  const activeFirst = indexes.toSorted((a, b) => Number(isRebuilding(b)) - Number(isRebuilding(a)));
  const found = listing.matching(activeFirst, (index) => [index.name, ...index.tables].join(" "));
  const list = listing.paged(found, (page) => table(page, (index) => index.name, [
    ["Index", "name", (index) => index.name],
    ["Tables", "text", (index) => (index.tables.length > 3 ? plural(index.tables.length, "table") : index.tables.join(", "))],
    ["Last rebuild", "short", lastRebuild],
    ["Progress", "text", (index) => progress(index, backfillsOf(index))],
    ["Actions", "buttons", (index) => buttonFor(sink, index, backfillsOf(index)[0])],
  ]));
  return card("Indexes", list, listing.searchBox("Find an index", indexes.length));
}

/** @param {Index} index */
function lastRebuild({ rebuild = "", since }) {
  const look = looks[rebuild];
  return look ? h("div", {}, badge(look), since && aside(when(since))) : h("span.muted", {}, "Never");
}

/**
 * @param {Index} index
 * @param {Backfill[]} backfills
 */
function progress(index, backfills) {
  if (index.note) return excerpt(index.note);
  if (backfills.length === 0) return undefined;
  if (backfills.every((b) => b.state === "pending")) return "Waiting for a backfill job.";
  const copied = backfills.reduce((sum, b) => sum + b.rows_copied, 0);
  const expected = backfills.reduce((sum, b) => sum + Math.max(b.rows_estimated, b.rows_copied), 0);
  return h("div", {}, `${count(copied)} of about ${plural(expected, "row")}`, progressBar(copied, Math.max(expected, 1), "Progress"));
}

/**
 * @param {Sink} sink
 * @param {Index} index
 * @param {Backfill | undefined} backfill
 */
function buttonFor(sink, index, backfill) {
  const options = { subject: `rebuild ${sink.name} ${index.name}`, about: index.name };
  if (!isRebuilding(index)) return actionButton("Rebuild…", options, () => rebuild(sink, index));
  return actionButton("Cancel", { ...options, disabled: !backfill }, async () => {
    const answer = await json("backfill/cancel", { id: backfill?.id });
    return answer.tables > 0 ? `The rebuild of ${index.name} is canceled.` : "The swap has begun, so the rebuild will finish.";
  });
}

/**
 * @param {Sink} sink
 * @param {Index} index
 */
function rebuild(sink, index) {
  const content = [
    h("p", {}, "A fresh index is filled while the live one follows the stream. The two are then swapped, and the old one is deleted."),
    h("p.muted", {}, "Until then the server holds the index twice. A document that something else wrote into the old one is lost."),
  ];
  return dialog(`Rebuild ${index.name}?`, content, {
    label: "Rebuild",
    style: "primary",
    async run() {
      await json("sinks/rebuild", { sink: sink.name, index: index.name });
      return `The rebuild of ${index.name} is requested.`;
    },
  });
}

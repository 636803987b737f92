import { actionButton } from "../lib/actions.js";
import { json } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { field, select, textInput, textOf } from "../lib/fields.js";
import { ago, clock, compareNames, count, quotedName, tableName } from "../lib/format.js";
import { parkedLink } from "../lib/links.js";
import { badge, card, empty, excerpt, progressBar, prose } from "../lib/parts.js";
import { isActive, jobLook } from "../lib/states.js";
import { Listing, table } from "../lib/table.js";

const listing = new Listing(5);

/**
 * @param {Sink} sink
 * @param {Replays | string} answer is a string if it could not be had
 * @param {Pair[]} pairs
 */
export function replayCard(sink, answer, pairs) {
  if (typeof answer === "string") return card("Replay", empty(answer));
  const { start, note } = answer.window;
  const own = answer.replays.filter((replay) => replay.sink === sink.name);
  const reach = start ? `It can go back to ${clock(start)} (${ago(start)}).` : "None can be made now:";
  const about = h("p.muted", {}, `A replay sends past changes again, in order. ${reach} `, prose(note));
  const content = [about, own.length > 0 && listing.paged(own, replayTable)];
  return card("Replay", content, !!start && actionButton("Replay…", { subject: `replay ${sink.name}` }, () => ask(sink, start, pairs)));
}

/** @param {Replay[]} replays */
function replayTable(replays) {
  return table(replays, (replay) => String(replay.id), [
    ["Changes", "name", (replay) => `${clock(replay.since)} to ${clock(replay.until)}`],
    ["Tables", "text", (replay) => replay.tables?.join(", ").replaceAll('"', "") || "All"],
    ["State", "short", (replay) => badge(jobLook(replay))],
    ["Sent", "number", (replay) => count(replay.sent)],
    ["Parked", "number", (replay) => parkedLink(replay.parked, replay.sink)],
    ["Progress", "text", progress],
    ["Actions", "buttons", (replay) => isActive(replay) && cancelButton(replay)],
  ]);
}

/** @param {Replay} replay */
function progress({ state, note, since, until, reached }) {
  if (note) return excerpt(note);
  if (state !== "running" || !reached) return undefined;
  const start = Date.parse(since);
  return h("div", {}, `Up to ${clock(reached)}`, progressBar(Date.parse(reached) - start, Date.parse(until) - start, "Progress"));
}

/** @param {Replay} replay */
function cancelButton({ id }) {
  return actionButton("Cancel", { subject: `cancel replay ${id}`, about: `replay ${id}` }, async () => {
    /** @type {Replay} */
    const ended = await json("replay/cancel", { id });
    return ended.state === "canceled" ? "The replay is canceled." : "The replay had already ended.";
  });
}

/**
 * @param {Sink} sink
 * @param {string} start
 * @param {Pair[]} pairs
 */
function ask(sink, start, pairs) {
  /** @type {[string, string][]} */
  const tables = pairs.map((pair) => [quotedName(pair), tableName(pair)]);
  tables.sort((a, b) => compareNames(a[1], b[1]));
  const content = [
    h("p", {}, "It gets these changes again, with their original ids and today's masks, while live delivery goes on."),
    h("p.muted", {}, "Write how long ago, such as 15m or 2h, or a time. The earliest is ",
      h("code.unbroken", {}, start), ` (${ago(start)}).`),
    field("Since", textInput({ name: "since", required: true })),
    field("Until", textInput({ name: "until", placeholder: "now" })),
    field("Table", select({ name: "table" }, [["", "Every table that it takes"], ...tables])),
  ];
  return dialog(`Replay to ${sink.name}`, content, {
    label: "Replay",
    style: "primary",
    async run(form) {
      const chosen = textOf(form, "table");
      await json("replay", { sink: sink.name, since: textOf(form, "since"), until: textOf(form, "until"), tables: chosen ? [chosen] : [] });
      return "The replay is requested.";
    },
  });
}

// Shows a sink's live events. Each watch takes a replication slot, so one is opened only on request and never renewed unasked.
import { button } from "../lib/actions.js";
import { messageOf, Refusal, send, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, plural } from "../lib/format.js";
import { aside, badge, card, prose } from "../lib/parts.js";
import { jsonBlock, parseKeeping } from "../lib/rawjson.js";
import { redraw } from "../lib/updates.js";

const mostKept = 50;

/**
 * @typedef {object} Watch
 * @property {"starting" | "watching" | "ended"} state
 * @property {AbortController} controller
 * @property {{number: number, message: Message}[]} latest the newest first
 * @property {number} seen
 * @property {string} problem
 */

/** @type {Watch | undefined} */
let watch;
let isDrawDue = false;

addEventListener("hashchange", () => {
  watch?.controller.abort();
  watch = undefined;
});

/** @param {Sink} sink */
export function tailCard(sink) {
  const isOpen = watch && watch.state !== "ended";
  const toggle = isOpen ? button("Stop watching", {}, () => watch?.controller.abort()) : button("Watch", {}, () => start(sink));
  const about = "Watch changes for 45 seconds as this sink gets them, after its filters and masks.";
  if (!watch) return card("Live events", h("p.muted", {}, about), toggle);
  const feed = watch.latest.length > 0 && h("ol.feed", { "aria-label": "Events, the newest first" }, ...watch.latest.map(item));
  return card("Live events", [status(watch), feed], toggle);
}

/** @param {Watch} watch */
function status({ state, seen, problem }) {
  const tally = ` ${plural(seen, "event")}${seen > mostKept ? `, of which the latest ${mostKept} are shown` : ""}.`;
  if (problem) return h("p.error", { role: "alert" }, prose(problem));
  if (state === "starting") return h("p", {}, badge({ tone: "plain", label: "Starting" }), " It waits for the open transactions to end.");
  if (state === "watching") return h("p", {}, badge({ tone: "busy", label: "Watching" }), tally);
  return h("p", {}, badge({ tone: "plain", label: "Ended" }), tally);
}

/** @param {{number: number, message: Message}} kept */
function item({ number, message }) {
  const summary = h("summary", {},
    message.time && h("span.muted", {}, `${clock(message.time)} `),
    h("strong", {}, message.operation),
    ` ${message.table} `,
    h("code.muted", {}, message.document_id ?? message.id));
  const content = [
    message.key && aside("Goes to ", h("code", {}, message.key)),
    message.payload && jsonBlock(message.payload, "The event"),
  ];
  return h("li", { "data-key": String(number) }, h("details", {}, summary, ...content), message.notice && aside(prose(message.notice)));
}

/** @param {Sink} sink */
async function start(sink) {
  /** @type {Watch} */
  const mine = { state: "starting", controller: new AbortController(), latest: [], seen: 0, problem: "" };
  watch = mine;
  redraw();
  try {
    const response = await send(withQuery("tail", { sink: sink.name }), undefined, mine.controller.signal);
    mine.state = "watching";
    redraw();
    for await (const line of linesOf(response)) keep(mine, line);
  } catch (error) {
    if (!mine.controller.signal.aborted) mine.problem = messageOf(error);
  }
  mine.state = "ended";
  redraw();
}

/** @param {Response} response */
async function* linesOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * @param {Watch} into
 * @param {string} line
 */
function keep(into, line) {
  const message = parseKeeping(line, ["payload"]);
  if (message.error) throw new Refusal(message.error);
  into.seen++;
  into.latest = [{ number: into.seen, message }, ...into.latest.slice(0, mostKept - 1)];
  drawSoon();
}

/** Events can come far faster than a page can be drawn. */
function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  setTimeout(() => {
    isDrawDue = false;
    redraw();
  }, 200);
}

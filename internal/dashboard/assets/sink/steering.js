// Says what is holding a sink up, and offers the way on: pause, resume, skip, and accepting a gap.
import { actionButton } from "../lib/actions.js";
import { json } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { ago, clock, plural } from "../lib/format.js";
import { lettersAddress } from "../lib/links.js";
import { excerpt, facts, notice, prose } from "../lib/parts.js";
import { heldWAL, onlyTrusted } from "../lib/states.js";

/**
 * @param {Sink} sink
 * @param {Stats} stats
 */
export function pauseButton(sink, stats) {
  const subject = `pause ${sink.name}`;
  if (sink.paused_at) return actionButton("Resume", { subject, style: "primary" }, () => resume(sink));
  return actionButton("Pause", { subject }, () => pause(sink, stats));
}

/**
 * @param {Sink} sink
 * @param {Stats} stats
 */
function pause(sink, stats) {
  const content = [
    h("p", {}, "It gets nothing until it is resumed. Its changes wait in the source, and the other sinks go on."),
    h("p.muted", {}, prose(riskOfWaiting(stats))),
  ];
  return dialog(`Pause ${sink.name}?`, content, {
    label: "Pause",
    style: "primary",
    async run() {
      await json("sinks/pause", { sink: sink.name });
      return `${sink.name} is paused.`;
    },
  });
}

/** @param {Stats} stats */
function riskOfWaiting(stats) {
  if (stats.wal_budget_bytes > 0) return "If the waiting changes outgrow the WAL budget, the relay gives them up.";
  return "The waiting changes can fill the source's disk. `CDC_WAL_BUDGET` sets a limit.";
}

/** @param {Sink} sink */
async function resume(sink) {
  await json("sinks/resume", { sink: sink.name });
  return `${sink.name} is resumed.`;
}

/**
 * @param {Sink} sink
 * @param {Stats} stats
 * @returns {Child[]}
 */
export function notices(sink, stats) {
  const holding = h("p", {}, `${heldWAL(sink, stats)} `, prose(riskOfWaiting(stats)));
  return [
    sink.gap && gapNotice(sink, sink.gap, stats),
    sink.paused_at && notice("busy", `Paused ${ago(sink.paused_at)}.`, [holding]),
    !sink.healthy && failureNotice(sink, stats),
    sink.parked > 0 && parkedNotice(sink),
  ];
}

/**
 * @param {Sink} sink
 * @param {NonNullable<Sink["gap"]>} gap
 * @param {Stats} stats
 */
function gapNotice(sink, gap, stats) {
  const range = `from about ${clock(gap.oldest)} to ${clock(gap.newest)}`;
  const advice = "They were given up to keep to the WAL budget. Bring its consumers up to date, as with a backfill, and accept the gap.";
  const accept = () => dialog("Accept the gap?", [
    h("p", {}, `${sink.name} will never get the changes ${range}. Readiness stops failing for them.`),
    facts([["After", h("code", {}, gap.from)], ["Before", h("code", {}, gap.to)]]),
  ], {
    label: "Accept the gap",
    style: "danger",
    async run() {
      await json("sinks/accept-gap", { sink: sink.name });
      return "The gap is accepted.";
    },
  });
  const action = stats.trusted && actionButton("Accept the gap…", { subject: `gap ${sink.name}` }, accept);
  return notice("bad", `It missed the changes ${range}.`, [h("p", {}, advice)], action);
}

/**
 * @param {Sink} sink
 * @param {Stats} stats
 */
function failureNotice(sink, stats) {
  const { stuck } = sink;
  const lines = [
    h("p", {}, prose(sink.last_error ?? `The error is ${onlyTrusted}.`)),
    sink.breaker_state === "open" && h("p", {}, "Its circuit breaker is open, so the relay waits before it tries again."),
  ];
  if (!stuck) return notice("bad", "It is failing.", lines);
  const action = stats.trusted && actionButton("Skip this event…", { subject: `skip ${sink.name}` }, () => skip(sink, stuck));
  return notice("bad", `It is stuck at event ${stuck.event_id} of ${stuck.table}.`, lines, action);
}

/**
 * The request names the event, so it cannot skip another at which the sink has stuck since.
 * @param {Sink} sink
 * @param {NonNullable<Sink["stuck"]>} stuck
 */
function skip(sink, stuck) {
  const content = [
    h("p", {}, `It is parked as a dead letter, which you can retry later, and ${sink.name} goes on with the next.`),
    facts([["Event", h("code", {}, stuck.event_id)], ["Table", stuck.table], ["Error", sink.last_error && excerpt(sink.last_error)]]),
  ];
  return dialog("Skip this event?", content, {
    label: "Skip",
    style: "danger",
    async run() {
      const answer = await json("sinks/skip", { sink: sink.name, event_id: stuck.event_id });
      if (answer.parked) return `Event ${stuck.event_id} is parked.`;
      return `Event ${stuck.event_id} will be parked when the relay next gets to it.`;
    },
  });
}

/** @param {Sink} sink */
function parkedNotice(sink) {
  const cause = sink.parked_error && h("p", {}, excerpt(sink.parked_error));
  const link = h("a.button", { href: lettersAddress(sink.name) }, "See the dead letters");
  return notice("warn", `It lacks ${plural(sink.parked, "parked event")}.`, [cause], link);
}

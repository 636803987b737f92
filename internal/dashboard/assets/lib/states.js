// Puts states into words, the same ones on every page.
import { bytes, duration } from "./format.js";

export const onlyTrusted = "shown only on localhost, or with CDC_API_TOKEN";

/**
 * The states of a sink, and of a table in one, those that most need attention first.
 * @type {Record<SinkState, Look>}
 */
export const sinkLooks = {
  gap: { tone: "bad", label: "Gap" },
  stale: { tone: "bad", label: "Stale" },
  failing: { tone: "bad", label: "Failing" },
  stalled: { tone: "bad", label: "Stalled" },
  parked: { tone: "warn", label: "Some parked" },
  catching_up: { tone: "warn", label: "Catching up" },
  behind: { tone: "warn", label: "Behind" },
  syncing: { tone: "busy", label: "Syncing" },
  paused: { tone: "busy", label: "Paused" },
  idle: { tone: "plain", label: "Not in use" },
  healthy: { tone: "good", label: "Healthy" },
};

const byUrgency = Object.keys(sinkLooks);

/**
 * The lower a state's rank, the more it needs attention.
 * @param {SinkState} state
 */
export const rankOf = (state) => byUrgency.indexOf(state);

/** @type {Record<string, Look>} */
const jobLooks = {
  pending: { tone: "plain", label: "Queued" },
  running: { tone: "busy", label: "Running" },
  done: { tone: "good", label: "Done" },
  skipped: { tone: "warn", label: "Skipped" },
  failed: { tone: "bad", label: "Failed" },
  canceled: { tone: "plain", label: "Canceled" },
};

/**
 * Describes a backfill or a replay. One whose events were parked has not done its job, though it has ended.
 * @param {{state: string, parked?: number}} job
 * @returns {Look}
 */
export function jobLook({ state, parked }) {
  if (state === "done" && parked) return { tone: "warn", label: "Incomplete" };
  return jobLooks[state] ?? { tone: "plain", label: state };
}

/** @param {{state: string}} job */
export const isActive = ({ state }) => state === "pending" || state === "running";

/**
 * A relay that has lost its stream still knows how long changes have waited.
 * @param {Sink} sink
 * @param {Stats} stats
 */
export const lagOf = (sink, stats) => (stats.streaming || sink.lag_seconds > 0 ? duration(sink.lag_seconds) : "–");

/**
 * @param {number} size
 * @param {Stats} stats
 */
export const walOf = (size, stats) => (stats.streaming ? bytes(size) : "–");

/**
 * @param {Sink} sink
 * @param {Stats} stats
 */
export function heldWAL(sink, stats) {
  if (!stats.streaming) return "Its changes wait in the source.";
  return `It holds ${bytes(sink.lag_bytes)} of WAL, ${budgetOf(stats)}.`;
}

/** @param {Stats} stats */
export function budgetOf(stats) {
  return stats.wal_budget_bytes > 0 ? `of a budget of ${bytes(stats.wal_budget_bytes)}` : "with no budget set";
}

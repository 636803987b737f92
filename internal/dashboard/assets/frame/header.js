// Draws what surrounds every page: the relay's state, the tabs, the banners and the footer.
import { byId, h, render } from "../lib/dom.js";
import { ago, compact, duration } from "../lib/format.js";
import { sinkLink } from "../lib/links.js";
import { badge, notice, prose } from "../lib/parts.js";
import { heldWAL, onlyTrusted } from "../lib/states.js";
import { currentRoute, tabs } from "./routes.js";

/** The size of the dead-letter queue outlasts the relay, so its badge does too. */
let parked = 0;
let answeredAt = "";

/** @param {Stats} stats */
export function showStats(stats) {
  answeredAt = new Date().toISOString();
  if (!stats.store_error) parked = stats.dlq.entries;
  const { tone, label, headline } = stateOf(stats);
  const banner = headline && !pageSaysItAll(stats) && notice(tone, headline, reasonsOf(stats));
  showState({ tone, label }, [banner, pausedNotice(stats)]);
  byId("page").classList.remove("outdated");
  const uptime = duration(Math.max(1, stats.uptime_seconds));
  render(byId("slot"), [stats.slot_name]);
  render(byId("about"), [`Version ${stats.version} · up ${uptime} · publication ${stats.publication} · at ${stats.current_lsn}`]);
}

export function showDisconnected() {
  const since = answeredAt && `It last did ${ago(answeredAt)}, and the page shows how things stood then. `;
  showState({ tone: "bad", label: "Disconnected" }, [notice("bad", "The relay does not answer.", [h("p", {}, since, "Trying again.")])]);
  byId("page").classList.add("outdated");
}

export function showSignedOut() {
  showState({ tone: "plain", label: "Signed out" }, []);
}

/**
 * @param {Stats} stats
 * @returns {Look & {headline?: string}}
 */
function stateOf(stats) {
  if (stats.standby) return { tone: "busy", label: "Standby", headline: "Another relay holds the slot." };
  if (stats.stalled) return { tone: "bad", label: "Stalled", headline: "Changes are waiting in the source, and none are arriving." };
  if (!stats.streaming) return { tone: "bad", label: "Not streaming", headline: "The relay is not reading the source." };
  if (!stats.ready) return { tone: "warn", label: "Degraded", headline: "Streaming, but something needs attention." };
  return { tone: "good", label: "Streaming" };
}

/**
 * @param {Stats} stats
 * @returns {Child[]}
 */
function reasonsOf(stats) {
  if (stats.standby) return [h("p", {}, "This one takes over if it stops. Counts here are this relay's own.")];
  if (!stats.trusted) return [h("p", {}, `The reasons are ${onlyTrusted}.`)];
  const mostShown = 3;
  const lines = stats.reasons.map((reason) => h("p", {}, prose(reason)));
  const rest = lines.slice(mostShown);
  return [...lines.slice(0, mostShown), rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), ...rest)];
}

function shownSink() {
  const { hash, params } = currentRoute();
  return hash === "#sink" ? params.get("name") : null;
}

/**
 * A sink's page has notices of its own for its failure and its gap.
 * @param {Stats} stats
 */
function pageSaysItAll({ streaming, reasons }) {
  const sink = shownSink();
  /** @param {string} reason */
  const isOnPage = (reason) => reason.startsWith(`sink ${sink}: `) || reason.startsWith(`sink ${sink} missed `);
  return sink !== null && streaming && reasons.length > 0 && reasons.every(isOnPage);
}

/**
 * A pause does not fail readiness, so nothing else would keep it from being forgotten.
 * @param {Stats} stats
 */
function pausedNotice(stats) {
  const paused = stats.sinks.filter((sink) => sink.paused_at && sink.name !== shownSink());
  if (paused.length === 0) return undefined;
  const lines = paused.map((sink) => h("p", {}, sinkLink(sink.name), ` was paused ${ago(sink.paused_at ?? "")}. ${heldWAL(sink, stats)}`));
  return notice("busy", paused.length === 1 ? "A sink is paused." : `${paused.length} sinks are paused.`, lines);
}

/**
 * @param {Look} look
 * @param {Child[]} banners
 */
function showState(look, banners) {
  document.title = `${look.label} · ${currentRoute().title} · walrelay`;
  render(byId("state"), [badge(look)]);
  render(byId("banner"), banners);
  showTabs();
}

export function showTabs() {
  const current = currentRoute().hash;
  const links = tabs.map((tab) => {
    const waiting = tab.hash === "#dead-letters" && parked > 0 && badge({ tone: "warn", label: compact(parked) });
    return h("a", { href: tab.hash, "aria-current": tab.hash === current && "page" }, tab.title, waiting);
  });
  render(byId("tabs"), links);
}

import { actionButton } from "../lib/actions.js";
import { json } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, quotedName, tableName } from "../lib/format.js";
import { aside, badge, card, prose, when } from "../lib/parts.js";
import { Listing, table } from "../lib/table.js";

const listing = new Listing(8);

/**
 * @param {Sink} sink
 * @param {Verification | undefined} latest
 */
export function verifyCard(sink, latest) {
  const subject = `verify ${sink.name}`;
  const verify = actionButton("Verify", { subject }, () => start(sink, false));
  if (!latest) {
    const about = "Compares every document with its row, after filters and masks. It changes nothing, and delivery goes on.";
    return card("Verification", h("p.muted", {}, about), verify);
  }
  if (!latest.ended_at) {
    const running = badge({ tone: "busy", label: latest.repair ? "Repairing" : "Verifying" });
    const status = h("p", {}, running, " Started ", when(latest.started_at), ". You can leave this page.");
    return card("Verification", status, actionButton("Cancel", { subject, about: "the verification" }, () => cancel(sink)));
  }

  const findings = (latest.findings ?? []).toSorted((a, b) => driftOf(b) - driftOf(a));
  const needsRepair = findings.some((finding) => finding.remaining > 0);
  const [look, verdict] = verdictOf(latest, findings);
  const ended = h("span.muted", {}, " Ended ", when(latest.ended_at), ".");
  const content = [
    h("p", {}, badge(look), " ", h("span", { role: "status" }, prose(verdict)), ended),
    findings.length > 0 && listing.paged(findings, findingTable),
  ];
  const repair = needsRepair && actionButton("Repair", { subject, style: "primary" }, () => start(sink, true));
  return card("Verification", content, verify, repair);
}

/** @param {Finding} finding */
const driftOf = (finding) => finding.missing.count + finding.stale.count + finding.extra.count;

/**
 * @param {Verification} verification
 * @param {Finding[]} findings
 * @returns {[Look, string]}
 */
function verdictOf({ error, repair }, findings) {
  /** @param {(finding: Finding) => number} countOf */
  const total = (countOf) => findings.reduce((sum, finding) => sum + countOf(finding), 0);
  const remaining = total((finding) => finding.remaining);
  const unchecked = total((finding) => finding.unchecked);
  const caveat = unchecked > 0 ? ` ${plural(unchecked, "row")} kept changing, or the rules reject them, and went unchecked.` : "";
  /** @type {Look} */
  const drift = { tone: "bad", label: "Drift" };
  if (error) return [{ tone: "warn", label: "Not finished" }, `${error}.`];
  if (remaining > 0 && repair) return [drift, `${plural(remaining, "document")} could not be repaired: see the relay's log.`];
  if (remaining > 0) return [drift, `Found ${plural(remaining, "wrong document")}.${caveat}`];
  if (total(driftOf) > 0) return [{ tone: "good", label: "Repaired" }, `Put ${plural(total(driftOf), "document")} right.${caveat}`];
  return [{ tone: "good", label: "No drift" }, `Compared ${plural(total((finding) => finding.rows), "row")}.${caveat}`];
}

/** @param {Finding[]} findings */
function findingTable(findings) {
  return table(findings, quotedName, [
    ["Table", "name", tableName],
    ["Rows", "number", (finding) => count(finding.rows)],
    ["Missing", "number", (finding) => count(finding.missing.count)],
    ["Stale", "number", (finding) => count(finding.stale.count)],
    ["Extra", "number", (finding) => count(finding.extra.count)],
    ["Unchecked", "number", (finding) => count(finding.unchecked)],
    ["Examples", "text", (finding) => driftOf(finding) > 0 && examples(finding)],
  ]);
}

/** @param {Finding} finding */
function examples({ missing, stale, extra }) {
  const lines = Object.entries({ missing, stale, extra }).map(([kind, drift]) => {
    return drift.examples && aside(`${kind} ids: `, h("code", {}, drift.examples.slice(0, 5).join(", ")));
  });
  return h("div", {}, ...lines);
}

/**
 * @param {Sink} sink
 * @param {boolean} repair
 */
async function start(sink, repair) {
  await json("sinks/verify", { sink: sink.name, repair });
  return undefined;
}

/** @param {Sink} sink */
async function cancel(sink) {
  const answer = await json("sinks/verify/cancel", { sink: sink.name });
  return answer.canceled ? "The verification is canceled." : "The verification had already ended.";
}

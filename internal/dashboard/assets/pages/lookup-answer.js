// Lays out the answer to a look-up.
import { h } from "../lib/dom.js";
import { lettersAddress } from "../lib/links.js";
import { aside, badge, card, facts, notice, prose, when } from "../lib/parts.js";
import { jsonBlock } from "../lib/rawjson.js";
import { table } from "../lib/table.js";

/** @type {Record<Explanation["row"], Look>} */
const rowLooks = {
  found: { tone: "good", label: "the row exists" },
  not_found: { tone: "warn", label: "there is no such row" },
  unpublished: { tone: "warn", label: "the row exists, and the publication's row filter leaves it out" },
  not_read: { tone: "plain", label: "no row was read, so only the table is explained" },
};

/** @type {Record<Verdict, Look>} */
const verdictLooks = {
  sent: { tone: "good", label: "Would be sent" },
  filtered: { tone: "warn", label: "Filtered out" },
  never: { tone: "plain", label: "Never sent" },
  depends: { tone: "busy", label: "Depends on the change" },
  fails: { tone: "bad", label: "The rules fail" },
};

/** @type {Record<HeldDocument["state"], Look>} */
const documentLooks = {
  in_step: { tone: "good", label: "The right document" },
  absent: { tone: "good", label: "Nothing, rightly" },
  kept: { tone: "plain", label: "An earlier document" },
  missing: { tone: "bad", label: "No document" },
  stale: { tone: "bad", label: "A different document" },
  extra: { tone: "bad", label: "A leftover document" },
  unknown: { tone: "warn", label: "Unknown" },
};

/** @param {Explanation} explanation */
export function explanationCards({ table, key, row, notes = [], sinks }) {
  const { tone, label } = rowLooks[row];
  const name = [table, (key ?? []).map((part) => `${part.column}=${part.value}`).join(", ")].join(" ").trim();
  const summary = notice(tone, `${name}: ${label}.`, notes.map((note) => h("p", {}, prose(note))));
  const takersFirst = sinks.toSorted((a, b) => Number(b.takes) - Number(a.takes));
  return [h("div", { role: "status" }, summary), ...takersFirst.map(sinkCard)];
}

/** @param {SinkExplanation} sink */
function sinkCard(sink) {
  const now = facts([
    ...outcomeFacts(sink, sink.format),
    ["Holds now", sink.document && held(sink.document)],
    ["Dead letters", sink.dead_letters && deadLetters(sink)],
  ]);
  if (!sink.preview) return card(sink.name, now, badge(lookOf(sink)));
  const today = h("div", {}, h("div.subhead", {}, h("h3", {}, "With today's rules")), now);
  const columns = h("div.columns", {}, today, preview(sink.preview, sink.format));
  return card(sink.name, columns, badge(lookOf(sink)));
}

/**
 * @param {NonNullable<SinkExplanation["preview"]>} outcome
 * @param {string} format
 */
function preview(outcome, format) {
  const head = h("div.subhead", {}, h("h3", {}, "With the other rules"), badge(lookOf(outcome)));
  if (outcome.same && !outcome.notes) return h("div", {}, head, h("p.muted", {}, "Nothing changes for this row."));
  const changes = outcome.differences && differenceTable(outcome.differences, "Today", "Then");
  return h("div", {}, head, facts([["Changes", changes], ...outcomeFacts(outcome, format)]));
}

/**
 * @param {Outcome} outcome
 * @returns {Look}
 */
function lookOf({ takes, verdict }) {
  if (!takes) return { tone: "plain", label: "Does not take this table" };
  return verdict ? verdictLooks[verdict] : { tone: "good", label: "Takes this table" };
}

/**
 * @param {Outcome} outcome
 * @param {string} format
 * @returns {[string, Child][]}
 */
function outcomeFacts({ why, filters, operations, error, messages = [], notes }, format) {
  return [
    ["Why", why && prose(why)],
    ["Filter", filters && lines(filters.map((filter) => h("code", {}, filter)))],
    ["Operations", operations && operationsOf(operations)],
    ["Error", error && h("span.error", {}, prose(error))],
    ...messages.flatMap((message) => messageFacts(message, format === "document" ? "Document" : "Event")),
    ["Notes", notes && lines(notes.map(prose))],
  ];
}

/** @param {Child[]} children */
const lines = (children) => h("div", {}, ...children.map((child) => h("div", {}, child)));

/**
 * Says what becomes of each operation, unless that is the same for all.
 * @param {Record<string, Verdict>} operations
 */
function operationsOf(operations) {
  const verdicts = [...new Set(Object.values(operations))];
  if (verdicts.length < 2) return undefined;
  return lines(verdicts.map((verdict) => {
    const alike = Object.keys(operations).filter((operation) => operations[operation] === verdict);
    return `${alike.join(", ")}: ${verdictLooks[verdict].label.toLowerCase()}`;
  }));
}

/**
 * @param {Message} message
 * @param {string} noun
 * @returns {[string, Child][]}
 */
function messageFacts({ key, document_id, record_key, payload, notice }, noun) {
  return [
    ["Goes to", key && h("code", {}, key)],
    ["Document id", document_id && document_id !== key && h("code", {}, document_id)],
    ["Record key", record_key && h("code", {}, record_key)],
    [noun, payload && jsonBlock(payload, noun)],
    ["Notice", notice && prose(notice)],
  ];
}

/** @param {HeldDocument} document */
function held({ state, held, differences, error, remedy }) {
  return h("div", {},
    badge(documentLooks[state]),
    error && h("p.error", {}, prose(error)),
    differences && differenceTable(differences, "It holds", "It should hold"),
    remedy && h("p", {}, prose(remedy)),
    held && state !== "in_step" && h("details", {}, h("summary", {}, "The stored document"), jsonBlock(held, "The stored document")));
}

/**
 * @param {Difference[]} differences
 * @param {string} fromHeading
 * @param {string} toHeading
 */
function differenceTable(differences, fromHeading, toHeading) {
  /** @param {RawJSON | undefined} value */
  const show = (value) => (value ? h("code", {}, value) : h("span.muted", {}, "absent"));
  return table(differences, (difference) => difference.field, [
    ["Field", "name", (difference) => difference.field],
    [fromHeading, "text", (difference) => show(difference.from)],
    [toHeading, "text", (difference) => show(difference.to)],
  ]);
}

/** @param {SinkExplanation} sink */
function deadLetters({ name, dead_letters = [] }) {
  return lines(dead_letters.map((letter) => h("div", {},
    h("a", { href: lettersAddress(name) }, letter.id),
    aside(`${letter.operation}, `, when(letter.last_failed_at), `: ${letter.error}`))));
}

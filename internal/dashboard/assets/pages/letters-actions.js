import { json, Refusal, send, withQuery } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, plural, tableName } from "../lib/format.js";
import { facts, when } from "../lib/parts.js";
import { jsonBlock, parseKeeping } from "../lib/rawjson.js";

/** @param {DeadLetter} letter */
export function describeLetter(letter) {
  return `${letter.operation} of ${tableName(letter)} ${letter.key ?? letter.id}`;
}

/**
 * @param {DeadLetter} letter
 * @returns {[string, Child][]}
 */
function identityOf(letter) {
  return [
    ["Sink", letter.sink],
    ["Event", `${letter.operation} of ${tableName(letter)}`],
    ["Key", letter.key && h("code", {}, letter.key)],
    ["Id", h("code", {}, letter.id)],
  ];
}

/** @param {DeadLetter} listed */
export async function inspect(listed) {
  const response = await send(withQuery("dlq/entry", { id: listed.id }));
  /** @type {DeadLetter & {event: RawJSON}} */
  const letter = parseKeeping(await response.text(), ["event"]);
  const about = facts([
    ...identityOf(letter),
    ["Error", h("span.error", {}, letter.error)],
    ["Failed", h("span", {}, `${plural(letter.attempts, "time")}, last `, when(letter.last_failed_at))],
  ]);
  const wantsDiscard = "discard";
  const answer = await dialog("Dead letter", [about, jsonBlock(letter.event, "The event")],
    { label: "Discard…", style: "danger", run: async () => wantsDiscard },
    { label: "Retry", style: "primary", run: () => retry(letter) });
  return answer === wantsDiscard ? discard(letter) : answer;
}

/** @param {DeadLetter} letter */
function discard(letter) {
  return dialog("Discard this event?", [h("p", {}, `${letter.sink} will never get it.`), facts(identityOf(letter))], {
    label: "Discard",
    style: "danger",
    async run() {
      await json("dlq/discard", { id: letter.id });
      return `Discarded the ${describeLetter(letter)}.`;
    },
  });
}

/** @param {DeadLetter} letter */
export async function retry(letter) {
  await json("dlq/retry", { id: letter.id });
  return `Delivered the ${describeLetter(letter)}.`;
}

/** @param {{sink: string, table: string}} filter */
export async function retryAll(filter) {
  /** @type {RetryResult} */
  const result = await json("dlq/retry", { ...filter, all: true });
  const held = Object.entries(result.held ?? {}).map(([sink, reason]) => ` Entries of ${sink} stay queued: ${reason}.`);
  const summary = `${count(result.succeeded)} delivered, ${count(result.failed)} failed.${held.join("")}`;
  if (result.failed > 0 || held.length > 0) throw new Refusal(summary);
  return summary;
}

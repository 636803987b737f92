// Asks the relay what each sink makes of one row.
import { button } from "../lib/actions.js";
import { messageOf, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, suggestions, textInput, valueOf } from "../lib/fields.js";
import { tableNamesOf } from "../lib/pairs.js";
import { card, empty, prose } from "../lib/parts.js";
import { parseKeeping } from "../lib/rawjson.js";
import { onlyTrusted } from "../lib/states.js";
import { redraw } from "../lib/updates.js";
import { explanationCards } from "./lookup-answer.js";

const title = "Look up a row";

const question = { table: "", key: [""], rules: "" };
let isAsking = false;
let problem = "";
/** @type {Explanation | undefined} */
let explanation;

/** @type {Page} */
export async function lookup(stats) {
  if (!stats.trusted) return () => [card(title, empty(`Rows are ${onlyTrusted}.`))];
  const tables = tableNamesOf(stats);
  return () => [card(title, form(tables)), ...(explanation ? explanationCards(explanation) : [])];
}

/** @param {string[]} tables */
function form(tables) {
  const table = textInput({
    list: "lookup-tables",
    placeholder: "schema.table",
    required: true,
    value: question.table,
    input: (event) => (question.table = valueOf(event)),
  });
  return h("form", { submit },
    h("p.muted", {}, "See what each sink makes of one row, and what it holds of it. Nothing is changed or sent."),
    h("div.field-row", {},
      field("Table", table),
      h("div.field-row", {}, ...question.key.map(keyField)),
      button("Add a key column", { style: "quiet" }, addKeyField),
      h("button.primary", { "aria-disabled": isAsking && "true" }, "Look up")),
    suggestions("lookup-tables", tables),
    rulesField(),
    h("p.error", { role: "alert" }, problem && prose(problem)));
}

/**
 * @param {string} value
 * @param {number} i
 */
function keyField(value, i) {
  const input = textInput({ id: `key-${i}`, value, input: (event) => (question.key[i] = valueOf(event)) });
  return field(i === 0 ? "Key" : `Key, column ${i + 1}`, input);
}

function addKeyField() {
  question.key.push("");
  redraw();
  document.getElementById(`key-${question.key.length - 1}`)?.focus();
}

function rulesField() {
  const text = h("textarea", {
    rows: "8",
    spellcheck: "false",
    placeholder: "sinks:\n  billing:\n    type: webhook\n    tables:\n      public.orders: {filter: 'new.total > 100'}",
    input: (event) => (question.rules = valueOf(event)),
  }, question.rules);
  return h("details", {}, h("summary", {}, "Preview other rules"), field("Sink YAML to try beside the current rules", text));
}

/** @param {Event} event */
async function submit(event) {
  event.preventDefault();
  if (isAsking) return;
  isAsking = true;
  problem = "";
  redraw();
  try {
    explanation = await ask();
  } catch (error) {
    explanation = undefined;
    problem = messageOf(error);
  }
  isAsking = false;
  redraw();
}

/** @returns {Promise<Explanation>} */
async function ask() {
  const key = question.key.slice(0, question.key.findLastIndex(Boolean) + 1);
  const rules = question.rules.trim() && question.rules;
  const response = await send("explain", { table: question.table.trim(), key, rules });
  return parseKeeping(await response.text(), ["payload", "held", "from", "to"]);
}

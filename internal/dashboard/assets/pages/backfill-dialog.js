import { json, Refusal } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { field, select, suggestions, textInput, textOf, valueOf } from "../lib/fields.js";
import { plural } from "../lib/format.js";
import { tableNamesOf } from "../lib/pairs.js";

/** @param {Stats} stats */
export function askForBackfill(stats) {
  const tables = tableNamesOf(stats);
  const tableField = field("Table", textInput({ name: "table", list: "backfill-tables", placeholder: "schema.table", autofocus: true }));
  /** @param {Event} event */
  const change = (event) => tableField.toggleAttribute("hidden", valueOf(event) === "all");
  /** @type {[string, string][]} */
  const sinks = stats.sinks.map((sink) => [sink.name, sink.name]);
  const allTables = tables.length > 1 ? `All ${tables.length} tables` : "All tables";

  const content = [
    h("p.muted", {}, "Every row is sent to the sinks again, while streaming goes on."),
    h("div.choices", { role: "radiogroup", "aria-label": "What to backfill", change },
      h("label", {}, h("input", { type: "radio", name: "scope", value: "one", checked: true }), "One table"),
      h("label", {}, h("input", { type: "radio", name: "scope", value: "all" }), allTables)),
    tableField,
    suggestions("backfill-tables", tables),
    field("Sink", select({ name: "sink" }, [["", "Every sink that takes it"], ...sinks])),
  ];
  return dialog("Start a backfill", content, { label: "Start", style: "primary", run: start });
}

/** @param {FormData} form */
async function start(form) {
  const sink = textOf(form, "sink");
  if (form.get("scope") === "all") {
    const answer = await json("backfill", { all: true, sink });
    return `${plural(answer.tables, "backfill")} queued.`;
  }
  const table = textOf(form, "table");
  if (!table) throw new Refusal("Name a table, or choose all of them.");
  await json("backfill", { table, sink });
  return `The backfill of ${table} is queued.`;
}

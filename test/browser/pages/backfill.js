// Starting, canceling and repeating one backfill.
import assert from "node:assert/strict";
import { ask, button, checkLayout, dialog, doubleClick, page, press, relay, row, run, see, sent } from "../session.js";

await run(async () => {
  await page.goto(`${relay}/#backfill`);
  await see("where id <= 2");
  await see(/Incomplete.*2 parked: the receiver answered 400/, row("public.t"));
  await checkLayout("backfill");

  await ask("rename the table");
  await doubleClick(button("Run again"), "/backfill");
  await see(/where id <= 2\s*Queued\s*0\s*webhook\s*Cancel/, row("public.renamed"));
  await doubleClick(button("Cancel"), "/backfill/cancel");
  await see("Canceled", row("public.renamed"));

  await press("Start a backfill");
  const table = dialog.getByRole("combobox", { name: "Table" });
  await table.fill("public.renamd");
  await page.keyboard.press("Enter");
  await see("is not a table's name", dialog);
  sent("/backfill");
  assert.equal(await table.inputValue(), "public.renamd");
  await checkLayout("backfill-dialog");
  await table.fill("public.renamed");
  await dialog.getByRole("combobox", { name: "Sink" }).selectOption("redis-stream");
  await doubleClick(button("Start", dialog), "/backfill");
  await ask("run a job");
  await see(/Done.*3\s*redis-stream/, row("public.renamed"));
});

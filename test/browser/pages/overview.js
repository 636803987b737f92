// The overview and the backfills of 300 tables, and a source that stalls.
import assert from "node:assert/strict";
import {
  ask, button, card, checkLayout, confirm, dialog, doubleClick, open, page, press, refreshed, relay, row, run, see, sent,
} from "../session.js";

await run(async () => {
  const flow = card("Flow");
  const boxes = flow.getByRole("list", { name: "Tables" }).getByRole("listitem");
  await page.goto(relay);
  await see(/^29\d tables$/, flow);
  assert.ok((await boxes.count()) <= 6, "tables that fare alike share a box");
  await see(/^public.t\s*webhook\s*Some parked\s*4\s*5\s*1\s*the receiver answered 400/, flow);
  assert.match(await flow.getByRole("row").nth(1).innerText(), /Some parked/, "what needs attention comes first");
  await see(/Some parked\s*4\s*1.*the receiver answered 400/, row("webhook", card("Sinks")));
  await checkLayout("overview-300");

  await button("Next", flow).dblclick();
  await see("17–24 of 301", flow);
  await flow.getByRole("searchbox").pressSequentially("t29");
  await refreshed();
  await page.keyboard.type("9");
  await see("public.t299", boxes);
  assert.equal(await boxes.count(), 1);
  await card("Changes read").getByRole("searchbox").fill("t299");
  await see("public.t299", card("Changes read"));

  await open("Backfill");
  await press("Start a backfill");
  await page.keyboard.press("Enter");
  await see("Name a table, or choose all of them", dialog);
  sent();
  await dialog.getByLabel("All 300 tables").check();
  await doubleClick(button("Start", dialog), "/backfill");
  await see("1–15 of 300");
  await confirm("Cancel all", "Cancel them", "/backfill/cancel");
  await see("300 backfills canceled");
  await page.getByRole("searchbox").fill("t150");
  await press("Run again");
  await see("Queued", row("t150"));
  sent("/backfill");
  await page.getByRole("searchbox").fill("");
  assert.match(await page.getByRole("row").nth(1).innerText(), /t150\s+Queued/, "the active backfill comes first");
  await checkLayout("backfill-300");

  await open("Overview");
  await ask("freeze the sender");
  await see("Stalled", page.getByRole("banner"));
  await see(/Stalled.*\d s.*gone silent/, row("webhook", card("Sinks")));
});

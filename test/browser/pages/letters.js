// Telling dead letters apart, and retrying and discarding them while more arrive.
import assert from "node:assert/strict";
import {
  ask, button, card, checkLayout, dialog, doubleClick, focusedLabel, open, page, press, refreshed, relay, row, run, see, sent,
} from "../session.js";

const keys = () => page.locator("td.name code").allInnerTexts();

await run(async () => {
  await page.goto(`${relay}/#dead-letters`);
  await see("1–15 of 20");
  const before = await keys();
  await ask("park two more");
  await button("Show 2 new").waitFor();
  assert.deepEqual(await keys(), before, "the rows stay where they are");
  await checkLayout("letters");
  await press("Next");
  await see("18–22 of 22");
  await press("Previous");
  await press("Show 2 new");
  await see("id=9007199254740993");

  await press("Inspect INSERT of public.t id=9007199254740993");
  await see('"id": 9007199254740993', dialog);
  await see("<script>alert(1)</script>", dialog);
  await checkLayout("letter");
  await button("Discard…", dialog).dblclick();
  await see("Discard this event?", dialog);
  await see("id=9007199254740993", dialog);
  await see(/^webhook:\w+\/\w+:\d+$/, dialog);
  await doubleClick(button("Discard", dialog), "/dlq/discard");
  await see("1–15 of 21");

  await press("Retry INSERT of public.t id=19");
  await see("retry failed");
  sent("/dlq/retry");
  await refreshed();
  assert.equal(await focusedLabel(), "Retry INSERT of public.t id=19", "a refresh keeps the focus");

  await ask("mend the receiver");
  await press("Retry INSERT of public.t id=19");
  await row("id=19").waitFor({ state: "detached" });
  sent("/dlq/retry");
  assert.equal(await focusedLabel(), "Inspect INSERT of public.t id=18", "the focus goes to the next row");
  await doubleClick(button("Retry INSERT of public.t id=18"), "/dlq/retry");
  await press("Inspect INSERT of public.t id=17");
  await doubleClick(button("Retry", dialog), "/dlq/retry");

  await page.getByLabel("Filter by table").selectOption("public.u");
  await doubleClick(button("Retry these 1"), "/dlq/retry");
  await see("No dead letter matches");
  await page.getByLabel("Filter by table").selectOption("Every table");
  await page.getByLabel("Filter by sink").selectOption("webhook");
  await button("Retry these 17").waitFor();
  await page.getByLabel("Filter by sink").selectOption("Every sink");
  await doubleClick(button("Retry all"), "/dlq/retry");
  await see("17 delivered, 0 failed");
  await see("The queue is empty");

  await open("Overview");
  await see(/Healthy\s*21\s*0/, row("webhook", card("Sinks")));
  await see(/^public.t\s*webhook\s*Healthy\s*20\s*0\s*0$/, card("Flow"));
});

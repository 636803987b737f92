// An event sink's page: its rules and errors, skipping, live events, pausing, and a gap.
import assert from "node:assert/strict";
import { ask, button, card, checkLayout, confirm, doubleClick, open, page, press, relay, row, run, see } from "../session.js";

await run(async () => {
  await page.goto(relay);
  await open("billing");
  await see("body: redact", card("Rules"));
  await see('new.body != "<b>"', card("Rules"));
  await see(/It is stuck at event \S+:1 of public.t/);
  await see("503", card("Recent errors"));
  assert.doesNotMatch(await page.content(), /hunter2/);
  await checkLayout("sink-stuck");

  await confirm("Skip this event…", "Skip", "/sinks/skip");
  await see(/It is stuck at event \S+:2 of public.t/);
  await see("It lacks 1 parked event");
  await confirm("Skip this event…", "Skip", "/sinks/skip");
  await see("It lacks 2 parked events");

  const live = card("Live events");
  await button("Watch", live).dblclick();
  await see(/^Watching$/, live);
  await ask("insert a row");
  await live.getByText("INSERT").first().click();
  await see('"id": 9007199254740993', live);
  await see("[REDACTED]", live);
  await checkLayout("sink-watching");
  await press("Stop watching");
  await see("Ended", live);

  await confirm("Pause", "Pause", "/sinks/pause");
  await see(/It holds .* of WAL, of a budget of 4\sMiB/);
  await open("Overview");
  await see("A sink is paused");
  await see("Paused", row("billing", card("Sinks")));
  await ask("outgrow the budget");
  await see("It missed the changes", row("billing", card("Sinks")));
  await checkLayout("overview-gap");

  await open("billing");
  await button("Accept the gap…").waitFor();
  await checkLayout("sink-gap");
  await doubleClick(button("Resume"), "/sinks/resume");
  await button("Pause").waitFor();
  await ask("await the gap's end");
  await confirm("Accept the gap…", "Accept the gap", "/sinks/accept-gap");
  await see("Streaming", page.getByRole("banner"));
});

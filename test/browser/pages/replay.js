// Asking for a replay, canceling one, and seeing one through.
import { button, card, checkLayout, dialog, doubleClick, page, press, relay, run, see, sent } from "../session.js";

async function askForReplay() {
  await press("Replay…");
  await dialog.getByLabel("Since").fill(await dialog.locator("code").first().innerText());
}

await run(async () => {
  const replays = card("Replay");
  await page.goto(`${relay}/#sink?name=webhook`);
  await see("It can go back to", replays);
  await press("Replay…");
  await dialog.getByLabel("Since").fill("3h");
  await page.keyboard.press("Enter");
  await see("goes back only to", dialog);
  sent("/replay");
  await checkLayout("replay-dialog");
  await page.keyboard.press("Escape");

  // The receiver takes nothing of the first replay, which leaves time to cancel it.
  await askForReplay();
  await doubleClick(button("Replay", dialog), "/replay");
  await doubleClick(button("Cancel replay", replays), "/replay/cancel");
  await see("Canceled", replays);

  await askForReplay();
  await dialog.getByLabel("Table").selectOption("public.t");
  await doubleClick(button("Replay", dialog), "/replay");
  await see(/public.t\s*Done\s*3\s*0/, replays);
  await checkLayout("sink-replay");
});

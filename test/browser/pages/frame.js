// Signing in and out, the tabs, the theme, and relays that stand by, stop, or do not trust the client.
import assert from "node:assert/strict";
import { ask, card, checkLayout, open, otherRelay, page, press, relay, run, see } from "../session.js";

async function signIn(token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);

await run(async () => {
  await page.goto(relay);
  await signIn("open sesame");
  await see("It has a space in the middle");
  await signIn("sésame");
  await see("only ASCII");
  await checkLayout("sign-in");
  await signIn(" sesame ");
  await see("Streaming");
  await see("public.<img src=x>", card("Flow"));
  await page.getByRole("img", { name: "Lag: now" }).waitFor();

  await open("Schema");
  await see("added <b>note</b>");
  await checkLayout("schema");
  const light = await background();
  await press("Dark mode");
  assert.notEqual(await background(), light);

  await press("Sign out");
  await see("This relay needs its token");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);

  await page.setExtraHTTPHeaders({ "X-Forwarded-For": "192.0.2.1" });
  await page.goto(`${otherRelay}/#sink?name=webhook`);
  await see("Another relay holds the slot");
  await see("These are shown only on localhost");
  assert.equal(await page.getByRole("button", { name: "Pause" }).count(), 0);
  assert.doesNotMatch(await page.locator("main").innerText(), /400/, "a stranger sees no errors");

  await ask("stop the standby");
  await see("The relay does not answer");
  await open("Dead letters 1");
  await see("This page cannot be loaded");
  await page.getByRole("link", { name: "Dead letters 1" }).waitFor();
});

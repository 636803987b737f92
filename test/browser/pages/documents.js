// Looking up a row that has drifted, and a document sink's page: verifying, repairing and rebuilding.
import assert from "node:assert/strict";
import { ask, button, card, checkLayout, confirm, doubleClick, open, page, press, relay, run, see, sent } from "../session.js";

async function lookUp(table, key) {
  await page.getByRole("combobox", { name: "Table" }).fill(table);
  await page.getByLabel("Key", { exact: true }).fill(key);
  await page.keyboard.press("Enter");
  await button("Look up").waitFor();
  sent("/explain");
}

await run(async () => {
  const search = card("meilisearch");
  await page.goto(`${relay}/#lookup`);
  await lookUp("userz", "2");
  await see("userz", page.getByRole("alert"));
  await press("Add a key column");
  await page.keyboard.type("extra");
  await lookUp("users", "3");
  await see("key", page.getByRole("alert"));
  await page.getByLabel("Key, column 2").clear();
  await lookUp("users", "3");
  await see("Filtered out", search);
  await lookUp("users", "2");
  await see("public.users id=2: the row exists");
  await see("A different document", search);
  await see(/price\s*"<b>free<\/b>"\s*2/, search);
  await see("Does not take this table", card("webhook"));
  assert.doesNotMatch(await page.content(), /user2@/, "a masked value stays masked");

  await page.getByText("Preview other rules").click();
  await page.getByLabel("Sink YAML").fill("meilisearch: {tables: {users: {index: users, computed: {double: new.price * 2}}}}");
  await doubleClick(button("Look up"), "/explain");
  await see(/double\s*absent\s*4/, search);
  await checkLayout("lookup");

  await open("Overview");
  await open("meilisearch");
  const verification = card("Verification");
  await ask("lock the table");
  await doubleClick(button("Verify", verification), "/sinks/verify");
  await see("Verifying", verification);
  await doubleClick(button("Cancel", verification), "/sinks/verify/cancel");
  await see("it was canceled", verification);
  await ask("unlock the table");
  await press("Verify", verification);
  await see("Found 1 wrong document", verification);
  sent("/sinks/verify");
  await checkLayout("sink-documents");
  await doubleClick(button("Repair", verification), "/sinks/verify");
  await see("Put 1 document right", verification);

  const indexes = card("Indexes");
  await confirm("Rebuild… users", "Rebuild", "/sinks/rebuild");
  await doubleClick(button("Cancel", indexes), "/backfill/cancel");
  await see("Canceled", indexes);
  await open("Backfill");
  await press("Run again public.users");
  await see(/^Queued/);
  sent("/backfill");
  await page.goBack();
  await see("Waiting for a backfill job", indexes);
  await ask("run a job");
  await see("Rebuilt", indexes);
});

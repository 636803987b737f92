// Drives the dashboard as an operator would. A test in test/e2e/dashboard_test.go starts the relay and runs one of the
// scripts in pages. A line on stdout asks that test for a step, and a line on stdin says that the step is done.
import assert from "node:assert/strict";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const [executablePath, ...addresses] = process.argv.slice(2);
export const [relay, otherRelay] = addresses;

const browser = await chromium.launch({
  executablePath,
  args: [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
const wide = { width: 1200, height: 800 };
export const page = await browser.newPage({ colorScheme: "light", viewport: wide });
page.setDefaultTimeout(60_000);

// The page polls every two seconds, which would be most of a test's time.
await page.addInitScript(() => {
  const wait = window.setTimeout;
  window.setTimeout = (callback, delay) => wait(callback, delay === 2000 ? 300 : delay);
});

const isPost = (request) => request.method() === "POST";
const problems = [];
const posts = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && problems.push(message.text()));
page.on("request", (request) => {
  if (!request.url().startsWith("http://127.0.0.1:")) problems.push(request.url());
  if (isPost(request)) posts.push(new URL(request.url()).pathname);
});

const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

export async function ask(step) {
  console.log(step);
  await answers.next();
}

export const dialog = page.getByRole("dialog");
export const card = (name) => page.getByRole("region", { name, exact: true });
export const row = (text, within = page) => within.getByRole("row").filter({ hasText: text });
export const button = (name, within = page) => within.getByRole("button", { name, disabled: false }).first();
export const see = (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor();
export const press = (name, within) => button(name, within).press("Enter");
export const open = (name) => page.getByRole("link", { name }).first().press("Enter");
export const focusedLabel = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

/** Waits until the page has been drawn from an answer that came after this call. */
export async function refreshed() {
  await page.waitForRequest(/api\/stats/);
  await page.waitForRequest(/api\/stats/);
}

/** Checks which actions have been sent since the last check. */
export function sent(...paths) {
  assert.deepEqual(posts.splice(0), paths);
}

/**
 * Activates a button three times, and checks that one request comes of it. Enter is pressed while the answer is
 * held back, and the second click of a double click lands on whatever is there once the page has been redrawn.
 */
export async function doubleClick(target, path) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route(`**${path}`, async (route) => {
    if (isPost(route.request())) await released;
    await route.continue();
  });
  await target.scrollIntoViewIfNeeded();
  const box = await target.boundingBox();
  await Promise.all([page.waitForRequest(isPost), target.click()]);
  await page.keyboard.press("Enter");
  await Promise.all([page.waitForResponse((response) => isPost(response.request())), release()]);
  await page.unrouteAll({ behavior: "wait" });
  await page.waitForFunction(() => !document.querySelector("dialog[open]"));
  await refreshed();

  await page.mouse.move(box.x + box.width / 2, box.y + box.height / 2);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  sent(path);
}

/** Double-clicks a button that opens a dialog, and then the one in the dialog that confirms. */
export async function confirm(opener, label, path) {
  await button(opener).dblclick();
  await doubleClick(button(label, dialog), path);
}

/** Checks that the page fits a small phone and has made no markup of data. With DASHBOARD_SCREENSHOTS it saves pictures in that folder. */
export async function checkLayout(name) {
  assert.equal(await page.locator(":is(main, dialog, #toast) :is(img, b, script)").count(), 0, "data stays text");
  await saveScreenshots(`${name}-wide`);
  await page.setViewportSize({ width: 320, height: 720 });
  await saveScreenshots(`${name}-narrow`);
  const tooWide = await page.evaluate(() => {
    const boxes = [...document.querySelectorAll("html, nav, section, dialog[open]")];
    return boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.ariaLabel ?? box.tagName);
  });
  assert.deepEqual(tooWide, [], `${name} fits 320 pixels`);
  await page.setViewportSize(wide);
}

async function saveScreenshots(name) {
  const folder = process.env.DASHBOARD_SCREENSHOTS;
  if (!folder) return;
  const fullPage = !(await dialog.isVisible());
  for (const theme of ["dark", "light"]) {
    await page.evaluate((chosen) => (document.documentElement.dataset.theme = chosen), theme);
    await page.screenshot({ path: join(folder, `${name}-${theme}.png`), fullPage });
  }
}

/** Runs a script, and fails it if the page has thrown an error, loaded anything from elsewhere, or sent an action that was not expected. */
export async function run(script) {
  try {
    await script();
    sent();
    assert.deepEqual(problems, []);
  } catch (error) {
    console.error(problems, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
    process.stdin.destroy();
  }
}

// Drives the real binary in the system's Chromium.
//
// STACKGLASS names the binary, CHROMIUM the browser, and STACKGLASS_URL a page that is already
// being served, such as trunk's.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

export const ROOT = resolve(fileURLToPath(import.meta.url), "../..");
export const BINARY = process.env.STACKGLASS ?? join(ROOT, "target/release/stackglass");
export const FOLDER = mkdtempSync(join(tmpdir(), "stackglass-e2e-"));
process.on("exit", () => rmSync(FOLDER, { recursive: true, force: true }));

/** Only a hang should fail a test, however busy the machine. */
export const PATIENCE = 90_000;

const BUSY = "[aria-busy=true], .loading";

/** Runs the binary and returns what it printed. @param {string[]} args */
export function stackglass(...args) {
  return execFileSync(BINARY, args, { encoding: "utf8", maxBuffer: 1 << 30, cwd: FOLDER, stdio: "pipe" });
}

/** `stackglass report --json`. @param {string[]} args */
export function report(...args) {
  return JSON.parse(stackglass("report", "--json", ...args));
}

/** Writes a temporary file and returns its path. @param {string} name @param {string | Buffer} contents */
export function file(name, contents) {
  mkdirSync(dirname(join(FOLDER, name)), { recursive: true });
  writeFileSync(join(FOLDER, name), contents);
  return join(FOLDER, name);
}

/** Starts a command that prints its URL, such as `view --no-open`. @param {string[]} args */
export async function serve(...args) {
  const child = spawn(BINARY, args, { stdio: ["ignore", "pipe", "pipe"], cwd: FOLDER });
  let said = "";
  child.stderr.on("data", (text) => (said += text));
  const ended = once(child, "close");
  const url = await Promise.race([
    once(createInterface({ input: child.stdout }), "line").then(([line]) => String(line)),
    ended.then(() => undefined),
  ]);
  assert.ok(url, `stackglass ${args.join(" ")} printed no URL: ${said}`);
  return { url, stop: async () => void (child.kill() && (await ended)) };
}

const DISABLED_FEATURES = [
  // Each new window would load the address bar's suggestions as two pages, which cost more than ours.
  "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup",
  // This list replaces Playwright's, so it repeats those of them that are in Chromium for Linux.
  "AvoidUnnecessaryBeforeUnloadCheckSync", "BoundaryEventDispatchTracksNodeRemoval", "DestroyProfileOnBrowserClose",
  "DialMediaRouteProvider", "GlobalMediaControls", "HttpsUpgrades", "LensOverlay", "MediaRouter", "OptimizationHints",
  "PaintHolding", "RenderDocument", "ThirdPartyStoragePartitioning", "Translate",
];

/** Without `gpu` it paints in software, which is faster than the emulated GPU of a server. */
export function launch({ gpu = false } = {}) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const installed = names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  const executablePath = process.env.CHROMIUM ?? installed;
  assert.ok(executablePath, "Install Chromium, or set CHROMIUM to a browser's path.");
  const args = [`--disable-features=${DISABLED_FEATURES}`, ...(gpu ? [] : ["--disable-gpu"])];
  return chromium.launch({ executablePath, args, timeout: PATIENCE });
}

/** A browser, and a server of the page with no profile open. Call `stop` when done.
 * @param {Parameters<typeof launch>[0]} [options] */
export async function start(options) {
  const given = process.env.STACKGLASS_URL;
  const server = given ? { url: given, stop: async () => {} } : await serve("view", "--no-open");
  const browser = await launch(options).catch(async (error) => {
    await server.stop();
    throw error;
  });

  /**
   * Runs `use` on a fresh page. Fails if the page throws, breaks its content security policy or
   * asks another origin for anything.
   * @template T
   * @param {(page: Page) => Promise<T>} use
   * @param {import("playwright-core").BrowserContextOptions & {url?: string}} options
   */
  async function withPage(use, { url = server.url, ...options } = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
    context.setDefaultTimeout(PATIENCE);
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(String(error)));
    page.on("console", (message) => {
      const expected = message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !expected) faults.push(message.text());
    });
    context.on("request", (request) => {
      const { origin, protocol } = new URL(request.url());
      if (protocol.startsWith("http") && origin !== new URL(url).origin) faults.push(`asked ${origin}`);
    });
    try {
      await page.goto(url);
      return await use(page);
    } finally {
      await context.close();
      assert.deepEqual(faults, []);
    }
  }

  return { url: server.url, withPage, stop: () => browser.close().then(server.stop) };
}

/** Does `action`, then waits until `view` has been painted anew and nothing is stale.
 * @param {Page} page @param {string} view @param {() => Promise<unknown>} action */
export async function drawn(page, view, action) {
  // An answer that was still on its way would pass for that of the action.
  await settled(page);
  await page.evaluate((view) => performance.clearMarks(`drawn:${view}`), view);
  await action();
  await painted(page, view);
}

/** Waits until `view` has been painted at all. @param {Page} page @param {string} view */
export async function painted(page, view) {
  await page.waitForFunction(([view, busy]) =>
    performance.getEntriesByName(`drawn:${view}`).length > 0 && !document.querySelector(busy), [view, BUSY]);
}

/** Waits until every answer on the page is current. @param {Page} page */
export async function settled(page) {
  await page.waitForFunction((busy) => !document.querySelector(busy), BUSY);
}

/** Waits until the page listens for drops and pastes, which it starts to do just after it is drawn.
 * @param {Page} page */
export async function listening(page) {
  await page.waitForFunction(() => performance.getEntriesByName("listening").length > 0);
}

/** Waits until the browser has stored the dropped files that the URL names. @param {Page} page */
export async function stored(page) {
  await page.evaluate(async () => {
    /** @param {IDBRequest} request */
    const result = (request) => new Promise((resolve, reject) => {
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
    const pause = () => new Promise(requestAnimationFrame);
    for (const name of decodeURIComponent(location.hash).match(/local:[\da-f-]+/g) ?? []) {
      // Opening the database before the page does would create it empty.
      while ((await indexedDB.databases()).length === 0) await pause();
      const database = await result(indexedDB.open("stackglass"));
      while (!(await result(database.transaction("files").objectStore("files").count(name)))) await pause();
      database.close();
    }
  });
}

/** Reloads once that loses no dropped file. @param {Page} page */
export async function reload(page) {
  await stored(page);
  await page.reload();
}

/** Opens a profile through the file chooser. @param {Page} page @param {string[]} paths */
export function open(page, ...paths) {
  return drawn(page, "overview", () => page.setInputFiles("input[type=file]", paths));
}

/** Opens two profiles as a comparison. @param {Page} page @param {string} before @param {string} after */
export async function compare(page, before, after) {
  await open(page, before);
  await page.setInputFiles("input[type=file]", after);
  await drawn(page, "overview", () => page.getByRole("dialog").getByRole("button", { name: /^Compare/ }).click());
}

/** Drops files on the window. @param {Page} page @param {string[]} paths */
export async function drop(page, ...paths) {
  await listening(page);
  const files = paths.map((path) => ({ name: basename(path), base64: readFileSync(path, "base64"), lastModified: statSync(path).mtimeMs }));
  await page.evaluate((files) => {
    const dataTransfer = new DataTransfer();
    for (const { name, base64, lastModified } of files) {
      dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name, { lastModified }));
    }
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
  }, files);
}

/** Drops files and folders from the disk, as a file manager does. @param {Page} page @param {string[]} files */
export async function dropFromDisk(page, ...files) {
  await listening(page);
  const session = await page.context().newCDPSession(page);
  const drag = { x: 300, y: 300, data: { items: [], files, dragOperationsMask: 1 } };
  await session.send("Input.dispatchDragEvent", { type: "dragEnter", ...drag });
  await session.send("Input.dispatchDragEvent", { type: "dragOver", ...drag });
  await session.send("Input.dispatchDragEvent", { type: "drop", ...drag });
}

const TABS = {
  overview: "Overview", timeline: "Timeline", flame: "Flame graph", functions: "Functions",
  tree: "Tree", graph: "Graph", source: "Source", io: "I/O", requests: "Requests", locks: "Locks",
};

/** Goes to another view by its tab. @param {Page} page @param {keyof typeof TABS} view */
export function show(page, view) {
  return drawn(page, view, () => page.getByRole("tab", { name: TABS[view], exact: true }).click());
}

/** Chooses from the view's Export menu and returns the file. @param {Page} page @param {string} item */
export async function exported(page, item) {
  await page.getByRole("button", { name: "Export" }).click();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("menuitem", { name: item }).click(),
  ]);
  return readFileSync(await download.path());
}

/** Fails if axe finds anything serious. @param {Page} page */
export async function accessible(page) {
  // What is stale is dimmed, and axe would measure its contrast.
  await settled(page);
  if (!(await page.evaluate(() => "axe" in globalThis))) {
    await page.evaluate(readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8"));
  }
  /** @type {import("axe-core").AxeResults} */
  const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  assert.deepEqual(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
}

/** @type {Record<string, number>} */
const SCALES = {
  ns: 1, µs: 1e3, ms: 1e6, s: 1e9, min: 6e10, h: 3.6e12,
  kB: 1e3, MB: 1e6, GB: 1e9, M: 1e6, G: 1e9, T: 1e12,
};

/** Fails unless `text`, such as "301 ms", is `value` to three digits. @param {string} text @param {number} value */
export function assertAmount(text, value) {
  const [, digits, unit] = /(\d[\d,.]*)\s?(\p{L}*)/u.exec(text) ?? assert.fail(`no amount in "${text}"`);
  const shown = Number(digits.replaceAll(",", "")) * (SCALES[unit] ?? 1);
  assert.ok(Math.abs(shown - Math.abs(value)) <= Math.abs(value) * 0.0051, `"${text}" is not ${value}`);
}

#!/usr/bin/env node
// The explorer beside speedscope, in one Chromium.
//
//   bench/explorer.js --bin target/release/stackglass [--inputs DIR] [--alone]
//
// DIR is what ../shared/corpus/make-large.sh writes; by default that is run for target/bench-import.
// --alone leaves speedscope out. Run `npm --prefix e2e ci` first.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";

/** @typedef {import("../e2e/harness.js").Page} Page */

const { values } = parseArgs({
  options: { bin: { type: "string" }, inputs: { type: "string" }, alone: { type: "boolean" } },
});
if (!values.bin) throw new Error("usage: explorer.js --bin PATH [--inputs DIR] [--alone]");
process.env.STACKGLASS = resolve(values.bin);
const h = await import("../e2e/harness.js");

const folder = values.inputs ?? join(h.ROOT, "target/bench-import");
if (!existsSync(join(folder, "large.json"))) execFileSync("sh", [join(h.ROOT, "../shared/corpus/make-large.sh"), folder]);

const SPEEDSCOPE = pathToFileURL(join(h.ROOT, "e2e/node_modules/speedscope/dist/release/index.html")).href;
const FRAMES = 120;

/** Notes when a file is chosen, and every task that holds the page up. @param {Page} page */
function instrument(page) {
  return page.evaluate(() => {
    addEventListener("change", () => performance.mark("chosen"), { capture: true, once: true });
    new PerformanceObserver((tasks) => {
      for (const { duration } of tasks.getEntries()) performance.mark("held", { detail: duration });
    }).observe({ type: "longtask" });
  });
}

/** Milliseconds from the last mark of one name to the first later one of another.
 * @param {Page} page @param {string} from @param {string} to */
async function between(page, from, to) {
  const time = await page.waitForFunction(([from, to]) => {
    const start = performance.getEntriesByName(from).at(-1)?.startTime ?? Infinity;
    const end = performance.getEntriesByName(to).find((mark) => mark.startTime > start);
    return end && end.startTime - start;
  }, [from, to], { polling: 100 });
  return Number(await time.jsonValue());
}

/** @param {Page} page */
async function longestTask(page) {
  const longest = await page.evaluate(() =>
    Math.max(0, ...performance.getEntriesByName("held").map((mark) => Reflect.get(mark, "detail"))));
  return longest ? `${longest.toFixed(0)} ms` : "under 50 ms";
}

/** The peak memory and CPU time of the page's process, which holds its worker too. @param {Page} page */
async function usage(page) {
  const session = await page.context().browser()?.newBrowserCDPSession();
  const processes = (await session?.send("SystemInfo.getProcessInfo"))?.processInfo ?? [];
  const [{ id, cpuTime }] = processes.filter(({ type }) => type === "renderer").sort((a, b) => b.cpuTime - a.cpuTime);
  const peak = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1]) * 1024;
  return `peak ${(peak / 1e6).toFixed(0)} MB, ${cpuTime.toFixed(2)} s of CPU`;
}

/** Zooms in and pans, a wheel event in every frame. @param {Page} page */
async function framesPerSecond(page) {
  const elapsed = await page.locator(".chart canvas").evaluate(async (canvas, frames) => {
    const start = await new Promise(requestAnimationFrame);
    for (let frame = 0; frame < frames; frame++) {
      const move = frame < frames / 2 ? { ctrlKey: true, deltaY: -6 } : { deltaX: 25 };
      canvas.dispatchEvent(new WheelEvent("wheel", { ...move, clientX: 300, clientY: 400, cancelable: true }));
      await new Promise(requestAnimationFrame);
    }
    return performance.now() - start;
  }, FRAMES);
  return (FRAMES / elapsed * 1000).toFixed(0);
}

/** From a key to the next picture. @param {Page} page @param {string} key @param {string} view */
async function afterKey(page, key, view) {
  await h.settled(page);
  await page.evaluate(() => addEventListener("keydown", () => performance.mark("key"), { capture: true, once: true }));
  await page.keyboard.press(key);
  return `${(await between(page, "key", `drawn:${view}`)).toFixed(0)} ms`;
}

/** @param {Page} page */
async function explore(page) {
  console.log(`  flame graph: ${await framesPerSecond(page)} frames a second`);
  await page.locator(".strip").focus();
  console.log(`  a new range: ${await afterKey(page, "ArrowUp", "flame")}`);
  await afterKey(page, "u", "flame");
  console.log(`  collapse recursion: ${await afterKey(page, "r", "flame")}`);
  await afterKey(page, "u", "flame");
  console.log(`  invert: ${await afterKey(page, "i", "flame")}`);
  console.log(`  timeline: ${await afterKey(page, "1", "timeline")}, ${await framesPerSecond(page)} frames a second`);
  console.log(`  by then: longest task ${await longestTask(page)}, ${await usage(page)}`);
}

/** The first picture is the overview, so the time includes it. @param {Page} page @param {string} path */
async function ours(page, path) {
  await h.painted(page, "welcome");
  await instrument(page);
  await page.evaluate(() => new PerformanceObserver((marks, observer) => {
    if (marks.getEntriesByName("drawn:overview").length === 0) return;
    observer.disconnect();
    dispatchEvent(new KeyboardEvent("keydown", { key: "2" }));
  }).observe({ type: "mark" }));
  await page.setInputFiles("input[type=file]", path);
  const time = await between(page, "chosen", "drawn:flame");
  const overview = await between(page, "chosen", "drawn:overview");
  console.log(`  stackglass: ${time.toFixed(0)} ms (overview at ${overview.toFixed(0)} ms), ` +
    `longest task ${await longestTask(page)}, ${await usage(page)}`);
  if (path.endsWith(".cpuprofile")) await explore(page);
  return time;
}

/** It sets its title when it has the profile, and paints in the next frame. @param {Page} page @param {string} path */
async function theirs(page, path) {
  await page.locator("input[type=file]").waitFor({ state: "attached" });
  await instrument(page);
  await page.evaluate(() => new MutationObserver(() => {
    if (document.title !== "speedscope") requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
  }).observe(document.head, { subtree: true, childList: true }));
  await page.setInputFiles("input[type=file]", path);
  const time = await between(page, "chosen", "drawn");
  console.log(`  speedscope: ${time.toFixed(0)} ms, longest task ${await longestTask(page)}, ${await usage(page)}`);
  return time;
}

/** What is fetched before the first screen shows, and then in the background. @param {Page} page */
async function download(page) {
  await h.painted(page, "welcome");
  await page.waitForFunction(() => performance.getEntriesByType("resource").some(({ name }) => name.includes("worker_bg")));
  const [first, later] = await page.evaluate(() => {
    const shown = performance.getEntriesByName("drawn:welcome")[0].startTime;
    const fetched = ["navigation", "resource"].flatMap((type) => performance.getEntriesByType(type));
    return [true, false].map((early) => fetched.filter(({ startTime }) => startTime < shown === early)
      .reduce((sum, entry) => sum + Reflect.get(entry, "encodedBodySize"), 0));
  });
  console.log(`first screen: ${(first / 1000).toFixed(0)} kB compressed; the worker, afterwards: ${(later / 1000).toFixed(0)} kB`);
}

const site = await h.start();
try {
  await site.withPage(download);
  for (const name of ["large.folded", "large.cpuprofile", "large.perf.txt", "callgrind.out.large"]) {
    console.log(name);
    const path = join(folder, name);
    const time = await site.withPage((page) => ours(page, path));
    // speedscope never shows the Callgrind file.
    if (values.alone || name.startsWith("callgrind")) continue;
    const peer = await site.withPage((page) => theirs(page, path), { url: SPEEDSCOPE });
    console.log(`  ${(peer / time).toFixed(1)} times as fast`);
  }
} finally {
  await site.stop();
}

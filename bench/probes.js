// Takes timings from a page, by its own clock.
import { readFileSync } from "node:fs";

import { harness as h } from "./rows.js";

/** @typedef {import("../e2e/harness.js").Page} Page */

const FRAMES = 120;
const FRAME_MS = 1000 / 60;

/** Notes when a file is chosen, and every task that holds the page up. @param {Page} page */
export function instrument(page) {
  return page.evaluate(() => {
    addEventListener("change", () => performance.mark("chosen"), { capture: true, once: true });
    new PerformanceObserver((tasks) => {
      for (const { duration } of tasks.getEntries()) performance.mark("held", { detail: duration });
    }).observe({ type: "longtask" });
  });
}

/** Milliseconds from the last mark of one name to the first later one of another.
 * @param {Page} page @param {string} from @param {string} to */
export async function between(page, from, to) {
  const time = await page.waitForFunction(([from, to]) => {
    const start = performance.getEntriesByName(from).at(-1)?.startTime ?? Infinity;
    const end = performance.getEntriesByName(to).find((mark) => mark.startTime > start);
    return end && end.startTime - start;
  }, [from, to], { polling: 100 });
  return Number(await time.jsonValue());
}

/** In milliseconds. Chromium reports only tasks over 50, so 0 means that there was none. @param {Page} page */
export function longestTask(page) {
  return page.evaluate(() =>
    Math.max(0, ...performance.getEntriesByName("held").map((mark) => Number(Reflect.get(mark, "detail")))));
}

/** The peak memory and CPU time of the page's process, which holds its worker too. @param {Page} page */
export async function usage(page) {
  const session = await page.context().browser()?.newBrowserCDPSession();
  const processes = (await session?.send("SystemInfo.getProcessInfo"))?.processInfo ?? [];
  await session?.detach();
  const [{ id, cpuTime }] = processes.filter(({ type }) => type === "renderer").sort((a, b) => b.cpuTime - a.cpuTime);
  const peak = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1]) * 1024;
  return { megabytes: peak / 1e6, cpu: cpuTime };
}

/** Zooms in and pans, a wheel event in every frame. @param {Page} page */
export async function panAndZoom(page) {
  await h.settled(page);
  const times = await page.locator(".chart canvas").evaluate(async (canvas, frames) => {
    const times = [await new Promise(requestAnimationFrame)];
    for (let frame = 0; frame < frames; frame++) {
      const move = frame < frames / 2 ? { ctrlKey: true, deltaY: -6 } : { deltaX: 25 };
      canvas.dispatchEvent(new WheelEvent("wheel", { ...move, clientX: 300, clientY: 400, cancelable: true }));
      times.push(await new Promise(requestAnimationFrame));
    }
    return times;
  }, FRAMES);
  const elapsed = times[FRAMES] - times[0];
  return { rate: (FRAMES / elapsed) * 1000, dropped: Math.max(0, Math.round(elapsed / FRAME_MS) - FRAMES) };
}

/** Milliseconds from a key to the next picture. @param {Page} page @param {string} key @param {string} view */
export async function afterKey(page, key, view) {
  await h.settled(page);
  await page.evaluate(() => addEventListener("keydown", () => performance.mark("key"), { capture: true, once: true }));
  await page.keyboard.press(key);
  return between(page, "key", `drawn:${view}`);
}

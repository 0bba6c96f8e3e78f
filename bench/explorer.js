#!/usr/bin/env node
// The explorer in headless Chromium: beside speedscope, in use, and at ten times the usual size.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { afterKey, between, instrument, longestTask, panAndZoom, usage } from "./probes.js";
import { emit, harness as h, input, over, progress, rounds, run, takeTurns } from "./rows.js";

/** @typedef {import("../e2e/harness.js").Page} Page */
/** @typedef {import("./rows.js").Site} Site */
/** @typedef {{seconds: number, megabytes: number, longest: number}} Opening */

const SPEEDSCOPE = join(h.ROOT, "e2e/node_modules/speedscope/dist/release/index.html");
const BESIDE_SPEEDSCOPE = [
  { name: "large.folded", label: "Folded stacks, 100 MB", usual: 3 },
  { name: "large.perf.txt", label: "perf script, 100 MB", usual: 3 },
  // speedscope takes half a minute over it.
  { name: "large.cpuprofile", label: "cpuprofile, 1,000,000 samples", usual: 1 },
];
const SHAPES = ["10,000,000 samples", "500,000 functions", "10,000 frames deep", "1,000 threads"];

/** What is fetched before the first screen shows, and then in the background. @param {Site} site */
async function download(site) {
  const [first, later] = await site.withPage(async (page) => {
    await h.painted(page, "welcome");
    await page.waitForFunction(() => performance.getEntriesByType("resource").some(({ name }) => name.includes("worker_bg")));
    return page.evaluate(() => {
      const shown = performance.getEntriesByName("drawn:welcome")[0].startTime;
      const fetched = ["navigation", "resource"].flatMap((type) => performance.getEntriesByType(type));
      return [true, false].map((early) => fetched.filter(({ startTime }) => startTime < shown === early)
        .reduce((sum, entry) => sum + Reflect.get(entry, "encodedBodySize"), 0));
    });
  });
  emit({ what: "The first screen, compressed", unit: "kB", ours: [first / 1000], target: "≤ 600" });
  emit({ what: "The worker, fetched afterwards", unit: "kB", ours: [later / 1000] });
}

/** @param {Site} site */
async function speedscope(site) {
  if (!existsSync(SPEEDSCOPE)) return emit({ what: "Beside speedscope", note: "skipped: it is not installed" });
  for (const { name, label, usual } of BESIDE_SPEEDSCOPE) {
    const path = input(name);
    const [own, peer] = await takeTurns(
      rounds(usual),
      () => site.withPage((page) => ours(page, path)),
      () => site.withPage((page) => theirs(page, path), { url: pathToFileURL(SPEEDSCOPE).href }),
    );
    compare(label, own, "speedscope", peer, "≤ 0.2", "");
    const peers = { speedscope: column(peer, "longest") };
    emit({ what: `${label}: longest task over 50 ms`, unit: "ms", ours: column(own, "longest"), peers, target: "≤ 50" });
  }
}

/** speedscope never shows this file. @param {Site} site */
async function callgrind(site) {
  const path = input("callgrind.out.large");
  const [own] = await takeTurns(rounds(3), () => site.withPage((page) => ours(page, path)));
  const label = "Callgrind, 100 MB";
  emit({ what: `${label}: to the first flame graph`, unit: "s", ours: column(own, "seconds"), target: "≤ 3", note: "the target is “3 s or so”" });
  emit({ what: `${label}: peak memory`, unit: "MB", ours: column(own, "megabytes") });
  emit({ what: `${label}: longest task over 50 ms`, unit: "ms", ours: column(own, "longest") });
}

/** @param {Site} site */
async function samples(site) {
  const path = input("large.cpuprofile");
  const [all] = await takeTurns(rounds(3), () => site.withPage(async (page) => {
    await ours(page, path);
    const flame = await panAndZoom(page);
    await page.locator(".strip").focus();
    const range = await afterKey(page, "ArrowUp", "flame");
    await afterKey(page, "u", "flame");
    const collapse = await afterKey(page, "r", "flame");
    await afterKey(page, "u", "flame");
    const invert = await afterKey(page, "i", "flame");
    const toTimeline = await afterKey(page, "1", "timeline");
    const timeline = await panAndZoom(page);
    return { flame, range, collapse, invert, toTimeline, timeline, longest: await longestTask(page), ...(await usage(page)) };
  }));
  const label = "1,000,000 samples";
  frameRow(`${label}: pan and zoom, flame graph`, column(all, "flame"));
  frameRow(`${label}: pan and zoom, timeline`, column(all, "timeline"));
  emit({ what: `${label}: a new range`, unit: "ms", ours: column(all, "range"), target: "≤ 200" });
  emit({ what: `${label}: collapsing recursion`, unit: "ms", ours: column(all, "collapse"), target: "≤ 200" });
  emit({ what: `${label}: inverting`, unit: "ms", ours: column(all, "invert"), target: "≤ 200" });
  emit({ what: `${label}: opening the timeline`, unit: "ms", ours: column(all, "toTimeline") });
  emit({ what: `${label}: longest task over 50 ms`, unit: "ms", ours: column(all, "longest"), target: "≤ 50" });
  emit({ what: `${label}: peak memory`, unit: "MB", ours: column(all, "megabytes"), target: "≤ 400" });
}

/** Time and memory are to grow no faster than the input. @param {Site} site */
async function shapes(site) {
  for (const name of SHAPES) {
    const sizes = [input(name), input(`tenth.${name}`)];
    const [whole, tenth] = await takeTurns(rounds(3), ...sizes.map((path) => () => site.withPage((page) => ours(page, path))));
    compare(name, whole, "a tenth", tenth, "≤ 10", "≤ 10");
  }
}

/** They are to stay fluid, which is taken to mean what it does for samples. @param {Site} site */
async function calls(site) {
  const path = input("large.strace");
  const [all] = await takeTurns(rounds(3), () => site.withPage(async (page) => {
    await h.painted(page, "welcome");
    await instrument(page);
    await h.open(page, path);
    const overview = await between(page, "chosen", "drawn:overview");
    const key = await page.getByRole("tab", { name: "I/O", exact: true }).getAttribute("aria-keyshortcuts");
    const toCalls = await afterKey(page, String(key), "io");
    const toTimeline = await afterKey(page, "1", "timeline");
    const timeline = await panAndZoom(page);
    return { overview, toCalls, toTimeline, timeline, longest: await longestTask(page), ...(await usage(page)) };
  }));
  const label = "1,200,000 I/O calls";
  emit({ what: `${label}: from the strace log to the overview`, unit: "ms", ours: column(all, "overview") });
  emit({ what: `${label}: opening the I/O view`, unit: "ms", ours: column(all, "toCalls") });
  emit({ what: `${label}: opening the timeline`, unit: "ms", ours: column(all, "toTimeline") });
  frameRow(`${label}: pan and zoom, timeline`, column(all, "timeline"));
  emit({ what: `${label}: longest task over 50 ms`, unit: "ms", ours: column(all, "longest"), target: "≤ 50" });
  emit({ what: `${label}: peak memory`, unit: "MB", ours: column(all, "megabytes") });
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
  const opened = await opening(page, "drawn:flame");
  progress(`the overview came at ${(await between(page, "chosen", "drawn:overview")).toFixed(0)} ms`);
  return opened;
}

/** It sets its title when it has the profile, and paints in the next frame. @param {Page} page @param {string} path */
async function theirs(page, path) {
  await page.locator("input[type=file]").waitFor({ state: "attached" });
  await instrument(page);
  await page.evaluate(() => new MutationObserver(() => {
    if (document.title !== "speedscope") requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
  }).observe(document.head, { subtree: true, childList: true }));
  await page.setInputFiles("input[type=file]", path);
  return opening(page, "drawn");
}

/** @param {Page} page @param {string} mark @returns {Promise<Opening>} */
async function opening(page, mark) {
  const seconds = (await between(page, "chosen", mark)) / 1000;
  const { megabytes, cpu } = await usage(page);
  progress(`${await page.title()}: ${seconds.toFixed(2)} s, ${cpu.toFixed(2)} s of CPU`);
  return { seconds, megabytes, longest: await longestTask(page) };
}

/** @param {string} label @param {Opening[]} own @param {string} peer @param {Opening[]} other
 * @param {string} time The target. @param {string} memory The target. */
function compare(label, own, peer, other, time, memory) {
  /** @type {(key: keyof Opening, what: string, unit: string, target: string) => void} */
  const row = (key, what, unit, target) => {
    const [ours, theirs] = [column(own, key), column(other, key)];
    emit({ what: `${label}: ${what}`, unit, ours, peers: { [peer]: theirs }, ratios: over(ours, theirs), target });
  };
  row("seconds", "to the first flame graph", "s", time);
  row("megabytes", "peak memory", "MB", memory);
}

/** Headless Chromium paints at most 60 times a second, so that is met when the median round drops no frame.
 * @param {string} what @param {{rate: number, dropped: number}[]} all */
function frameRow(what, all) {
  const dropped = column(all, "dropped");
  const met = dropped.filter((count) => count === 0).length > all.length / 2;
  emit({ what, unit: "fps", ours: column(all, "rate"), target: "≥ 60", met, note: `frames dropped: ${dropped.join(", ")}` });
}

/** @template T @template {keyof T} K @param {T[]} all @param {K} key */
function column(all, key) {
  return all.map((round) => round[key]);
}

await run({ download, speedscope, callgrind, samples, shapes, calls });

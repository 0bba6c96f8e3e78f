// An action does what was clicked, the URL holds it, and the keys keep working.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { box, middle, watchCharts } from "./chart.js";
import * as h from "./harness.js";
import { click, press, rows, selected, showing } from "./page.js";
import { SHOP, folded, script, timed } from "./profiles.js";

const site = await h.start();
after(site.stop);
const shop = folded("shop.folded", SHOP);
const chips = (page) => page.locator(".chip").allInnerTexts();
const example = (name) => join(h.ROOT, "static/examples", `${name}.glass`);

test("the first example leads with the wait that held its requests up", () => site.withPage(async (page) => {
  await h.open(page, example("request"));
  assert.match(await page.locator(".sentences").innerText(), /waiting for PostgreSQL/);
  assert.match(await page.locator(".top-functions tbody tr").first().innerText(), /5432|PGSQL/);
  assert.match(h.stackglass("report", example("request"), "--top", "1"), /Function\n.*PGSQL/);
}));

test("an exact count can be read exactly", () => site.withPage(async (page) => {
  await h.open(page, h.file("exact.callgrind", "events: Ir\nfl=a.c\nfn=main\n3 3055500\n"));
  assert.match(await page.locator(".top-functions td[data-explain]").first().getAttribute("data-explain"), /3,055,500/);
  assert.match(String(await h.exported(page, "This overview")), /main: Self 3,055,500/);
}));

test("a path of the inverted tree is focused, and outlasts an earlier chip", () => site.withPage(async (page) => {
  await h.open(page, folded("paths.folded", { "main;load;util;read": 900, "main;save;util;write": 100 }));
  await h.show(page, "tree");
  await page.getByRole("row", { name: "main" }).click();
  await press(page, "tree", "m");
  await press(page, "tree", "i");
  await press(page, "tree", "*");
  await page.getByRole("row", { name: "util" }).last().click();
  await selected(page, "util");
  await press(page, "tree", "F");
  assert.match(await showing(page), /^100 of 1,000/);
  await click(page, "tree", "Remove Hidden: main");
  assert.match(await showing(page), /^100 of 1,000/);
  assert.notEqual(await page.evaluate(() => document.activeElement?.tagName), "BODY");
}));

test("a filter on a file takes its whole row", () => site.withPage(async (page) => {
  await h.open(page, script("files.json", {
    "main (app.py:1);read (io.py:2)": 500, "main (app.py:1);write (io.py:9)": 300, "main (app.py:2)": 200,
  }));
  await h.show(page, "functions");
  await click(page, "functions", "File");
  await page.getByRole("row", { name: "io.py" }).click();
  await press(page, "functions", "x");
  assert.deepEqual([await chips(page), await showing(page)], [["Without io.py"], "200 of 1,000 samples"]);
}));

test("u removes the filter that was added last", () => site.withPage(async (page) => {
  await h.open(page, timed());
  await press(page, "overview", "r");
  await press(page, "overview", "n");
  assert.equal((await chips(page)).length, 2);
  await press(page, "overview", "u");
  assert.deepEqual(await chips(page), ["Recursion collapsed"]);
}));

test("Back restores the flame graph's zoom and the tree's folds", () => site.withPage(async (page) => {
  await watchCharts(page);
  await h.open(page, shop);
  await h.show(page, "flame");
  const whole = (await box(page, "main")).width;
  await page.mouse.dblclick(...middle(await box(page, "log")));
  await box(page, "log", whole * 0.9);
  await h.show(page, "tree");
  await page.getByRole("row", { name: "serve" }).click();
  await selected(page, "serve");
  await press(page, "tree", "ArrowLeft");
  const folds = await rows(page);
  await h.show(page, "functions");
  await page.getByRole("row", { name: "query" }).click();
  await h.drawn(page, "tree", () => page.goBack());
  assert.deepEqual(await rows(page), folds);
  await h.drawn(page, "flame", () => page.goBack());
  await box(page, "log", whole * 0.9);
}));

test("a search brings a match from far below into sight", () => site.withPage(async (page) => {
  const deep = Array.from({ length: 150 }, (_, level) => `level${level}`).join(";");
  await watchCharts(page);
  await h.open(page, folded("deep.folded", { [`main;${deep};needle`]: 500, "main;other": 500 }));
  await h.show(page, "flame");
  await page.getByRole("searchbox").fill("needle");
  await selected(page, "needle");
  assert.ok((await box(page, "needle")).y < 800);
}));

test("the thread picker goes on past its first 200", () => site.withPage(async (page) => {
  const traceEvents = Array.from({ length: 230 }, (_, tid) => ({ ph: "X", pid: 1, tid: tid + 1, name: "work", ts: 0, dur: 1000 }));
  await h.open(page, h.file("threads.json", JSON.stringify({ traceEvents })));
  await page.locator("button.threads").click();
  await page.getByRole("menuitem", { name: "List more (30 threads left)" }).click();
  await page.getByRole("menuitemcheckbox", { name: "(230)" }).waitFor();
}));

test("in a narrow window the overview keeps its names, and scrolls by keys", () => site.withPage(async (page) => {
  await h.compare(page, example("before"), example("after"));
  const name = await page.locator(".top-functions .name").first().boundingBox();
  assert.ok(name.width > 60, `${name.width} px`);
  await page.keyboard.press("End");
  assert.ok(await page.locator(".overview").evaluate((overview) => overview.scrollTop) > 0);
}, { viewport: { width: 400, height: 600 } }));

test("a colour and a graph's centre are let go of when they are filtered out", () => site.withPage(async (page) => {
  await h.open(page, folded("kinds.folded", { "main;work": 700, "main;malloc": 300 }));
  await h.show(page, "graph");
  await h.drawn(page, "graph", () => page.locator(".graph-node", { hasText: "malloc" }).first().dblclick());
  await page.locator(".graph-around", { hasText: "Around" }).waitFor();
  await page.getByRole("button", { name: "Allocation, GC" }).click();
  await page.waitForURL(/picked/);
  await press(page, "graph", "x");
  await page.waitForURL((url) => !url.hash.includes("picked"));
  assert.doesNotMatch(await page.locator(".graph-around").innerText(), /^Around/);
}));

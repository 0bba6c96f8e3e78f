// Each view's figures, against those of `stackglass report --json`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";
import { box, boxes, middle, watchCharts } from "./chart.js";
import * as h from "./harness.js";
import { press, rows, selected, showing } from "./page.js";
import { SHOP, folded, timed } from "./profiles.js";

const site = await h.start();
after(site.stop);
const shop = folded("shop.folded", SHOP);

const named = (report, name) => report.functions.find((row) => row.name.startsWith(name));

test("a recording of the example is drawn and listed as it is reported", () => site.withPage(async (page) => {
  const [program, profile] = [join(h.FOLDER, "topk"), join(h.FOLDER, "topk.glass")];
  execFileSync("c++", ["-O2", "-g", "-o", program, join(h.ROOT, "examples/topk.cpp")]);
  h.stackglass("record", "--no-open", "-o", profile, "--", program);
  const report = h.report(profile);

  await watchCharts(page);
  await h.drawn(page, "overview", () => h.drop(page, profile));
  h.assertAmount(await showing(page), report.total);
  h.assertAmount(await page.locator(".sentences p b").first().innerText(), report.total);

  await h.show(page, "functions");
  const bySelf = [...report.functions].sort((one, other) => other.self - one.self || other.total - one.total);
  for (const [index, [, self, total]] of (await rows(page)).slice(0, 5).entries()) {
    h.assertAmount(self, bySelf[index].self);
    h.assertAmount(total, bySelf[index].total);
  }

  await h.show(page, "flame");
  const [main, best] = [await box(page, "main"), await box(page, "best_players")];
  const share = named(report, "best_players").total / named(report, "main").total;
  assert.ok(Math.abs(best.width - main.width * share) <= 3, `${best.width} of ${main.width} is not ${share}`);
  h.assertAmount(best.texts[1], named(report, "best_players").total);
  await h.show(page, "timeline");
  assert.ok((await boxes(page)).length > 10);
}));

test("the flame graph puts the heaviest left, and explains, zooms and inverts", () => site.withPage(async (page) => {
  await watchCharts(page);
  await h.open(page, shop);
  await h.show(page, "flame");
  const [main, serve, log, query] = await Promise.all(["main", "serve", "log", "query"].map((name) => box(page, name)));
  assert.ok(main.y < serve.y && serve.x < log.x);
  assert.ok(Math.abs(query.width - main.width / 2) <= 2);

  await page.mouse.move(...middle(query));
  await page.getByRole("tooltip").getByText(/5,000 of 10,000 samples.*50\.0%/).waitFor();
  await page.mouse.dblclick(...middle(query));
  await box(page, "query", main.width - 1);
  await selected(page, "query");
  assert.match(await showing(page), /^10,000/);
  await page.waitForURL(/flame-zoom/);
  await page.keyboard.press("0");
  await box(page, "log");

  await press(page, "flame", "i");
  const escape = await box(page, "escape");
  assert.equal(escape.y, main.y);
  h.assertAmount(escape.texts[1], named(h.report(shop), "escape").self);
}));

test("the arrow keys walk the flame graph, and the selection is announced", () => site.withPage(async (page) => {
  await h.open(page, shop);
  await press(page, "flame", "2");
  for (const [key, name] of [["Down", "main"], ["Down", "serve"], ["Right", "log"], ["Up", "main"]]) {
    await page.keyboard.press(`Arrow${key}`);
    await selected(page, name);
  }
  assert.match(await page.locator("#announcer").textContent(), /^main/);
}));

test("the table sorts, exports, and shows callers and callees", () => site.withPage(async (page) => {
  const report = h.report(shop);
  await watchCharts(page);
  await h.open(page, shop);
  await h.show(page, "functions");
  const listed = await rows(page);
  assert.equal(listed.length, report.functions.length);
  for (const [name, self, total] of listed) {
    h.assertAmount(self, named(report, name).self);
    h.assertAmount(total, named(report, name).total);
  }
  await h.drawn(page, "functions", () => page.getByRole("button", { name: "Total" }).click());
  assert.deepEqual((await rows(page)).slice(0, 2).map(([name]) => name), ["main", "serve"]);
  assert.match(String(await h.exported(page, "CSV")), /^Function,Where,Self,Total,Library,File\r\n"main","",0,10000,"",""\r\n/);

  await h.drawn(page, "callers", () => page.getByRole("row", { name: "escape" }).click());
  await selected(page, "escape");
  assert.deepEqual([(await box(page, "render")).texts[1], (await box(page, "log")).texts[1]], ["2,200", "1,600"]);
  const callers = await page.getByRole("region", { name: "Called by" }).locator(".amount").allInnerTexts();
  assert.deepEqual(callers, ["2,200", "1,600"]);
}));

test("a long table holds only the rows in sight, and End reaches the last", () => site.withPage(async (page) => {
  const many = Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`main;f${index}`, index + 1]));
  await h.open(page, folded("many.folded", many));
  await press(page, "functions", "3");
  assert.ok((await rows(page)).length < 120);
  await page.keyboard.press("End");
  await selected(page, "main");
  await page.keyboard.press("ArrowUp");
  await selected(page, "f0");
}));

test("the tree opens along the heaviest path, expands and inverts", () => site.withPage(async (page) => {
  await h.open(page, shop);
  await press(page, "tree", "4");
  const names = async () => (await rows(page)).map(([name]) => name).join(" ");
  assert.equal(await names(), "main serve load_items query decode render log");
  h.assertAmount((await rows(page))[2][1], named(h.report(shop), "load_items").total);
  await press(page, "tree", "*");
  assert.equal(await names(), "main serve load_items query decode render escape render escape log escape");
  await page.getByRole("row", { name: "serve" }).click();
  await selected(page, "serve");
  await page.keyboard.press("ArrowLeft");
  await page.getByRole("row", { name: "query" }).waitFor({ state: "detached" });
  assert.equal(await names(), "main serve log escape");
  await press(page, "tree", "i");
  assert.deepEqual((await rows(page)).slice(0, 2), [["query", "5,000", "5,000"], ["load_items", "5,000", ""]]);
}));

test("the timeline keeps the order of time, and the strip narrows every view", () => site.withPage(async (page) => {
  const profile = timed();
  await watchCharts(page);
  await h.open(page, profile);
  await h.show(page, "timeline");
  const [main, parse, write, hash] = await Promise.all(["main", "parse", "write", "hash"].map((name) => box(page, name)));
  for (const [found, start, length] of [[parse, 0, 0.4], [write, 0.7, 0.3], [hash, 0.1, 0.3]]) {
    assert.ok(Math.abs(found.x - main.x - start * main.width) <= 2 && Math.abs(found.width - length * main.width) <= 2);
  }
  assert.ok(hash.y > write.y);

  await page.mouse.click(...middle(write));
  await selected(page, "write");
  assert.deepEqual(await page.locator(".calls dd").allInnerTexts(), ["2", "100 ms", "200 ms", "300 ms", "100 ms"]);
  await h.drawn(page, "timeline", () => page.getByRole("button", { name: "Go to the slowest call" }).click());
  assert.match(await showing(page), /^300 ms of 1.30 s/);
  await h.drawn(page, "timeline", () => page.goBack());

  const strip = await page.locator(".strip").boundingBox();
  await page.mouse.move(strip.x + strip.width / 2, strip.y + 20);
  await page.mouse.down();
  await page.mouse.move(strip.x + strip.width + 5, strip.y + 20);
  await h.drawn(page, "timeline", () => page.mouse.up());
  const [start, end] = /range=(\d+)-(\d+)/.exec(page.url()).slice(1).map(Number);
  assert.ok(Math.abs(start - 5e8) < 2e6);
  h.assertAmount(await showing(page), end - start);
  await h.show(page, "functions");
  assert.deepEqual((await rows(page)).map(([name]) => name), ["write", "main"]);

  await h.drawn(page, "functions", () => page.getByRole("button", { name: "All", exact: true }).click());
  await page.keyboard.press("t");
  await h.drawn(page, "functions", () => page.getByRole("menuitemcheckbox", { name: "helper" }).click());
  h.assertAmount(await showing(page), h.report(profile, "--thread", "helper").total);
}));

test("transforms change the figures as the flags do, and each chip goes alone", () => site.withPage(async (page) => {
  await h.open(page, shop);
  await h.show(page, "functions");
  await page.getByRole("row", { name: "serve" }).click();
  await press(page, "functions", "f");
  await page.getByRole("row", { name: "query" }).click({ button: "right" });
  await page.getByRole("menuitem", { name: "Hide, giving its time" }).click();
  await page.getByRole("row", { name: "query" }).waitFor({ state: "detached" });
  const report = h.report(shop, "--focus", "serve", "--hide", "query");
  const expected = report.functions.map((row) => [row.name, row.self.toLocaleString("en"), row.total.toLocaleString("en")]);
  assert.deepEqual((await rows(page)).sort(), expected.sort());
  assert.match(await showing(page), /^8,400 of 10,000/);

  await page.getByRole("button", { name: "Remove Focus: serve" }).click();
  await page.getByRole("row", { name: "log" }).waitFor();
  assert.deepEqual(await page.locator(".chip").allInnerTexts(), ["Hidden: query"]);
  await page.getByRole("row", { name: "main" }).click();
  await page.keyboard.press("x");
  await page.getByRole("button", { name: "Remove “Without main”" }).click();
  await page.getByRole("row", { name: "main" }).waitFor();
}));

test("search counts each sample once, dims the rest and steps", () => site.withPage(async (page) => {
  await watchCharts(page);
  await h.open(page, shop);
  await h.show(page, "flame");
  await page.keyboard.press("/");
  await h.drawn(page, "flame", () => page.getByRole("searchbox").fill("ER"));
  await page.getByText("3 functions, 84.0% together").waitFor();
  assert.deepEqual([(await box(page, "serve")).alpha, (await box(page, "log")).alpha], [1, 0.25]);
  await selected(page, "serve");
  for (const [key, name] of [["Enter", "query"], ["Shift+Enter", "serve"]]) {
    await page.keyboard.press(key);
    await selected(page, name);
  }
  assert.match(await showing(page), /^10,000/);
}));

test("a comparison leads with the change, colours it, and lists what vanished", () => site.withPage(async (page) => {
  const fixed = folded("fixed.folded", {
    "main;serve;load_items;query": 1000, "main;serve;render;escape": 2210, "main;log;escape": 2790,
  });
  await watchCharts(page);
  await h.compare(page, shop, fixed);
  assert.equal(await page.locator(".comparing b").innerText(), "10,000 → 6,000 samples, 40.0% less");
  await h.show(page, "functions");
  assert.deepEqual((await rows(page))[0], ["query", "5,000", "1,000", "−4,000", "−4,000"]);

  await h.show(page, "flame");
  const fills = await Promise.all(["log", "render", "query"].map(async (name) => (await box(page, name)).fill));
  assert.deepEqual(fills, ["#f0a058", "#e4e6ea", "#7fb2ee"]);
  assert.match(await page.locator(".vanished").innerText(), /decode/);
  await press(page, "flame", "b");
  assert.equal((await box(page, "decode")).texts[0], "decode");
  await h.accessible(page);
}));

// A comparison pairs the same things in every view, and says which side a view of one side shows.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as h from "./harness.js";
import { click, press, rows, selected } from "./page.js";
import { script } from "./profiles.js";

const site = await h.start();
after(site.stop);

/** One script, in two folders and with three more lines on top. */
const before = script("before.json", {
  "main (/v1/app.py:20);parse (/v1/app.py:5);lex (/v1/lex.py:2)": 6000,
  "main (/v1/app.py:21);draw (/v1/app.py:12)": 3000,
  "main (/v1/app.py:22);legacy (/v1/old.py:3)": 1000,
});
const later = script("after.json", {
  "main (/v2/app.py:23);parse (/v2/app.py:8);lex (/v2/lex.py:2)": 2000,
  "main (/v2/app.py:24);draw (/v2/app.py:15)": 3000,
  "main (/v2/app.py:25);cache (/v2/memo.py:7)": 500,
});

const headline = (page) => page.locator(".comparing b").innerText();
const row = async (page, name) => (await rows(page)).find((cells) => cells[0] === name);

test("filters, files and lines are paired across folders and edits", () => site.withPage(async (page) => {
  await h.compare(page, before, later);
  await h.show(page, "functions");
  await page.getByRole("row", { name: "parse" }).click();
  await press(page, "functions", "f");
  assert.ok(h.stackglass("diff", before, later, "--focus", "parse").includes(await headline(page)));
  assert.equal(await headline(page), "6,000 → 2,000 samples, 66.7% less");
  await press(page, "functions", "u");

  await click(page, "functions", "File");
  assert.deepEqual((await row(page, "lex.py")).slice(1, 4), ["6,000", "2,000", "−4,000"]);
  await click(page, "functions", "Line");
  assert.deepEqual((await row(page, "app.py:15")).slice(1, 4), ["3,000", "3,000", "0"]);
  await page.getByText("lines are paired by their distance").waitFor();
  await click(page, "functions", "As shares");
  assert.match(await headline(page), /^10,000 samples → 5,500 samples/);
}));

test("what is new or gone is labelled, found and listed", () => site.withPage(async (page) => {
  await h.compare(page, before, later);
  await h.show(page, "functions");
  assert.match(await page.getByRole("row", { name: "cache" }).innerText(), /new/);
  await page.getByRole("searchbox").fill("legacy");
  await page.getByText("1 function gone in After").waitFor();
  await selected(page, "legacy");
  assert.deepEqual(await page.getByRole("region", { name: "Called by" }).locator(".amount").allInnerTexts(), ["−1,000"]);
  await h.show(page, "source");
  await page.getByText("This function is gone in After").waitFor();
}));

test("a view or an export of one side says which", () => site.withPage(async (page) => {
  await h.compare(page, before, later);
  await h.show(page, "graph");
  await click(page, "graph", "Before");
  await page.locator(".graph-node", { hasText: "gone in After" }).waitFor();
  await h.show(page, "flame");
  const picture = String(await h.exported(page, "SVG"));
  assert.ok(picture.includes("This is Before") && picture.includes("legacy"));
}));

test("the dialog can reverse the two sides", () => site.withPage(async (page) => {
  await h.drop(page, later, before);
  await page.getByText("before.json is Before").waitFor();
  await h.drawn(page, "overview", () => page.getByRole("button", { name: "The other way round" }).click());
  assert.match(await headline(page), /^5,500 → 10,000/);
}));

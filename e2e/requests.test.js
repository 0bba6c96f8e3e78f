import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";

import { FOLDER, ROOT, accessible, assertAmount, drawn, open, report, show, stackglass, start } from "./harness.js";

const shop = join(ROOT, "static/examples/request.glass");
const { withPage, stop } = await start();
after(stop);

test("the list of requests has the figures of report --by span, and one narrows the views", () => withPage(async (page) => {
  await open(page, shop);
  await show(page, "requests");
  const { spans } = report(shop, "--by", "span");
  assert.equal(spans.length, 3);
  for (const [index, span] of spans.entries()) {
    const cells = await page.locator(".requests .names tbody tr").nth(index).locator("th, td").allInnerTexts();
    assert.equal(cells[0], span.name);
    const keys = ["count", "sum", "min", "mean", "stdev", "p50", "p90", "p95", "p99", "max"];
    keys.forEach((key, column) => assertAmount(cells[column + 1], key === "sum" ? span.count * span.mean : span[key]));
  }
  assert.ok(await page.locator(".contrast tbody tr").count() > 0);
  await accessible(page);

  const slowest = page.locator(".requests .slowest tbody button").first();
  const number = await slowest.innerText();
  await drawn(page, "overview", () => slowest.click());
  const request = report(shop, "--span", `${spans[0].name} ${number}`);
  assertAmount(await page.locator(".showing").innerText(), request.total);
  await page.getByText("This request took").waitFor();
  await drawn(page, "requests", () => page.goBack());
}));

test("requests are sorted by a column and found by the search", () => withPage(async (page) => {
  await open(page, shop);
  await show(page, "requests");
  const names = () => page.locator(".requests .names tbody th").allInnerTexts();
  /** @type {{name: string, count: number}[]} */
  const spans = report(shop, "--by", "span").spans;
  await drawn(page, "requests", () => page.getByRole("button", { name: "Name" }).click());
  assert.deepEqual(await names(), spans.map(({ name }) => name).sort());
  await drawn(page, "requests", () => page.getByRole("searchbox").fill(spans[1].name.toLowerCase()));
  assert.deepEqual(await names(), [spans[1].name]);
}));

test("a route's queries have the figures of report --by query, and lead to their line", () => withPage(async (page) => {
  await open(page, shop);
  const repeated = page.locator(".sentences p", { hasText: /queries of GET \/cart #\d+ are one statement.*Together they took \d/ });
  await drawn(page, "requests", () => repeated.getByRole("button").first().click());
  const rows = page.locator(".requests .queries tbody tr");
  const { queries } = report(shop, "--by", "query", "--span", "GET /cart");
  assert.equal(await rows.count(), queries.length);
  for (const [index, query] of queries.entries()) {
    const [text, count, time, , , from] = await rows.nth(index).locator("th, td").allInnerTexts();
    assert.equal(text, query.text);
    assertAmount(count, query.count);
    assertAmount(time, query.time);
    assert.ok(from.startsWith(`shop.rb:${query.callers[0].line} `), from);
  }
  await drawn(page, "requests", () => page.getByRole("button", { name: "List all queries" }).click());
  assert.equal(await rows.count(), report(shop, "--by", "query").queries.length);
  await drawn(page, "source", () => rows.first().getByRole("button").click());
}));

test("the overview shows the tree of processes, and one narrows the views", () => withPage(async (page) => {
  const count = "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done";
  stackglass("record", "--no-open", "-o", "tree.glass", "--", "sh", "-c", `sh -c '${count}' inner; true`);
  const tree = join(FOLDER, "tree.glass");
  await open(page, tree);
  const { processes } = report(tree, "--by", "process");
  const rows = page.locator(".overview .processes tbody tr");
  await rows.first().waitFor();
  assert.equal(await rows.count(), processes.length);
  await accessible(page);
  assert.match(await rows.nth(1).innerText(), /inner/);
  await drawn(page, "overview", () => rows.nth(1).click());
  assertAmount(await page.locator(".showing").innerText(), processes[1].total);
}));

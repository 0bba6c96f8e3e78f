// The heap over time, and locks.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";

import { FOLDER, ROOT, accessible, assertAmount, drawn, exported, open, report, show, stackglass, start } from "./harness.js";
import { showing } from "./page.js";

const leak = join(ROOT, "static/examples/leak.glass");
const { withPage, stop } = await start();
after(stop);

/** The range in the page's URL, as `report --range` takes it. @param {import("playwright-core").Page} page */
function range(page) {
  const text = new URLSearchParams(new URL(page.url()).hash.slice(1)).get("range") ?? assert.fail("no range");
  return text.split("-").map((time) => `${time}ns`).join("..");
}

test("the overview names the leak, and its link shows the line in that metric", () => withPage(async (page) => {
  await open(page, leak);
  assertAmount(await showing(page), report(leak).total);
  const sentence = page.locator(".sentences p", { hasText: "never freed" });
  assert.match(await sentence.innerText(), /thumbnails\.c:42 in shrink, and it grew steadily/);
  await accessible(page);
  await drawn(page, "source", () => sentence.getByRole("button", { name: "thumbnails.c:42" }).click());
  assertAmount(await showing(page), report(leak, "--metric", "live").total);
}));

test("a click on the strip chooses a moment, and a drag a range", () => withPage(async (page) => {
  await open(page, leak);
  const box = (await page.locator(".strip").boundingBox()) ?? assert.fail("no strip");
  const [x, y] = [(/** @type {number} */ part) => box.x + box.width * part, box.y + box.height / 2];
  await drawn(page, "overview", () => page.mouse.click(x(0.3), y));
  assert.match(await page.locator(".sentences").innerText(), /^At \d.* the heap held/);
  const early = report(leak, "--range", range(page)).total;
  assertAmount(await showing(page), early);
  assert.ok(early > 0 && early < report(leak).total / 4);

  await page.mouse.move(x(0.4), y);
  await page.mouse.down();
  await page.mouse.move(x(0.9), y, { steps: 3 });
  await drawn(page, "overview", () => page.mouse.up());
  assertAmount(await showing(page), report(leak).total);
  const grown = await page.locator(".sentences p", { hasText: "not freed by its end" }).innerText();
  assertAmount(grown, report(leak, "--metric", "live", "--range", range(page)).total);
}));

test("the Locks view has the figures of report --by lock, and a deadlock's stacks", () => withPage(async (page) => {
  const [program, profile] = [join(FOLDER, "locks"), join(FOLDER, "locks.glass")];
  execFileSync("cc", ["-O1", "-g", "-pthread", "-o", program, join(ROOT, "recorder/tests/record/programs/locks.c")]);
  stackglass("record", "--no-open", "--mode", "wall", "-o", profile, "--", program, "deadlock");
  await open(page, profile);
  await drawn(page, "locks", () => page.locator(".sentences").getByRole("button", { name: "Deadlock" }).click());
  assert.match(await page.locator(".deadlock").innerText(), /forwards[^]*backwards|backwards[^]*forwards/);
  const { locks } = report(profile, "--by", "lock");
  assert.equal(locks.length, 2);
  for (const [index, { name, waiters, holders }] of locks.entries()) {
    const table = page.locator(".locks table").nth(index);
    assert.equal(await table.locator("caption code").innerText(), name);
    for (const [row, party] of [...waiters, ...holders].entries()) {
      const cells = await table.locator("tbody tr").nth(row).locator("th, td").allInnerTexts();
      assert.ok(cells[1].startsWith(party.name), cells[1]);
      assertAmount(cells[2], party.cost);
    }
  }
  assert.match(String(await exported(page, "Table as CSV")), /"first",holder,"forwards",\d+/);
  await accessible(page);
  await show(page, "overview");
}));

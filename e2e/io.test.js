import assert from "node:assert/strict";
import { after, test } from "node:test";

import { accessible, assertAmount, drawn, exported, file, open, report, settled, show, start } from "./harness.js";

const HOSTILE = "/tmp/=<img src=x onerror=alert(1)>";
const escaped = HOSTILE.replace("<", "\\74").replace(">", "\\76");
const line = (n, call, took) => `7 ${(100 + n / 1000).toFixed(6)} ${call} <${took.toFixed(6)}>\n`;
const log = file("io.strace", [
  ...Array.from({ length: 600 }, (_, n) => line(n, 'write(3</var/log/app.log>, "x", 1) = 1', 0.00002)),
  line(700, `read(4<${escaped}>, ""..., 65536) = 4096`, 0.25),
  line(990, 'openat(AT_FDCWD, "/etc/gone", O_RDONLY) = -1 ENOENT (No such file or directory)', 0.00001),
].join(""));

const { withPage, stop } = await start();
after(stop);

test("the I/O view has the figures of report --by io", () => withPage(async (page) => {
  await open(page, log);
  await show(page, "io");
  const { io } = report(log, "--by", "io");
  assert.deepEqual(io.map(({ target }) => target), [HOSTILE, "/var/log/app.log", "/etc/gone"]);
  for (const [index, { target, count, failed, bytes, time }] of io.entries()) {
    const cells = await page.locator(".io .group").nth(index).locator("th, td").allInnerTexts();
    assert.equal(cells[0], target);
    [count, failed, bytes, time].forEach((value, column) => assertAmount(cells[column + 1] || "0", value));
  }
  assert.match(await page.locator(".waste").innerText(), /600 tiny writes/);
  assert.match(String(await exported(page, "Table as CSV")), /"\/var\/log\/app.log",600,0,600,12000000,20000/);

  await page.getByRole("button", { name: "/var/log/app.log" }).click();
  await page.locator(".call").first().waitFor();
  await settled(page);
  assert.equal(await page.locator(".call").count(), 20);
  assert.equal(await page.locator(".spread [role=img]").first().getAttribute("aria-label"), "600 calls from 1 B to under 2 B.");
  await accessible(page);

  await page.getByRole("button", { name: "Flame graph" }).click();
  await drawn(page, "flame", () => page.getByRole("menuitem", { name: "By bytes" }).click());
  assertAmount(await page.locator(".showing").innerText(), 4696);
}));

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";

import { FOLDER, accessible, assertAmount, drawn, exported, file, open, report, settled, show, stackglass, start } from "./harness.js";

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

const READER = `#include <fcntl.h>
#include <unistd.h>
int main(int count, char **paths) {
  char byte;
  for (volatile int i = 0; i < 30000000; i++) {}
  for (int at = 1; at < count; at++) {
    int input = open(paths[at], O_RDONLY);
    while (read(input, &byte, 1) == 1) {}
  }
}
`;

test("a static program's calls lead to its own line, and each wasteful file has a finding", () => withPage(async (page) => {
  execFileSync("cc", ["-static", "-g", file("rd.c", READER), "-o", "rd"], { cwd: FOLDER });
  const inputs = ["one.txt", "two.txt"].map((name) => file(name, "x".repeat(600)));
  stackglass("record", "--io", "-o", "rd.glass", "--", "./rd", ...inputs);
  await open(page, join(FOLDER, "rd.glass"));
  await show(page, "io");
  const findings = await page.locator(".waste").allInnerTexts();
  for (const name of ["one", "two"]) assert.match(findings.join("\n"), new RegExp(`600 tiny reads.*${name}.txt.*rd.c:8 in main`));
  await page.getByRole("button", { name: "one.txt" }).click();
  const call = page.locator(".call", { hasText: "main rd.c:8" }).first();
  await call.locator("summary").click();
  await drawn(page, "source", () => call.getByRole("button", { name: "main", exact: true }).click());
  assert.match(await page.getByRole("table", { name: "Source" }).locator("[aria-current]").innerText(), /read\(input/);
}));

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import * as h from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */

const site = await h.start();
after(site.stop);

/** Builds a program and counts its instructions. @param {string} name @param {string} text */
function counted(name, text) {
  const source = h.file("count.c", text);
  const [binary, profile] = [name, `${name}.callgrind`].map((file) => join(dirname(source), file));
  execFileSync("cc", ["-g", "-O1", source, "-o", binary]);
  const flags = ["--dump-instr=yes", "--collect-jumps=yes", "--branch-sim=yes", `--callgrind-out-file=${profile}`];
  execFileSync("valgrind", ["--tool=callgrind", ...flags, binary], { stdio: "ignore" });
  const glass = `${profile}.glass`;
  h.stackglass("export", profile, "--format", "glass", "--whole-files", "-o", glass);
  return { source, binary, profile, glass };
}

const TEXT = `volatile int sink;
${"// <img src=x onerror=alert(1)>\n".repeat(30)}__attribute__((noinline)) void step(void) { sink++; }
int main(void) {
  for (int i = 0; i < 90000; i++) {
    sink += i * sink + (sink >> 3);
    if (i % 8 == 0)
      step();
  }
  return 0;
}
`;
const HOT_LINE = 35;
const faster = counted("faster", `// Now shifts no more.\n${TEXT.replace("i * sink + (sink >> 3)", "i")}`);
const first = counted("first", TEXT);

/** @param {Page} page @param {string} pane */
const chosen = (page, pane) => page.getByRole("table", { name: pane }).locator("[aria-current]");
/** @param {Page} page @param {() => Promise<unknown>} action */
const redrawn = (page, action) => h.drawn(page, "source", action);

/** @param {Page} page @param {string[]} paths */
async function list(page, ...paths) {
  await h.open(page, ...paths);
  await h.show(page, "source");
}

test("it opens on the hottest line, with the report's figures", () =>
  site.withPage(async (page) => {
    await list(page, first.glass);
    /** @type {{file: string, line: number, self: number}[]} */
    const lines = h.report(first.profile).lines;
    const ours = lines.filter(({ file }) => file === first.source).sort((a, b) => b.self - a.self);
    assert.equal(ours[0].line, HOT_LINE);
    assert.equal(await chosen(page, "Source").locator(".label").innerText(), String(HOT_LINE));
    for (const { line, self } of ours.filter(({ line }) => line > 32)) {
      const row = page.locator(".line", { has: page.locator(".label", { hasText: new RegExp(`^${line}$`) }) });
      h.assertAmount(await row.locator(".main .amount").first().innerText(), self);
    }
    assert.match(await page.locator(".call").innerText(), /step.*11,250 calls/s);
    assert.match((await page.locator(".jump").allInnerTexts()).join(), /78,750 of 90,000 times/);
    await chosen(page, "Source").locator(".main").first().hover();
    assert.match(await page.locator("#tip").innerText(), /Line 35 cost .* in its own code/);
    assert.match((await h.exported(page, "Text")).toString(), /35 +sink \+= i \* sink/);
    await h.accessible(page);
  }));

test("a shared profile has only the sampled functions, and shows the rest as left out", () =>
  site.withPage(async (page) => {
    await list(page, first.glass);
    assert.doesNotMatch((await h.exported(page, "sampled functions")).toString(), /onerror/);
    assert.match((await h.exported(page, "lines around")).toString(), /onerror/);

    await page.getByRole("button", { name: "Share", exact: true }).click();
    await page.getByText("the sampled functions in 1 file").waitFor();
    await h.accessible(page);
    const save = async (/** @type {string} */ name) => {
      await h.settled(page);
      const [saved] = await Promise.all([page.waitForEvent("download"), page.getByText("Save a file").click()]);
      return h.file(name, readFileSync(await saved.path()));
    };
    const excerpt = await save("excerpt.glass");
    await page.getByLabel("Whole files").check();
    await page.getByText("1 whole file").waitFor();
    assert.match(h.stackglass("report", await save("whole.glass"), "--function", "main"), /onerror/);

    await site.withPage(async (reader) => {
      await list(reader, excerpt);
      assert.equal(await chosen(reader, "Source").locator(".label").innerText(), String(HOT_LINE));
      assert.equal((await reader.locator(".left-out").innerText()).trim(), "31 lines left out by the sender");
      assert.equal(await reader.locator(".listing-note").count(), 0);
      await h.accessible(reader);
      await redrawn(reader, () => h.drop(reader, h.file("count.c", TEXT)));
      assert.equal(await reader.locator(".left-out").count(), 0);
    });
  }));

test("keys step through hot lines, folds open, and calls lead to their callee", () =>
  site.withPage(async (page) => {
    await list(page, first.glass);
    await page.keyboard.press("]");
    await page.getByText("Hot line 2 of").waitFor();
    await page.keyboard.press("[");
    await page.getByText("Hot line 1 of").waitFor();
    await redrawn(page, () => page.getByRole("button", { name: "29 lines" }).click());
    assert.equal(await page.locator(".fold, .listing img").count(), 0);
    await redrawn(page, () => page.locator(".call").getByRole("button", { name: "step" }).click());
    assert.match(await chosen(page, "Source").innerText(), /void step\(void\)/);
    await redrawn(page, () => page.goBack());
    assert.match(await chosen(page, "Source").innerText(), /sink \+= i/);
  }));

test("dropped source and a dropped binary fill in a bare profile", () =>
  site.withPage(
    async (page) => {
      await list(page, first.profile, first.binary);
      await page.getByText("source not found").waitFor();
      await redrawn(page, () => h.drop(page, h.file("count.c", "\n".repeat(9))));
      await page.getByText("changed since it was profiled", { exact: true }).waitFor();
      utimesSync(h.file("count.c", TEXT), 0, 0);
      await redrawn(page, () => h.drop(page, first.source));
      assert.equal(await page.locator(".listing-note").count(), 0);

      await redrawn(page, () => page.keyboard.press("a"));
      const linked = await page.locator(".instruction.linked .amount").allInnerTexts();
      const sum = linked.reduce((sum, text) => sum + Number(text.replaceAll(",", "")), 0);
      h.assertAmount(await chosen(page, "Source").locator(".amount").first().innerText(), sum);
      assert.ok((await page.locator(".arrows path").count()) > 0);
      await page.locator(".instruction", { hasText: "call" }).click();
      await chosen(page, "Source").getByText("step").waitFor();
      await h.accessible(page);
    },
    { colorScheme: "dark" },
  ));

test("a comparison lines up an edited file", () =>
  site.withPage(async (page) => {
    await h.compare(page, first.glass, faster.glass);
    await h.show(page, "source");
    /** @param {string} profile @param {number} number */
    const cost = (profile, number) =>
      h.report(profile).lines.find((/** @type {any} */ { file, line }) => file === first.source && line === number).self;
    const removed = page.locator(".removed", { hasText: "sink >> 3" });
    h.assertAmount(await removed.locator(".less .amount").innerText(), cost(first.profile, HOT_LINE));
    const added = page.locator(".line", { hasText: "sink += i;" });
    h.assertAmount(await added.locator(".more .amount").innerText(), cost(faster.profile, HOT_LINE + 1));
    await h.accessible(page);
  }));

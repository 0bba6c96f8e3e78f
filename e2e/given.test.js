// What the user gave the page stays given, in any order and grouping.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import * as h from "./harness.js";
import { press, showing } from "./page.js";
import { folded } from "./profiles.js";

const site = await h.start();
after(site.stop);

const TEXT = `volatile int sink;
int main(void) {
  for (int i = 0; i < 200000; i++)
    sink += i * sink;
}
`;
const source = h.file("project/src/count.c", TEXT);
const [project, binary, renamed, profile] = ["project", "project/count", "a.out", "count.callgrind"].map((name) => join(h.FOLDER, name));
execFileSync("cc", ["-g", "-O1", source, "-o", binary]);
execFileSync("valgrind", ["--tool=callgrind", "--dump-instr=yes", `--callgrind-out-file=${profile}`, binary], { stdio: "ignore" });
copyFileSync(binary, renamed);

/** Waits until the Source view has both the text and the instructions. */
async function listed(page) {
  await page.getByRole("table", { name: "Source" }).getByText("sink").first().waitFor();
  await page.locator(".instruction", { hasText: "imul" }).waitFor();
  assert.equal(await page.locator(".listing-note, .problem").count(), 0);
}

for (const [name, drops] of Object.entries({
  "one after the other": [[profile], [source], [binary]],
  "all at once": [[binary, profile, source]],
  "before the profile": [[source, binary], [profile]],
  "in a folder": [[profile], [project]],
  "under another name": [[profile, source], [renamed]],
})) {
  test(`source and a binary are used ${name}, and after a reload`, () => site.withPage(async (page) => {
    for (const files of drops) {
      const dropping = () => h.dropFromDisk(page, ...files);
      if (files.includes(profile) || page.url().includes("local")) await h.drawn(page, "overview", dropping);
      else await dropping().then(() => page.getByText("not a profile").waitFor());
    }
    await h.show(page, "source");
    await press(page, "source", "a");
    await listed(page);
    await page.waitForURL(/assembly/);
    await h.reload(page);
    await listed(page);
  }));
}

test("a file that is not used gets a reason, and an edited one a warning", () => site.withPage(async (page) => {
  await h.open(page, profile);
  await h.show(page, "source");
  await h.dropFromDisk(page, h.file("other.c", "int x;\n"));
  await page.getByText("other.c: the profile has no source file of this name.").waitFor();
  const edited = h.file("edited/count.c", `// A comment.\n${TEXT}`);
  utimesSync(edited, new Date(), new Date(Date.now() + 60_000));
  await h.dropFromDisk(page, edited);
  await page.getByText("The source has changed").waitFor();
}));

test("a file that is written over still compares, goes back and reloads", () => site.withPage(async (page) => {
  const path = folded("profile.folded", { "main;slow": 900 });
  await h.open(page, path);
  folded("profile.folded", { "main;slow": 300, "main;fast": 100 });
  await page.setInputFiles("input[type=file]", path);
  await h.drawn(page, "overview", () => page.getByRole("dialog").getByRole("button", { name: /^Compare/ }).click());
  assert.match(await page.locator(".comparing b").innerText(), /^900 → 400/);
  await h.reload(page);
  await page.getByText("900 → 400").waitFor();
  await h.drawn(page, "overview", () => page.goBack());
  assert.match(await showing(page), /^900/);
}));

test("swapping the sides keeps each side's source", () => site.withPage(async (page) => {
  await h.open(page, profile, source);
  await page.setInputFiles("input[type=file]", profile);
  await h.drawn(page, "overview", () => page.getByRole("dialog").getByRole("button", { name: /^Compare/ }).click());
  await page.getByRole("button", { name: "Compare" }).click();
  await h.drawn(page, "overview", () => page.getByRole("menuitem", { name: "Swap" }).click());
  await h.show(page, "source");
  await page.getByRole("table", { name: "Source" }).getByText("sink").first().waitFor();
}));

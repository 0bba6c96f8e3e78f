// `record --live`: the page starts and stops a recording, and shows what has been gathered.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { BINARY, FOLDER, accessible, drawn, file, painted, report, show, start } from "./harness.js";

/** Works until its stdin is closed. */
const PROGRAM = `
#include <poll.h>
__attribute__((noinline)) void keep_busy(void) { for (volatile int i = 0; i < 3000000; i++) {} }
int main(void) {
    struct pollfd input = {0, POLLIN, 0};
    while (poll(&input, 1, 20) <= 0) keep_busy();
}`;

execFileSync("cc", ["-O1", "-g", file("busy.c", PROGRAM), "-o", "busy"], { cwd: FOLDER });

const app = await start();
after(app.stop);

/** Starts a live recording, which ends with the test. */
async function record(t, ...more) {
  const flags = ["--live", "--no-open", ...more];
  const recorder = spawn(BINARY, ["record", ...flags, "--", "./busy"], { cwd: FOLDER });
  const ended = once(recorder, "close");
  t.after(() => recorder.stdin.end());
  const [line] = await once(createInterface({ input: recorder.stderr }), "line");
  const url = /http:\S+/.exec(line)?.[0] ?? assert.fail(line);
  return { recorder, ended, url };
}

test("the live bar starts and stops, and the page ends up with the whole recording", async (t) => {
  const { recorder, ended, url } = await record(t, "--paused", "-o", "live.glass");
  await app.withPage(async (page) => {
    const bar = page.getByRole("region", { name: "Recording" });
    await bar.getByText("nothing gathered yet").waitFor();
    await page.getByText("Nothing has been recorded yet").waitFor();
    await bar.getByRole("button", { name: "Start" }).click();
    await painted(page, "overview");
    await show(page, "functions");
    await page.getByText("keep_busy").first().waitFor();
    await bar.getByRole("button", { name: "Stop" }).click();
    await bar.getByText("Paused").waitFor();
    await accessible(page);

    recorder.stdin.end();
    await bar.getByText(/has ended|has gone/).waitFor();
    assert.equal(await page.getByRole("tab", { selected: true }).innerText(), "Functions");
  }, { url });
  assert.deepEqual(await ended, [0, null]);
  assert.ok(report("live.glass").total > 0);
});

test("in a series the page keeps the stretch that was saved last", async (t) => {
  const { recorder, ended, url } = await record(t, "--save-every", "300ms", "-o", "series.glass");
  await app.withPage(async (page) => {
    const bar = page.getByRole("region", { name: "Recording" });
    await page.getByText("the stretch that was saved last").waitFor();
    await bar.getByRole("button", { name: "Stop" }).click();
    await bar.getByText("Paused").waitFor();
    // Several saves pass with nothing to write.
    await page.waitForTimeout(1000);
    await drawn(page, "overview", async () => recorder.stdin.end());
    await bar.getByText("has ended").waitFor();
    await page.getByText(/This run used \d/).waitFor();
  }, { url });
  await ended;
});

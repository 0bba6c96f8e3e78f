// Opening files, the URL, errors, hostile names and accessibility.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { box, middle, watchCharts } from "./chart.js";
import * as h from "./harness.js";
import { SHOP, folded, timed } from "./profiles.js";

const site = await h.start();
after(site.stop);
const shop = folded("shop.folded", SHOP);
const showing = (page, text) => page.locator(".showing b", { hasText: text }).waitFor();

test("the page is served under a strict policy, and a dropped file stays in the browser", () => site.withPage(async (page) => {
  const policy = (await page.reload()).headers()["content-security-policy"];
  assert.match(policy, /default-src 'none'/);
  assert.doesNotMatch(policy, /'unsafe-(inline|eval)'/);
  const sent = [];
  page.context().on("request", (request) => request.method() !== "GET" && sent.push(request.url()));
  await h.drawn(page, "overview", () => h.drop(page, shop));
  await showing(page, "10,000 samples");
  assert.equal(await page.locator("input[type=file]").count(), 1);
  assert.deepEqual(sent, []);
}));

test("each example opens on the view that answers its question, and Back returns", () => site.withPage(async (page) => {
  for (const [question, view] of [["request slow", "overview"], ["line is hot", "source"], ["change help", "flame"]]) {
    await h.drawn(page, view, () => page.getByRole("link", { name: question }).click());
    await page.locator(".showing").waitFor();
    await page.goBack();
    await page.getByText("It stays on this computer.").waitFor();
  }
}));

test("a reload restores the dropped file with its view, query, selection and search", () => site.withPage(async (page) => {
  await h.open(page, shop);
  await h.show(page, "functions");
  await page.getByRole("row", { name: "render" }).click();
  await page.keyboard.press("f");
  await page.getByRole("searchbox").fill("escape");
  // A search selects its first match.
  await page.waitForURL(/function=[^&]*escape.*search=escape/);
  await h.reload(page);
  await h.painted(page, "functions");
  await showing(page, "2,200 of 10,000");
  await page.locator(".inspector h2", { hasText: "escape" }).waitFor();
  assert.equal(await page.getByRole("searchbox").inputValue(), "escape");
  await page.goBack();
  await showing(page, /^10,000/);
  await page.goBack();
  await page.getByRole("tab", { name: "Overview", selected: true }).waitFor();
}));

test("a bad file or link gets its cause, and the open profile stays", () => site.withPage(async (page) => {
  await h.open(page, shop);
  const chooser = page.waitForEvent("filechooser");
  await page.getByRole("button", { name: "Open" }).click();
  await (await chooser).setFiles(h.file("notes.txt", "Dear diary,\nnothing was slow today.\n"));
  await page.getByRole("alert").getByText(/^notes\.txt: /).waitFor();
  await h.show(page, "flame");

  for (const [fragment, cause] of [["url=missing.glass", "answered 404"], ["url=local:gone", "Drop the file again"]]) {
    await page.evaluate((fragment) => (location.hash = fragment), fragment);
    await page.getByRole("alert").getByText(cause).waitFor();
    await showing(page, "10,000");
  }
  await page.evaluate(() => (location.hash += "&metric=nonesuch"));
  await page.getByText("has no metric").waitFor();
  await h.drawn(page, "flame", () => page.getByRole("button", { name: "Show the whole profile" }).click());
}));

test("loading shows progress and can be cancelled", () => site.withPage(async (page) => {
  await h.open(page, shop);
  await page.route("**/never.glass", () => {});
  await page.evaluate(() => (location.hash = "url=never.glass"));
  await page.getByRole("progressbar").waitFor();
  await page.getByRole("button", { name: "Cancel" }).click();
  await h.show(page, "tree");
  assert.doesNotMatch(page.url(), /never/);
}));

test("a large file opens whole, whether the page can read ahead, cannot, or fails midway", async () => {
  // Every line has another count, so a piece that is lost or read twice changes the total.
  const lines = Array.from({ length: 12_000 }, (_, index) => `main;${"f".repeat(1000)};leaf ${index + 1}\n`);
  const large = h.file("large.folded", lines.join(""));
  for (const pieces of [Infinity, 0, 10]) {
    await site.withPage(async (page) => {
      await page.evaluate((pieces) => {
        const { read } = ReadableStreamBYOBReader.prototype;
        globalThis.reads = 0;
        ReadableStreamBYOBReader.prototype.read = function (view) {
          return globalThis.reads++ < pieces ? read.call(this, view) : Promise.reject(new Error("unreadable"));
        };
      }, pieces);
      await h.open(page, large);
      assert.match(String(await h.exported(page, "This overview")), /leaf: Self 72,006,000/);
      assert.ok(await page.evaluate(() => globalThis.reads) > Math.min(pieces, 11));
    });
  }
});

test("pasted text opens, and a second profile is merged only when asked", () => site.withPage(async (page) => {
  await h.listening(page);
  await h.drawn(page, "overview", () => page.evaluate(() => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", "main;work 70\r\nmain;rest 30\r\n");
    document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
  }));
  await h.drop(page, shop);
  await page.getByRole("dialog").waitFor();
  await showing(page, /^100 samples/);
  await h.accessible(page);
  await page.getByRole("dialog").getByRole("button", { name: "Merge" }).click();
  await showing(page, "10,100 samples");
}));

test("a hostile name stays text everywhere", () => site.withPage(async (page) => {
  const name = "<img src=x onerror=alert(1)>";
  const traceEvents = [name, "=1+1"].map((name, index) => ({ ph: "X", pid: 1, tid: 1, name, ts: 0, dur: 900 - index * 800 }));
  await watchCharts(page);
  await h.open(page, h.file("<b>bold.json", JSON.stringify({ traceEvents })));
  await page.locator(".top-functions").getByText(name).click();
  await page.keyboard.press("f");
  await page.locator(".chip", { hasText: name }).waitFor();
  for (const view of ["timeline", "functions", "tree", "flame"]) {
    await h.show(page, view);
    assert.equal(await page.locator("img").count(), 0);
    if (view === "functions") assert.match(String(await h.exported(page, "CSV")), /"'=1\+1"/);
  }
  await page.mouse.move(...middle(await box(page, name)));
  await page.getByRole("tooltip").getByText(name, { exact: true }).waitFor();
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.locator("h1").innerText(), "<b>bold.json");
}));

test("every view exports as it stands", () => site.withPage(async (page) => {
  await h.open(page, timed());
  assert.match(String(await h.exported(page, "text")), /1\.30 s/);
  await h.show(page, "timeline");
  assert.equal(String((await h.exported(page, "PNG")).subarray(1, 4)), "PNG");
  await h.show(page, "tree");
  await page.getByRole("row", { name: "parse" }).click();
  await page.keyboard.press("F");
  await page.getByRole("row", { name: "hash" }).waitFor({ state: "detached" });
  assert.equal(String(await h.exported(page, "CSV")).split("\r\n")[1], '"parse","",1,400000000,400000000,"",""');
  await h.show(page, "flame");
  assert.match(String(await h.exported(page, "Folded")), /^parse \d+\n$/);
}));

test("single-key shortcuts can be switched off", () => site.withPage(async (page) => {
  await h.open(page, shop);
  await page.keyboard.press("?");
  await h.accessible(page);
  await page.getByRole("checkbox", { name: "Single-key shortcuts" }).uncheck();
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.keyboard.press("2");
  assert.match(page.url(), /view=overview/);
}));

for (const [colorScheme, width] of [["light", 1280], ["dark", 640]]) {
  test(`axe finds nothing serious, ${colorScheme} and ${width} pixels wide`, () => site.withPage(async (page) => {
    await h.painted(page, "welcome");
    assert.equal(await page.locator("html").getAttribute("data-theme"), colorScheme);
    await h.accessible(page);
    await h.open(page, timed());
    await h.drawn(page, "inspector", () => page.locator(".top-functions").getByText("write").click());
    await h.accessible(page);
    for (const view of ["timeline", "flame", "functions", "tree"]) {
      await h.show(page, view);
      await h.accessible(page);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${view} overflows`);
    }
  }, { colorScheme, viewport: { width, height: 800 } }));
}

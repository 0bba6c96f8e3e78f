// Sharing: by a host's page, through `view`, as a saved file, and as an offline page.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { BINARY, FOLDER, accessible, compare, file, listening, open, painted, reload, report, serve, settled, show, stackglass, start } from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */

const TOKEN = "open-sesame";
const PROFILE = file("shop.folded", "main;checkout (/home/ann/shop/cart.py:7);price 70\nmain;payroll 30\n");
const FASTER = file("faster.folded", "main;checkout (/home/ann/shop/cart.py:7);price 20\nmain;payroll 30\n");

/** @type {Awaited<ReturnType<typeof start>>} */
let app;
/** @type {Awaited<ReturnType<typeof serve>>} */
let host;

before(async () => {
  delete process.env.STACKGLASS_HOST;
  Object.assign(process.env, { XDG_STATE_HOME: join(FOLDER, "state"), STACKGLASS_TOKEN: TOKEN });
  host = await serve("serve", "--listen", "127.0.0.1:0", "--store", "store");
  app = await start();
});
after(() => Promise.all([host.stop(), app.stop()]));

/** Opens the dialog and waits for its list. @param {Page} page */
async function share(page) {
  await page.getByRole("button", { name: "Share", exact: true }).click();
  await page.getByText("The names and costs of").waitFor();
  return page.getByRole("dialog");
}

/** Presses Upload and returns the link. @param {Page} page */
async function upload(page) {
  await settled(page);
  await page.getByRole("button", { name: "Upload" }).click();
  await page.getByText("Anyone with this link").waitFor();
  return page.getByLabel("Link").inputValue();
}

/** @param {string} input */
function functions(input) {
  return report(input).functions.map((/** @type {{name: string}} */ row) => row.name).sort();
}

test("a host's page uploads only what is ticked, and the link opens the same view", async () => {
  const focus = encodeURIComponent(JSON.stringify({ Exclude: { name: "payroll" } }));
  await app.withPage(async (page) => {
    await open(page, PROFILE);
    await page.goto(`${page.url()}&do=${focus}`);
    await show(page, "functions");
    const dialog = await share(page);
    await dialog.getByText("Show").first().click();
    await dialog.getByText("/home/ann/shop/").waitFor();
    await accessible(page);
    await dialog.getByLabel("Paths in").uncheck();
    await dialog.getByLabel("outside the current selection").uncheck();
    await dialog.getByText("3 functions").waitFor();

    await dialog.getByLabel("upload token").fill("wrong");
    await dialog.getByRole("button", { name: "Upload" }).click();
    assert.match(await dialog.getByRole("alert").innerText(), /not this host's upload token/);
    await dialog.getByLabel("upload token").fill(TOKEN);
    const link = await upload(page);
    assert.doesNotMatch(link + JSON.stringify(report(link)), /ann\b|payroll/);
    assert.equal(report(link).total, 70);
    await app.withPage(async (reader) => {
      await painted(reader, "functions");
      await reader.getByText("price").first().waitFor();
      assert.equal(await (await share(reader)).getByLabel("Link", { exact: true }).inputValue(), reader.url());
    }, { url: link });

    await reload(page);
    await painted(page, "functions");
    await (await share(page)).getByText("Uploaded from this browser").click();
    // A proxy answers in the host's place, with its login page.
    await page.route("**/api/profiles/*", (route) => route.fulfill({ status: 303, headers: { location: "/" } }));
    await dialog.getByRole("button", { name: "Delete from the host" }).click();
    assert.match(await dialog.getByRole("alert").innerText(), /not deleted/);
    await page.unrouteAll();
    await reload(page);
    await painted(page, "functions");
    await (await share(page)).getByText("Uploaded from this browser").click();
    await dialog.getByRole("button", { name: "Delete from the host" }).click();
    await dialog.getByText("has been deleted").waitFor();
    await app.withPage((reader) => reader.getByText("There is no profile here").waitFor(), { url: link });
  }, { url: host.url });
});

test("view uploads to STACKGLASS_HOST, and the link keeps the query", async () => {
  process.env.STACKGLASS_HOST = host.url;
  const viewer = await serve("view", "--no-open", PROFILE, "--focus", "price");
  delete process.env.STACKGLASS_HOST;
  const link = await app.withPage(async (page) => {
    await painted(page, "overview");
    await share(page);
    return upload(page);
  }, { url: viewer.url }).finally(viewer.stop);
  assert.ok(link.startsWith(host.url) && stackglass("uploads").includes(link.split("#")[0]));
  await app.withPage((page) => page.getByRole("button", { name: /^Remove .*price/ }).waitFor(), { url: link });
});

test("a comparison is shared with both of its profiles, which the commands also find", async (t) => {
  const link = await app.withPage(async (page) => {
    await compare(page, PROFILE, FASTER);
    await (await share(page)).getByLabel("upload token").fill(TOKEN);
    return upload(page);
  }, { url: host.url });
  const viewer = await serve("view", link, "--no-open");
  t.after(viewer.stop);
  for (const url of [link, viewer.url]) {
    await app.withPage((page) => page.getByText(/50(\.0)?% less/).first().waitFor(), { url });
  }
  const [, advice] = /only After is read.*stackglass (diff .*)/.exec(spawnSync(BINARY, ["report", link]).stderr.toString());
  assert.match(stackglass(...advice.split(" ")), /50(\.0)?% less/);
});

/** How many profiles the host has. */
const stored = () => readdirSync(join(FOLDER, "store/v1/profiles")).length;

test("a deleted upload is gone for a reader who has opened it, and the first screen lists uploads", () => app.withPage(async (page) => {
  await open(page, PROFILE);
  await (await share(page)).getByLabel("upload token").fill(TOKEN);
  // Another browser, since deleting clears the sender's own cache.
  const reader = await page.context().browser().newPage();
  await reader.goto(await upload(page));
  await painted(reader, "overview");

  await page.goto(host.url);
  await page.getByText("Uploaded from this browser (1)").click();
  assert.match(await page.locator(".upload").innerText(), /\b20\d\d\b/);
  await page.getByRole("button", { name: "Delete from the host" }).click();
  await page.getByText("has been deleted").waitFor();
  await reader.reload();
  await reader.getByText("There is no profile here").waitFor();
  await reader.close();
}, { url: host.url }));

test("a comparison whose second upload fails leaves nothing on the host", () => app.withPage(async (page) => {
  const earlier = stored();
  let uploads = 0;
  await page.route("**/api/profiles", (route) =>
    ++uploads === 2 ? route.fulfill({ status: 413, contentType: "text/plain", body: "Too large." }) : route.continue());
  await compare(page, PROFILE, FASTER);
  await (await share(page)).getByLabel("upload token").fill(TOKEN);
  await page.getByRole("button", { name: "Upload" }).click();
  await page.getByText("Too large.").waitFor();
  assert.equal(stored(), earlier);
}, { url: host.url }));

test("a wrong token keeps the focus in the dialog, and closing it takes an upload back", () => app.withPage(async (page) => {
  await open(page, PROFILE);
  const token = (await share(page)).getByLabel("upload token");
  await token.fill("wrong");
  await page.getByRole("button", { name: "Upload" }).click();
  await page.locator(".share input[type=password]:focus").waitFor();

  const earlier = stored();
  await page.route("**/api/profiles", async (route) => {
    const response = await route.fetch();
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await route.fulfill({ response });
  });
  await token.fill(TOKEN);
  const deletion = page.waitForResponse((response) => response.request().method() === "DELETE");
  await page.getByRole("button", { name: "Upload" }).click();
  await deletion;
  assert.equal(stored(), earlier);
}, { url: host.url }));

test("a link without paths keeps its view, also when it is pasted", () => app.withPage(async (page) => {
  await compare(page, PROFILE, FASTER);
  await show(page, "tree");
  await page.getByRole("row", { name: "checkout" }).click();
  const dialog = await share(page);
  await dialog.getByLabel("Paths in").uncheck();
  await dialog.getByLabel("upload token").fill(TOKEN);
  const link = await upload(page);
  assert.ok(!link.includes("ann"));
  await page.goto(host.url);
  await listening(page);
  await page.evaluate((link) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", link);
    document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
  }, link);
  await painted(page, "tree");
  await page.locator(".inspector h2", { hasText: "checkout" }).waitFor();
  await page.getByText(/50(\.0)?% less/).waitFor();
}, { url: host.url }));

test("without a host, Share saves a file", () => app.withPage(async (page) => {
  await open(page, PROFILE);
  const dialog = await share(page);
  assert.equal(await dialog.getByRole("button", { name: "Upload" }).count(), 0);
  await dialog.getByLabel("Paths in").uncheck();
  await settled(page);
  const [saved] = await Promise.all([page.waitForEvent("download"), dialog.getByText("Save a file").click()]);
  const copy = file("saved.glass", readFileSync(await saved.path()));
  assert.equal(functions(copy).length, 4);
  assert.doesNotMatch(JSON.stringify(report(copy)), /home/);
}));

test("an exported page works from disk, and a title stays text", async () => {
  const named = file("<b>&amp;.folded", readFileSync(PROFILE));
  stackglass("export", named, "--format", "html", "-o", "offline.html");
  await app.withPage(async (page) => {
    await painted(page, "overview");
    assert.equal(await page.title(), "<b>&amp;.folded · stackglass");
    await show(page, "functions");
    await page.getByText("payroll").first().waitFor();
  }, { url: pathToFileURL(join(FOLDER, "offline.html")).href, offline: true });
});

test("the page's files are compressed, and cached for ever under their version", async () => {
  const script = /src="(assets\/\w+\/boot\.js)"/.exec(await (await fetch(host.url)).text())?.[1];
  const packed = await fetch(`${host.url}${script}`);
  assert.equal(packed.headers.get("content-encoding"), "gzip");
  assert.match(packed.headers.get("cache-control") ?? "", /immutable/);
  const plain = await fetch(`${host.url}boot.js`, { headers: { "accept-encoding": "gzip;q=0" } });
  assert.deepEqual([plain.headers.get("content-encoding"), plain.headers.get("cache-control")], [null, "no-cache"]);
  assert.equal(await plain.text(), await packed.text());
});

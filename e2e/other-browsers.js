// A short run through every view in Firefox and in WebKit, on a host and from an exported file:
// `xvfb-run node e2e/other-browsers.js`. It needs Debian's firefox-esr and webkit2gtk-driver.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { firefox } from "playwright-core";
import * as h from "./harness.js";

/** @typedef {{ goto(url: string): Promise<unknown>, evaluate(script: string): Promise<any>, close(): Promise<unknown> }} Browser */

/** Tries until `attempt` gives something. @template T @param {string} what @param {() => Promise<T>} attempt */
async function eventually(what, attempt) {
  for (const end = Date.now() + h.PATIENCE; Date.now() < end; await sleep(100)) {
    const result = await attempt().catch(() => undefined);
    if (result) return result;
  }
  assert.fail(`no ${what}`);
}

/** Playwright drives the system's Firefox by WebDriver BiDi. @returns {Promise<Browser>} */
async function startFirefox() {
  const executablePath = execFileSync("which", ["firefox-esr"], { encoding: "utf8" }).trim();
  const browser = await firefox.launch({ channel: "moz-firefox", executablePath, timeout: h.PATIENCE });
  const page = await browser.newPage();
  return { goto: (url) => page.goto(url), evaluate: (script) => page.evaluate(script), close: () => browser.close() };
}

/** Playwright drives only its own build of WebKit, so this speaks WebDriver. @returns {Promise<Browser>} */
async function startWebKit() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (probe.address());
  await once(probe.close(), "close");
  const driver = spawn("WebKitWebDriver", [`--port=${port}`], { stdio: "ignore" });
  process.on("exit", () => driver.kill());
  /** @param {string} method @param {string} path @param {object} [body] */
  const send = async (method, path, body) => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) });
    const { value } = await response.json();
    assert.ok(response.ok, JSON.stringify(value));
    return value;
  };
  await eventually("WebKitWebDriver", () => send("GET", "/status"));
  const session = `/session/${(await send("POST", "/session", { capabilities: {} })).sessionId}`;
  return {
    goto: (url) => send("POST", `${session}/url`, { url }),
    evaluate: (script) => send("POST", `${session}/execute/sync`, { script: `return ${script}`, args: [] }),
    close: () => send("DELETE", session).finally(() => driver.kill()),
  };
}

/** What each view of the first example shows, in the order of their tabs. A canvas has no text. */
const VIEWS = {
  overview: /PostgreSQL/, timeline: /Export/, flame: /Top down/, functions: /ppoll/, tree: /Total/,
  graph: /total \d/, source: /Whole file/, io: /--io/, requests: /GET \//,
};

process.env.XDG_STATE_HOME = join(h.FOLDER, "state");
const example = join(h.ROOT, "static/examples/request.glass");
const host = await h.serve("serve", "--listen", "127.0.0.1:0", "--store", "store");
after(host.stop);
h.stackglass("export", example, "--format", "html", "-o", "request.html");
const links = [h.stackglass("upload", example, "--to", host.url).trim(), pathToFileURL(join(h.FOLDER, "request.html")).href];

for (const [name, start] of Object.entries({ Firefox: startFirefox, WebKit: startWebKit })) {
  test(`${name} shows every view, on a host and from a file`, async (t) => {
    const browser = await start();
    t.after(browser.close);
    /** @param {string} script */
    const holds = (script) => eventually(script, () => browser.evaluate(script)).catch(async (error) => {
      assert.fail(`${error.message}. The page says: ${await browser.evaluate("location.href + document.body.innerText")}`);
    });
    for (const link of links) {
      await browser.goto(link);
      await holds("document.querySelector('.sentences') !== null");
      for (const [index, [view, text]] of Object.entries(VIEWS).entries()) {
        await browser.evaluate(`document.querySelectorAll("[role=tab]")[${index}].click()`);
        await holds(`performance.getEntriesByName("drawn:${view}").length > 0`);
        await holds(`${text}.test(document.querySelector(".view-${view}").textContent)`);
        if (view === "flame" || view === "timeline") {
          await holds(`document.querySelector(".chart canvas").getContext("2d").getImageData(0, 0, 600, 100).data.some((byte) => byte > 0)`);
        }
      }
      assert.equal(await browser.evaluate("document.querySelectorAll('[role=alert]').length"), 0);
    }

    // A dropped file is copied into the browser's storage, and is read from there after a reload.
    await browser.goto(host.url);
    await holds("document.querySelector('.welcome') !== null");
    await browser.evaluate(`(() => {
      const input = document.querySelector("input[type=file]"), data = new DataTransfer();
      data.items.add(new File(["main;parse 70\\nmain;draw 30\\n"], "a.folded"));
      input.files = data.files;
      input.dispatchEvent(new Event("change", { bubbles: true }));
    })()`);
    await holds("document.querySelector('.showing b').textContent === '100 samples'");
    // WebDriver gets a private session, and in those WebKit stores no files.
    if (name === "WebKit") return;
    await sleep(1000);
    await browser.evaluate("void (window.isOld = true, setTimeout(() => location.reload()))");
    await holds("!window.isOld && document.querySelector('.showing b').textContent === '100 samples'");
  });
}

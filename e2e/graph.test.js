import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import * as h from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */

const site = await h.start();
after(site.stop);

const HOSTILE = "<img src=x onerror=alert(1)>";
const SHOP = h.file("shop.folded", [
  "main;serve;load;query;read 41000",
  "main;serve;load;decode 9000",
  "main;serve;load 1500",
  `main;serve;render;${HOSTILE} 12000`,
  "main;serve;render;render;计算 7000",
  "main;serve 2500",
  "main;warm;decode 3000",
  ...Array.from({ length: 12 }, (_, index) => `main;serve;small${index} ${200 - index}`),
].join("\n"));

/** @param {Page} page @param {string} name */
const node = (page, name) => page.locator(".graph-node").filter({ has: page.getByText(name, { exact: true }) });

/** The lines under each node's name. @param {Page} page @returns {Promise<Record<string, string>>} */
function figures(page) {
  return page.locator(".graph-node").evaluateAll((nodes) => Object.fromEntries(nodes.map((node) => {
    const [name, ...lines] = [...node.querySelectorAll("text")].map((text) => text.textContent);
    return [name, lines.join(" · ")];
  })));
}

/** @param {Page} page */
const names = async (page) => Object.keys(await figures(page)).sort();

/** @param {Page} page @param {string} name */
async function place(page, name) {
  const box = (await node(page, name).boundingBox()) ?? assert.fail(`no ${name}`);
  return [box.x + box.width / 2, box.y + box.height / 2];
}

/** @param {number[]} one @param {number[]} other */
function assertNear(one, other) {
  assert.ok(Math.hypot(one[0] - other[0], one[1] - other[1]) < 2.5, `${one} is not ${other}`);
}

/** @param {Page} page @param {() => Promise<unknown>} action */
const redrawn = (page, action) => h.drawn(page, "graph", action);

/** Runs `use` on the graph of `path`, in a window that has room for all of it.
 * @param {string} path @param {(page: Page) => Promise<void>} use @param {"light" | "dark"} colorScheme */
function withGraph(path, use, colorScheme = "light") {
  return site.withPage(async (page) => {
    await h.open(page, path);
    await h.show(page, "graph");
    await use(page);
  }, { viewport: { width: 1600, height: 1200 }, colorScheme });
}

test("every node has the report's figures, as amounts or as shares", () => withGraph(SHOP, async (page) => {
  const report = h.report(SHOP);
  const shown = Object.entries(await figures(page));
  assert.ok(shown.length >= 9 && shown.some(([name]) => name === HOSTILE));
  for (const [name, text] of shown) {
    const row = report.functions.find((/** @type {{name: string}} */ row) => row.name === name);
    const [total, self] = text.split(" · ");
    h.assertAmount(total, row.total);
    h.assertAmount(self, row.self);
  }
  await node(page, "load").hover();
  assert.match(await page.locator("#tip").innerText(), /load .*51,500/);
  await redrawn(page, () => page.getByRole("button", { name: "%", exact: true }).click());
  h.assertAmount((await figures(page)).load, (100 * 51500) / report.whole);
  await h.accessible(page);
}));

test("a sub-graph holds its node still, changes no figure, and Back undoes it", () => withGraph(SHOP, async (page) => {
  const whole = await figures(page);
  await node(page, "load").click();
  await h.settled(page);
  const before = await place(page, "load");
  await redrawn(page, () => node(page, "load").dblclick());
  assert.deepEqual(await names(page), ["decode", "load", "main", "query", "read", "serve"]);
  assertNear(await place(page, "load"), before);

  await redrawn(page, () => page.getByRole("button", { name: "One level fewer of callers" }).click());
  await redrawn(page, () => page.getByRole("button", { name: "One level fewer of callees" }).click());
  assert.deepEqual(await names(page), ["decode", "load", "query", "serve"]);
  for (const [name, text] of Object.entries(await figures(page))) assert.equal(text, whole[name]);

  await h.reload(page);
  await h.painted(page, "graph");
  assert.deepEqual(await names(page), ["decode", "load", "query", "serve"]);
  for (let step = 0; step < 3; step++) await redrawn(page, () => page.goBack());
  assert.deepEqual(await figures(page), whole);

  await node(page, "render").click({ button: "right" });
  await redrawn(page, () => page.getByRole("menuitem", { name: "Show its sub-graph" }).click());
  assert.deepEqual(await names(page), [HOSTILE, "main", "render", "serve", "计算"]);
  await h.accessible(page);
}, "dark"));

test("a stub and the slider bring in what is hidden", () => withGraph(SHOP, async (page) => {
  const small = async () => (await names(page)).filter((name) => name.startsWith("small")).length;
  assert.equal(await page.locator(".stub text").textContent(), "+12 more, 2.98%");
  await redrawn(page, () => page.locator(".stub [role=button]").click());
  assert.equal(await small(), 8);
  await redrawn(page, () => page.getByRole("button", { name: "Reset" }).click());
  assert.equal(await small(), 0);
  await redrawn(page, () => page.getByRole("slider", { name: "Detail" }).fill("40"));
  assert.equal(await small(), 12);
}));

test("the pointer and the keys pan, zoom and select", () => withGraph(SHOP, async (page) => {
  const [x, y] = await place(page, "main");
  await page.mouse.move(x, y);
  await page.mouse.down();
  await page.mouse.move(x - 120, y + 40, { steps: 4 });
  await page.mouse.up();
  assertNear(await place(page, "main"), [x - 120, y + 40]);
  assert.equal(await page.locator(".graph-node[aria-pressed=true]").count(), 0);

  const world = page.locator(".graph-world");
  const unzoomed = await world.getAttribute("transform");
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -100);
  await page.keyboard.up("Control");
  await page.locator(`.graph-world:not([transform="${unzoomed}"])`).waitFor();
  assertNear(await place(page, "main"), [x - 120, y + 40]);

  for (const name of ["main", "serve", "load"]) {
    await page.keyboard.press("ArrowDown");
    await node(page, name).and(page.locator("[aria-pressed=true]:focus")).waitFor();
  }
  await redrawn(page, () => page.keyboard.press("g"));
  assert.ok(!(await names(page)).includes("render"));
}));

test("a search dims the rest", () => withGraph(SHOP, async (page) => {
  await page.keyboard.press("/");
  await page.keyboard.type("decode");
  await node(page, "load").and(page.locator(".dimmed")).waitFor();
  await node(page, "decode").and(page.locator(":not(.dimmed)")).waitFor();
}));

test("functions that call each other in a Callgrind file are a group", () => {
  const calls = (/** @type {string} */ name, /** @type {number} */ cost) => `cfn=${name}\ncalls=5 1\n1 ${cost}\n`;
  const file = `events: Ir\nfn=main\n1 100\n${calls("even", 700)}fn=even\n1 400\n${calls("odd", 2000)}`
    + `fn=odd\n1 300\n${calls("even", 1500)}`;
  return withGraph(h.file("callgrind.out.cycle", file), async (page) => {
    assert.deepEqual(await page.locator(".graph-group text").allTextContents(),
      ["Recursive group (a cycle):", "even, odd", "total 700 · self 700"]);
    assert.equal((await figures(page)).odd, "total at least 300 · self 300");
  });
});

test("a comparison shows each change, from either side", () => site.withPage(async (page) => {
  const before = h.file("before.folded", "main;slow 9000\nmain;gone 1000\nmain;same 5000\n");
  await h.compare(page, before, h.file("after.folded", "main;slow 2000\nmain;same 5000\n"));
  await h.show(page, "graph");
  const shown = await figures(page);
  assert.equal(shown.slow, "total 2,000 (−7,000) · self 2,000 (−7,000)");
  assert.equal(shown.same, "total 5,000 · self 5,000");
  await redrawn(page, () => page.keyboard.press("b"));
  assert.equal((await figures(page)).gone, "total 1,000 (−1,000) · self 1,000 (−1,000) · gone in After");
}));

test("exports are the graph as it stands, and Chromium reads the SVG", () => withGraph(SHOP, async (page) => {
  await redrawn(page, () => node(page, "render").dblclick());
  const graph = String(await h.exported(page, "SVG"));
  const placed = execFileSync("dot", ["-Tplain"], { input: await h.exported(page, "DOT"), encoding: "utf8" });
  assert.ok(placed.includes("计算") && !placed.includes("decode") && !graph.includes(">decode<"));
  assert.equal(String((await h.exported(page, "PDF")).subarray(0, 5)), "%PDF-");

  const reader = await page.context().newPage();
  for (const svg of [graph, h.stackglass("export", SHOP, "--format", "flamegraph", "-o", "-")]) {
    await reader.goto(`data:image/svg+xml;base64,${Buffer.from(svg).toString("base64")}`);
    assert.equal(await reader.locator("parsererror, img, script").count(), 0);
    const texts = await reader.locator("text").allTextContents();
    assert.ok(texts.includes(HOSTILE) && texts.includes("计算"), `${texts}`);
  }
}));

test("text stays inside its node in a wider font", () => withGraph(SHOP, async (page) => {
  const overflowing = await page.locator(".graph-node").evaluateAll((nodes) => nodes.flatMap((node) => {
    const room = node.querySelector("rect")?.getBoundingClientRect().width ?? 0;
    return [...node.querySelectorAll("text")].filter((text) => {
      text.style.fontFamily = "monospace";
      return text.getBoundingClientRect().width > room;
    }).map((text) => text.textContent);
  }));
  assert.deepEqual(overflowing, []);
}));

test("a graph that is taller than the window opens with its hottest function in sight", () => site.withPage(async (page) => {
  const chain = Array.from({ length: 10 }, (_, level) => `level${level}`);
  const stacks = chain.map((_, depth) => `${chain.slice(0, depth + 1).join(";")} 100`);
  await h.open(page, h.file("chain.folded", [...stacks, `${chain.join(";")};hot 5000`].join("\n")));
  await h.show(page, "graph");
  const [frame, hot] = await Promise.all([page.locator(".graph-frame").boundingBox(), node(page, "hot").boundingBox()]);
  assert.ok(hot.y >= frame.y && hot.y + hot.height <= frame.y + frame.height);
}));

#!/usr/bin/env node
// Lays out call graphs of 80 functions in the page's worker, and the same graphs with Graphviz.
// Each `--profile FILE` is measured in place of the generated graphs.
//
// The page's time runs from asking the worker to its answer, so it has the pruning too. Dot's is
// its whole process, less that of an empty graph.
import { execFileSync, spawnSync } from "node:child_process";
import { basename } from "node:path";

import { emit, harness as h, profiles, rounds, run, takeTurns } from "./rows.js";

const NODES = 80;

/** A Callgrind file of 80 functions in `levels`, with about `callers` callers each.
 * @param {string} name @param {number} levels @param {number} callers */
function generated(name, levels, callers) {
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const width = NODES / levels;
  const totals = Array.from({ length: NODES }, () => 1000 + Math.round(9000 * random()));
  const blocks = totals.map((own, index) => `fn=function_number_${index}\n1 ${own}\n`);
  for (let callee = NODES - 1; callee > 0; callee--) {
    const pick = () => Math.max(0, callee - 1 - Math.floor(2 * width * random()));
    const from = new Set(Array.from({ length: Math.floor(callers + random()) }, pick));
    for (const caller of from) {
      const cost = Math.floor(totals[callee] / from.size);
      totals[caller] += cost;
      blocks[caller] += `cfn=function_number_${callee}\ncalls=${1 + (cost % 97)} 1\n1 ${cost}\n`;
    }
  }
  return h.file(name, `events: Ir\n${blocks.join("")}`);
}

/** @param {Buffer | string} input */
function dot(input) {
  const start = performance.now();
  const svg = execFileSync("dot", ["-Tsvg"], { input, encoding: "utf8" });
  return { time: performance.now() - start, svg };
}

/** How many pairs of edges cross in a picture. Runs in a page. @param {string} edges A selector. */
function crossings(edges) {
  /** @typedef {{x: number, y: number}} Point */
  const lines = [...document.querySelectorAll(edges)].map((element) => {
    const path = /** @type {SVGPathElement} */ (element);
    return Array.from({ length: 41 }, (_, step) => {
      const { x, y } = path.getPointAtLength((path.getTotalLength() * step) / 40);
      return { x, y };
    });
  });
  /** @type {(a: Point, b: Point, c: Point) => boolean} */
  const turns = (a, b, c) => (b.x - a.x) * (c.y - a.y) > (b.y - a.y) * (c.x - a.x);
  /** @type {(one: Point[], other: Point[]) => boolean} */
  const cross = (one, other) => one.slice(1).some((b, i) => other.slice(1).some((d, j) =>
    turns(one[i], b, other[j]) !== turns(one[i], b, d) && turns(other[j], d, one[i]) !== turns(other[j], d, b)));
  return lines.flatMap((one, index) => lines.slice(0, index).filter((other) => cross(one, other))).length;
}

/** Notes how long each request to a worker waits for its answer. Runs in a page. */
function timeWorkers() {
  const post = Worker.prototype.postMessage;
  Worker.prototype.postMessage = function (/** @type {unknown} */ message) {
    const start = performance.now();
    this.addEventListener("message", (event) => performance.measure("worker", { start, end: event.timeStamp }), { once: true });
    post.call(this, message);
  };
}

/** @param {import("../e2e/harness.js").Page} page @param {string} path */
async function measure(page, path) {
  await h.open(page, path);
  await h.show(page, "graph");
  const nodes = () => page.locator(".graph-node").count();
  const slider = page.getByRole("slider", { name: "Detail" });
  for (let detail = Number(await slider.inputValue()) + 1; detail <= 40 && (await nodes()) < NODES; detail++) {
    await h.drawn(page, "graph", () => slider.fill(String(detail)));
  }
  await page.evaluate(timeWorkers);
  /** @param {string} name */
  const choose = (name) => h.drawn(page, "graph", () => page.getByRole("button", { name, exact: true }).click());
  // The graph in amounts is timed, since that is the one that dot gets.
  const layOut = async () => {
    await choose("%");
    await page.evaluate(() => performance.clearMeasures("worker"));
    await choose("Amounts");
    return page.evaluate(() => Math.max(...performance.getEntriesByName("worker").map((wait) => wait.duration)));
  };
  await layOut();
  const source = await h.exported(page, "DOT");
  const hasDot = !spawnSync("dot", ["-V"]).error;
  const peer = hasDot ? [async () => dot(source).time - dot("digraph { a }").time] : [];
  const [ours, theirs] = await takeTurns(rounds(7), layOut, ...peer);

  const label = `${basename(path, ".callgrind")}, ${await nodes()} nodes and ${await page.locator(".graph-edge").count()} edges`;
  const layout = { what: `${label}: layout`, unit: "ms", ours, target: "≤ 100" };
  const crossed = { what: `${label}: crossings`, ours: [await page.evaluate(crossings, ".graph-edge > path")] };
  if (!hasDot) return [layout, crossed, { what: `${label}, beside dot`, note: "skipped: Graphviz is not installed" }].forEach(emit);
  const reader = await page.context().newPage();
  await reader.setContent(dot(source).svg);
  const dotCrossed = [await reader.evaluate(crossings, ".edge path")];
  emit({ ...layout, peers: { "native `dot`": theirs } });
  emit({ ...crossed, peers: { "`dot`": dotCrossed } });
}

/** @param {import("./rows.js").Site} site */
async function layout(site) {
  const paths = profiles.length ? profiles
    : [generated("Wide.callgrind", 8, 1.5), generated("Deep.callgrind", 20, 1.5), generated("Dense.callgrind", 10, 2)];
  for (const path of paths) await site.withPage((page) => measure(page, path));
}

await run({ layout });

#!/usr/bin/env node
// Lays out call graphs of 80 functions in the page's worker, and the same graphs with Graphviz.
//
//   node bench/graph.js [--bin PATH] [PROFILE…]
//
// The page's time runs from asking the worker to its answer, so it has the pruning too. Dot's is
// its whole process, less that of an empty graph. Each is the median of seven.
import { execFileSync } from "node:child_process";
import { basename, resolve } from "node:path";
import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({ options: { bin: { type: "string" } }, allowPositionals: true });
if (values.bin) process.env.STACKGLASS = resolve(values.bin);
const h = await import("../e2e/harness.js");

const NODES = 80;
const RUNS = 7;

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

/** @param {number[]} times */
const median = (times) => times.sort((one, other) => one - other)[times.length >> 1];

/** @param {Buffer | string} input */
function dot(input) {
  let svg = "";
  const time = median(Array.from({ length: RUNS }, () => {
    const start = performance.now();
    svg = execFileSync("dot", ["-Tsvg"], { input, encoding: "utf8" });
    return performance.now() - start;
  }));
  return { time, svg };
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
  // Every other turn is of the graph in amounts, which is the one that dot gets.
  const times = [];
  for (let turn = 0; turn < 2 * RUNS; turn++) {
    await page.evaluate(() => performance.clearMeasures("worker"));
    const button = page.getByRole("button", { name: turn % 2 ? "Amounts" : "%", exact: true });
    await h.drawn(page, "graph", () => button.click());
    const waits = await page.evaluate(() => performance.getEntriesByName("worker").map((wait) => wait.duration));
    if (turn % 2) times.push(Math.max(...waits));
  }
  const ours = await page.evaluate(crossings, ".graph-edge > path");
  const theirs = dot(await h.exported(page, "DOT"));
  const reader = await page.context().newPage();
  await reader.setContent(theirs.svg);
  const [time, dotTime] = [median(times), theirs.time - dot("digraph { a }").time];
  console.log(
    `${basename(path)}: ${await nodes()} nodes, ${await page.locator(".graph-edge").count()} edges;`,
    `${time.toFixed(0)} ms in wasm, dot ${dotTime.toFixed(0)} ms natively (${(dotTime / time).toFixed(1)}x);`,
    `${ours} crossings, dot ${await reader.evaluate(crossings, ".edge path")}`,
  );
}

const paths = positionals.length ? positionals.map((path) => resolve(path))
  : [generated("wide.callgrind", 8, 1.5), generated("deep.callgrind", 20, 1.5), generated("dense.callgrind", 10, 2)];
const site = await h.start();
try {
  for (const path of paths) await site.withPage((page) => measure(page, path));
} finally {
  await site.stop();
}

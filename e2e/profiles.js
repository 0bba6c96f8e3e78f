// Small profiles whose figures can be checked by eye.
import { file } from "./harness.js";

/** @param {string} name @param {Record<string, number>} stacks */
export function folded(name, stacks) {
  return file(name, Object.entries(stacks).map(([stack, count]) => `${stack} ${count}\n`).join(""));
}

/** A script's samples, as py-spy writes them. A frame is `NAME (PATH:LINE)`.
 * @param {string} name @param {Record<string, number>} stacks */
export function script(name, stacks) {
  const labels = [...new Set(Object.keys(stacks).flatMap((stack) => stack.split(";")))];
  const frames = labels.map((label) => label.split(/ \(|[:)]/)).map(([name, file, line]) => ({ name, file, line: Number(line) }));
  const samples = Object.keys(stacks).map((stack) => stack.split(";").map((label) => labels.indexOf(label)));
  const profile = { type: "sampled", name: "main", unit: "none", startValue: 0, endValue: 0, samples, weights: Object.values(stacks) };
  const $schema = "https://www.speedscope.app/file-format-schema.json";
  return file(name, JSON.stringify({ $schema, exporter: "py-spy@0.4.0", shared: { frames }, profiles: [profile] }));
}

export const SHOP = {
  "main;serve;load_items;query": 5000,
  "main;serve;load_items;decode": 1000,
  "main;serve;load_items": 200,
  "main;serve;render;escape": 1800,
  "main;serve;render;render;escape": 400,
  "main;log;escape": 1600,
};

/** Trace events: for 1 s, `main` parses and then twice writes, while `helper` hashes for 300 ms. */
export function timed() {
  /** @param {number} tid @param {string} name @param {number} start @param {number} length */
  const call = (tid, name, start, length) => ({ ph: "X", pid: 1, tid, name, ts: start * 1000, dur: length * 1000 });
  /** @param {number} tid @param {string} name */
  const thread = (tid, name) => ({ ph: "M", pid: 1, tid, name: "thread_name", args: { name } });
  const traceEvents = [
    thread(1, "first"), thread(2, "helper"),
    call(1, "main", 0, 1000), call(1, "parse", 0, 400), call(1, "write", 500, 100), call(1, "write", 700, 300),
    call(2, "hash", 100, 300),
  ];
  return file("timed.json", JSON.stringify({ traceEvents }));
}

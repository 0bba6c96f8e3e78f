// What the JavaScript benchmarks share. The options and the rows are those of rows.py.
import { spawnSync } from "node:child_process";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

/** @typedef {{what: string, unit?: string, ours?: number[], peers?: Record<string, number[]>,
 *   ratios?: number[], target?: string, met?: boolean, note?: string}} Row */

const ROOT = resolve(fileURLToPath(import.meta.url), "../..");

const { values, positionals } = parseArgs({
  options: {
    bin: { type: "string" },
    inputs: { type: "string" },
    rounds: { type: "string" },
    profile: { type: "string", multiple: true },
    help: { type: "boolean" },
  },
  allowPositionals: true,
});

// The harness reads this as it loads.
if (values.bin) process.env.STACKGLASS = resolve(values.bin);
export const harness = await import("../e2e/harness.js");

/** @typedef {Awaited<ReturnType<typeof harness.start>>} Site */

/** Files to measure in place of a benchmark's own, where it takes any. */
export const profiles = (values.profile ?? []).map((path) => resolve(path));

/** @param {Row} row */
export const emit = (row) => console.log(JSON.stringify(row));

/** @param {string} text */
export const progress = (text) => console.error(`  … ${text}`);

/** @param {number} usual */
export const rounds = (usual) => Number(values.rounds ?? usual);

/** The ratio within each round. @param {number[]} tops @param {number[]} bottoms */
export const over = (tops, bottoms) => tops.map((top, round) => top / bottoms[round]);

/** Each contender's results, from rounds whose order rotates.
 * @template T @param {number} count @param {(() => Promise<T>)[]} contenders */
export async function takeTurns(count, ...contenders) {
  const results = contenders.map(() => /** @type {T[]} */ ([]));
  for (let round = 0; round < count; round++) {
    for (let place = 0; place < contenders.length; place++) {
      const index = (round + place) % contenders.length;
      results[index].push(await contenders[index]());
    }
  }
  return results;
}

/** The path of a large input, which is made if need be. @param {string} name */
export function input(name) {
  const folder = resolve(values.inputs ?? join(ROOT, "target/bench-import"));
  const { status } = spawnSync("python3", [join(ROOT, "bench/inputs.py"), folder], { stdio: "inherit" });
  if (status !== 0) throw new Error("could not make the inputs");
  return join(folder, name);
}

/** Runs the parts that the command line names, or all, each in a fresh browser.
 * @param {Record<string, (site: Site) => Promise<void>>} parts */
export async function run(parts) {
  const names = Object.keys(parts);
  if (values.help || positionals.some((name) => !names.includes(name))) {
    console.error(`usage: ${basename(process.argv[1])} [--bin PATH] [--inputs DIR] [--rounds N] [${names.join("|")} …]`);
    process.exit(values.help ? 0 : 2);
  }
  for (const name of positionals.length ? positionals : names) {
    progress(name);
    const site = await harness.start({ gpu: true });
    try {
      await parts[name](site);
    } catch (error) {
      console.error(error);
      emit({ what: name, met: false, note: "failed" });
      process.exitCode = 1;
    } finally {
      await site.stop();
    }
  }
}

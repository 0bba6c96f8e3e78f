#!/usr/bin/env python3
"""What recording costs Java and Node.js, beside a native program and beside their own profilers."""

import subprocess
from pathlib import Path

from record import BARE, build, record, sliced_round
from rows import Options, Row, need, progress, run

# Usage: SLICES CORE. Like record.py's program, each does a slice for each byte on stdin, here
# under 40 frames of different functions, once those have been compiled.
DEPTH = 40
JAVA = """
import java.lang.management.ManagementFactory;
import java.nio.file.*;
import java.util.*;
public class Sliced {
    static long step0(int count) {
        Map<String, Integer> counts = new HashMap<>();
        for (int n = 0; n < count; n++) counts.merge("key" + n % 1000, 1, Integer::sum);
        return counts.size();
    }
    STEPS
    public static void main(String[] arguments) throws Exception {
        for (int n = 0; n < 300; n++) stepDEPTH(20_000);
        String thread = Path.of("/proc/thread-self").toRealPath().getFileName().toString();
        new ProcessBuilder("taskset", "-pc", arguments[1], thread).start().waitFor();
        var clock = ManagementFactory.getThreadMXBean();
        System.out.println("ready");
        while (System.in.read() >= 0) {
            long cpu = clock.getCurrentThreadCpuTime(), wall = System.nanoTime(), total = 0;
            for (int n = 0; n < 2400 / Integer.parseInt(arguments[0]); n++) {
                total += stepDEPTH(20_000);
            }
            wall = System.nanoTime() - wall;
            cpu = clock.getCurrentThreadCpuTime() - cpu;
            System.out.println(cpu / 1e9 + " " + wall / 1e9 + " " + total);
        }
    }
}
"""
JAVA_STEP = "static long step{0}(int count) {{ return step{1}(count) + 1; }}"
NODE = """
const fs = require('fs');
function step0(count) {
  const counts = new Map();
  for (let n = 0; n < count; n++) {
    const key = `key${n % 1000}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts.size;
}
STEPS
for (let n = 0; n < 300; n++) stepDEPTH(10000);
require('child_process').execFileSync('taskset', ['-pc', process.argv[3], `${process.pid}`]);
fs.writeSync(1, 'ready\\n');
while (fs.readSync(0, Buffer.alloc(1))) {
  let [cpu, wall, total] = [process.cpuUsage(), performance.now(), 0];
  for (let n = 0; n < 2400 / process.argv[2]; n++) total += stepDEPTH(10000);
  [wall, cpu] = [performance.now() - wall, process.cpuUsage(cpu)];
  fs.writeSync(1, `${(cpu.user + cpu.system) / 1e6} ${wall / 1e3} ${total}\\n`);
}
"""
NODE_STEP = "function step{0}(count) {{ return step{1}(count) + 1; }}"


def write(name: str, source: str, step: str) -> None:
    steps = "\n".join(step.format(depth + 1, depth) for depth in range(DEPTH))
    Path(name).write_text(source.replace("STEPS", steps).replace("DEPTH", str(DEPTH)))


def java(options: Options) -> None:
    need("java", "javac")
    write("Sliced.java", JAVA, JAVA_STEP)
    subprocess.run(["javac", "Sliced.java"], check=True)
    events = "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=1ms"
    jfr = [f"-XX:StartFlightRecording=settings=none,{events}", "-Xlog:jfr+startup=off"]
    compare(options, "Java", ["java", "Sliced"], "JFR", jfr)


def node(options: Options) -> None:
    need("node")
    write("sliced.js", NODE, NODE_STEP)
    compare(options, "Node.js", ["node", "sliced.js"], "`node --cpu-prof`", ["--cpu-prof"])


def compare(options: Options, name: str, program: list[str], peer: str, flags: list[str]) -> None:
    """Wall time over that of an unprofiled run. The five runs of a round advance together."""
    build("sliced")
    recorder = [*record(options), "--"]
    commands = {BARE: program, name: recorder + program, peer: [program[0], *flags, *program[1:]]}
    commands |= {"C alone": ["./sliced"], "C": [*recorder, "./sliced"]}
    ours, theirs, native = list[float](), list[float](), list[float]()
    for turn in range(options.rounds(8)):
        wall = {key: times[1] for key, times in sliced_round(commands, turn).items()}
        ours.append(100 * (wall[name] / wall[BARE] - 1))
        theirs.append(100 * (wall[peer] / wall[BARE] - 1))
        native.append(100 * (wall["C"] / wall["C alone"] - 1))
        progress(f"round {turn + 1}")
    beside = {peer: theirs, "a native program": native}
    Row(f"Slowdown of {name} at 1,000 Hz, {DEPTH} frames deep", "%", ours, beside).emit()
    more = [mine - plain for mine, plain in zip(ours, native, strict=True)]
    Row(f"The same for {name}, above a native program's", "points", more, target="≤ 2").emit()


if __name__ == "__main__":
    run(__doc__, java, node)

#!/usr/bin/env python3
"""Measures what recording costs, beside `perf record --call-graph dwarf` and gperftools."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parents[1] / "recorder" / "tests" / "workloads"
PERF = ["perf", "record", "-q", "-o", "perf.data", "--no-buildid", "--no-buildid-cache"]
PERF += ["--no-bpf-event", "--call-graph", "dwarf", "-e", "cpu-clock", "-F", "997"]
GPERFTOOLS = ["env", "CPUPROFILE=gperf.out", "CPUPROFILE_FREQUENCY=1000"]
GPERFTOOLS += ["LD_PRELOAD=libgcc_s.so.1 libprofiler.so.0", "TCMALLOC_STACKTRACE_METHOD=libgcc"]

# Usage: threads COUNT busy|idle SECONDS
THREADS = r"""
#include "truth.h"
#include <pthread.h>
static double until;
FRAME void *busy(void *unused) {
    while (wall_now() < until) spin(40000);
    return unused;
}
FRAME void *idle(void *unused) {
    usleep((until - wall_now()) * 1e6);
    return unused;
}
int main(int count, char **arguments) {
    static pthread_t threads[1000];
    count = atoi(arguments[1]);
    until = wall_now() + atof(arguments[3]);
    for (int i = 0; i < count; i++)
        MUST(!pthread_create(&threads[i], NULL, arguments[2][0] == 'b' ? busy : idle, NULL));
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
"""


class Bench:
    def __init__(self, binary: str, folder: Path, rounds: int) -> None:
        self.binary, self.folder, self.rounds = binary, folder, rounds
        self.record = [binary, "record", "--no-open", "-o", "profile.glass"]
        # The sources are removed after the build, so that no profile's size includes them.
        sources = folder / "src"
        shutil.copytree(WORKLOADS / "src", sources)
        (sources / "threads.c").write_text(THREADS)
        for name in ("busy", "threads"):
            self.run(["gcc", "-O2", "-g", "-pthread", f"src/{name}.c", "-o", name])
        shutil.rmtree(sources)

    def run(self, command: Sequence[str]) -> str:
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed: {done.stderr}")
        return done.stdout

    def seconds(self, command: Sequence[str]) -> float:
        start = time.monotonic()
        quiet = subprocess.DEVNULL
        subprocess.run(command, cwd=self.folder, stdout=quiet, stderr=quiet, check=True)
        return time.monotonic() - start

    def start(self, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        command = [*self.record, *arguments]
        return subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)

    def count(self, key: str) -> float:
        return float(json.loads(self.run([self.binary, "report", "--json", "profile.glass"]))[key])

    def size(self, name: str) -> int:
        return (self.folder / name).stat().st_size

    def slowdown(self) -> None:
        """The program's own CPU and wall time, against a bare run in the same round."""
        prefixes = {"bare": [], "stackglass": [*self.record, "--"], "perf": [*PERF, "--"]}
        prefixes["gperftools"] = GPERFTOOLS
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in prefixes}
        for turn in range(self.rounds):
            names = list(prefixes)
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                runs[name].append(json.loads(self.run([*prefixes[name], "./busy"])))
        bare = runs.pop("bare")
        for name, own in runs.items():
            pairs = list(zip(own, bare, strict=True))
            cpu, wall = (
                statistics.median(run[clock] / base[clock] - 1 for run, base in pairs)
                for clock in ("cpu", "wall")
            )
            print(f"slowdown   {name:10}  CPU {cpu:+.1%}, wall {wall:+.1%}  (target: 3%)")

    def naming(self) -> None:
        """From the program's exit to a named profile."""
        marked = ["--", "sh", "-c", "./busy; ./busy; ./busy; : >ended"]
        self.run([*self.record, *marked])
        ours = time.time() - (self.folder / "ended").stat().st_mtime
        self.run([*PERF, *marked])
        theirs = self.seconds(["perf", "script", "--inline", "-i", "perf.data"])
        print(
            f"naming     {ours:.2f} s, perf script --inline {theirs:.2f} s:"
            f" {ours / theirs:.3f} of it  (target: 0.2)"
        )

    def start_up(self) -> None:
        ours, theirs = (
            statistics.median(self.seconds([*prefix, "--", "true"]) for _ in range(self.rounds))
            for prefix in (self.record, PERF)
        )
        print(
            f"start-up   {ours * 1e3:.0f} ms, perf {theirs * 1e3:.0f} ms:"
            f" {ours / theirs:.2f} of it  (target: 0.5)"
        )

    def file_size(self) -> None:
        """A minute of CPU time, spread over the cores. The peers' sizes come from one run."""
        seconds = float(json.loads(self.run([*GPERFTOOLS, "./busy"]))["cpu"])
        self.run([*PERF, "--", "./busy"])
        script = f"seq {round(60 / seconds)} | xargs -P{os.cpu_count()} -n1 ./busy"
        self.run([*self.record, "--", "sh", "-c", script])
        ours = self.size("profile.glass") / self.count("samples")
        perf_samples = len(self.run(["perf", "script", "-G", "-F", "tid"]).splitlines())
        print(
            f"file       {ours:.1f} bytes a sample, perf"
            f" {self.size('perf.data') / perf_samples:,.0f}, gperftools"
            f" {self.size('gperf.out') / self.gperftools_samples():,.0f}  (target: 10)"
        )

    def gperftools_samples(self) -> int:
        """Its records are a count, a depth and that many addresses, after five words."""
        data = (self.folder / "gperf.out").read_bytes()
        words = memoryview(data[: len(data) // 8 * 8]).cast("Q")
        samples, at = 0, 5
        while words[at] != 0:
            samples, at = samples + words[at], at + 2 + words[at + 1]
        return samples

    def losses(self) -> None:
        self.run([*self.record, "--", "./threads", "64", "busy", "3"])
        lost, samples = self.count("lost"), self.count("samples")
        print(f"64 busy    {lost / (lost + samples):.3%} of {samples:.0f} lost  (target: 0.1%)")

    def sleepers(self) -> None:
        def cpu_seconds(pid: int) -> float:
            tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
            return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

        recorder = self.start(["--mode", "wall", "--", "./threads", "1000", "idle", "4"])
        share = growth(lambda: cpu_seconds(recorder.pid), after=1.5, over=2) / 2
        recorder.wait()
        print(f"1000 idle  the recorder takes {share:.1%} of a core  (target: 20%)")

    def memory(self) -> None:
        def resident_bytes(pid: int) -> float:
            status = Path(f"/proc/{pid}/status").read_text()
            return 1024 * int(status.split("RssAnon:")[1].split()[0])

        recorder = self.start(["-F", "10000", "--", "./threads", "2", "busy", "7"])
        grown = growth(lambda: resident_bytes(recorder.pid), after=2.5, over=4)
        recorder.wait()
        each = grown / (self.count("samples") * 4 / 7)
        print(f"memory     {each:.1f} bytes a sample while recording  (target: 40)")


def growth(read: Callable[[], float], after: float, over: float) -> float:
    time.sleep(after)
    before = read()
    time.sleep(over)
    return read() - before


def main() -> None:
    parts = ["slowdown", "naming", "start_up", "file_size", "losses", "sleepers", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("target/release/stackglass"))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(str(arguments.bin.resolve()), Path(folder), arguments.rounds)
        for part in arguments.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()

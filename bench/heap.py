#!/usr/bin/env python3
"""What heap mode costs, and how well it finds the peak, beside heaptrack."""

import json
import os
import re
import statistics
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from rows import MB, ROOT, Options, Row, need, over, run, take_turns

BARE, CONTROL = "unprofiled", "unprofiled again"
HEAPTRACK = ["env", "-u", "DISPLAY", "-u", "WAYLAND_DISPLAY", "heaptrack", "-o", "tracked"]

# Runs a command, and writes its wall time to `seconds`. A profiler's start and end are left out.
TIMED = r"""
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
int main(int count, char **arguments) {
    struct timespec start, end;
    int status;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (!fork()) _exit(execvp(arguments[1], arguments + 1));
    wait(&status);
    clock_gettime(CLOCK_MONOTONIC, &end);
    fprintf(fopen("seconds", "w"), "%f", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
    return status != 0;
}
"""

# Usage: loop TURNS. Each turn frees and allocates about 140 bytes, 20 frames deep.
LOOP = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static void *volatile held[64];
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
static void descend(int depth, long turns) {
    if (depth) return descend(depth - 1, turns);
    for (long turn = 0; turn < turns; turn++) {
        free(held[turn % 64]);
        held[turn % 64] = malloc(16 + turn % 64 * 4);
    }
}
int main(int count, char **arguments) {
    double start = now();
    descend(20, atol(arguments[1]));
    fprintf(fopen("seconds", "w"), "%f", now() - start);
}
"""


def compiler(options: Options) -> None:
    """heaptrack follows no child, so both get the compiler proper."""
    need("heaptrack", "heaptrack_print", "g++")
    source = output(["g++", "-std=c++17", "-E", str(ROOT / "examples" / "topk.cpp")])
    Path("topk.ii").write_text(source)
    program = output(["g++", "-print-prog-name=cc1plus"]).strip()
    command = [program, "-quiet", "-fpreprocessed", "-std=c++17", "-O2", "topk.ii", "-o", "topk.s"]
    build("timed", TIMED)

    def ours() -> tuple[float, float]:
        taken = seconds([*record(options), "./timed", *command])
        report = output([options.binary, "report", "--json", "profile.glass"])
        return taken, json.loads(report)["total"]

    def heaptrack() -> tuple[float, float]:
        # This includes its start and its end, since it would not follow `timed` into a child.
        taken = seconds(["./timed", *HEAPTRACK, *command])
        printed = output(["heaptrack_print", str(next(Path().glob("tracked.*")))])
        number, prefix = re.findall(r"peak heap memory consumption: ([\d.]+)([KMG])", printed)[-1]
        return taken, float(number) * 1000 ** (1 + "KMG".index(prefix))

    def bare() -> tuple[float, float]:
        return seconds(["./timed", *command]), 0

    contenders = {BARE: bare, "ours": ours, "heaptrack": heaptrack, CONTROL: bare}
    results = take_turns(options.rounds(16), contenders)
    times = {name: [taken for taken, _ in rounds] for name, rounds in results.items()}
    percents = {name: [100 * (it - 1) for it in over(times[name], times[BARE])] for name in times}
    beside = {name: percents[name] for name in ("heaptrack", CONTROL)}
    Row("Slowdown of the C++ compiler", "%", percents["ours"], beside, target="≤ 5").emit()
    found, exact = ([peak / MB for _, peak in results[name]] for name in ("ours", "heaptrack"))
    ratios = over(found, exact)
    is_close = statistics.median(abs(ratio - 1) for ratio in ratios) <= 0.05
    what = "The C++ compiler's peak"
    Row(what, "MB", found, {"heaptrack": exact}, ratios, "0.95 to 1.05", is_close).emit()


def loop(options: Options) -> None:
    need("heaptrack")
    build("loop", LOOP)

    def nanoseconds(prefix: list[str], turns: int) -> Callable[[], float]:
        return lambda: seconds([*prefix, "./loop", str(turns)]) * 1e9 / turns

    contenders = {
        BARE: nanoseconds([], 30_000_000),
        "ours": nanoseconds(record(options), 30_000_000),
        "heaptrack": nanoseconds(HEAPTRACK, 1_000_000),
    }
    times = take_turns(options.rounds(5), contenders)
    ours, theirs = (
        [taken - bare for taken, bare in zip(times[name], times[BARE], strict=True)]
        for name in ("ours", "heaptrack")
    )
    what = "Time added to a `malloc` and a `free` in a loop"
    Row(what, "ns", ours, {"heaptrack": theirs}, over(ours, theirs), "< 0.1").emit()


def memory(options: Options) -> None:
    """Every allocation is recorded, and 64 are live at any time."""
    build("loop", LOOP)

    def megabytes(turns: int) -> Callable[[], float]:
        def measure() -> float:
            command = [*record(options, "--heap-interval", "1"), "./loop", str(turns)]
            recorder = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(recorder.pid, 0)
            assert status == 0, "the recorder failed"
            return usage.ru_maxrss * 1024 / MB

        return measure

    contenders = {"long": megabytes(5_000_000), "short": megabytes(500_000)}
    long, short = take_turns(options.rounds(3), contenders).values()
    what = "The recorder's peak memory for 5,000,000 samples, 64 of them live"
    Row(what, "MB", long, {"a tenth": short}, over(long, short), "≤ 1.5").emit()


def record(options: Options, *flags: str) -> list[str]:
    start = [options.binary, "record", "--no-open", "-o", "profile.glass", "--mode", "heap"]
    return [*start, *flags, "--"]


def build(name: str, source: str) -> None:
    Path(f"{name}.c").write_text(source)
    output(["gcc", "-O1", "-g", "-fno-inline", "-fno-builtin", f"{name}.c", "-o", name])


def output(command: Sequence[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def seconds(command: Sequence[str]) -> float:
    """The time that the command writes down."""
    Path("seconds").unlink(missing_ok=True)
    output(command)
    return float(Path("seconds").read_text())


if __name__ == "__main__":
    run(__doc__, compiler, loop, memory)

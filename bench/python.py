#!/usr/bin/env python3
"""What recording costs a Python program, beside a native program and beside py-spy."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from record import BARE, build, record, sliced_round
from rows import Options, Row, need, over, progress, run, take_turns

# Usage: sliced.py SLICES CORE. Like record.py's program, it does a slice for each byte on stdin,
# here under 40 frames of different functions.
SLICED = """
import json, os, re, sys, time
def leaf(number):
    text = json.dumps({"id": number, "tags": sorted(str(number * it) for it in range(8))})
    return len(re.findall(r"[0-9]+", text))
call = leaf
for depth in range(40):
    source = f"def step{depth}(count, call=call): return call(count) + 1"
    if depth == 0:
        source = "def step0(count): return sum(leaf(it) for it in range(count))"
    exec(compile(source, os.path.abspath(f"step{depth}.py"), "exec"))
    call = globals()[f"step{depth}"]
os.sched_setaffinity(0, {int(sys.argv[2])})
print("ready", flush=True)
while sys.stdin.buffer.raw.read(1):
    cpu, wall = time.process_time(), time.monotonic()
    total = call(150_000 // int(sys.argv[1]))
    print(time.process_time() - cpu, time.monotonic() - wall, total, flush=True)
"""
PYTHON = [sys.executable, "sliced.py"]
SMALL_SLICES = 120


def slowdown(options: Options) -> None:
    """Wall time over that of an unprofiled run. The four runs of a round advance together."""
    build("sliced")
    Path("sliced.py").write_text(SLICED)
    recorder = [*record(options), "--"]
    commands = {BARE: PYTHON, "Python": recorder + PYTHON}
    commands |= {"C alone": ["./sliced"], "C": [*recorder, "./sliced"]}
    python, native = [], []
    for turn in range(options.rounds(12)):
        times = sliced_round(commands, turn)
        python.append(100 * (times["Python"][1] / times[BARE][1] - 1))
        native.append(100 * (times["C"][1] / times["C alone"][1] - 1))
        progress(f"round {turn + 1}")
    beside = {"a native program": native}
    Row("Slowdown of Python at 1,000 Hz, 40 frames deep", "%", python, beside).emit()
    more = [ours - theirs for ours, theirs in zip(python, native, strict=True)]
    Row("The same, above a native program's", "points", more, target="≤ 2").emit()


def py_spy(options: Options) -> None:
    """py-spy works while its program waits, so these runs take turns whole.

    It can slow the program a hundredfold, so it gets fewer slices, and the mean slice is compared.
    """
    need("py-spy")
    Path("sliced.py").write_text(SLICED)
    spy = ["py-spy", "record", "--rate", "1000", "--format", "raw", "-o", "spy.txt"]
    contenders = {
        BARE: partial(slice_seconds, [], SMALL_SLICES),
        "stackglass": partial(slice_seconds, [*record(options), "--"], SMALL_SLICES),
        "py-spy": partial(slice_seconds, [*spy, "--"], 8),
        "`py-spy --native`": partial(slice_seconds, [*spy, "--native", "--"], 1),
    }
    times = take_turns(options.rounds(7), contenders)
    bare = times.pop(BARE)
    percents = {name: [100 * (it - 1) for it in over(took, bare)] for name, took in times.items()}
    ours = percents.pop("stackglass")
    ratios = over(ours, percents["`py-spy --native`"])
    Row("Slowdown of Python, in whole runs", "%", ours, percents, ratios, "< 0.25").emit()


def slice_seconds(prefix: list[str], count: int) -> float:
    command = [*prefix, *PYTHON, str(SMALL_SLICES), str(min(os.sched_getaffinity(0)))]
    done = subprocess.run(command, input="." * count, capture_output=True, text=True, check=False)
    slices = [line.split() for line in done.stdout.splitlines() if line[:1].isdigit()]
    assert len(slices) == count, f"{' '.join(command)} failed: {done.stderr}"
    return sum(float(wall) for _, wall, _ in slices) / count


if __name__ == "__main__":
    run(__doc__, slowdown, py_spy)

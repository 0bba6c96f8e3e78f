"""Large inputs that are made from seeded random stacks, each at any number of tenths of its size."""

import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from inputs import tenth

FUNCTIONS = 5000
DIFFERENT = "different.folded"


def different_stacks(tenths: int) -> Iterator[str]:
    """Any function calls any other, so two stacks seldom share more than their first frames."""
    dice = random.Random(1)
    names = [f"function_{n:04}" for n in range(FUNCTIONS)]
    for _ in range(100_000 * tenths):
        yield ";".join(dice.choices(names, k=20)) + " 1\n"


def call_tree(dice: random.Random, size: int) -> tuple[list[int | None], list[int]]:
    """The caller and the function of each node. A caller comes before its callees."""
    callers = [max(n - dice.choice((1, 1, 1, 2, 5)), 0) if n % 60 else 0 for n in range(1, size)]
    return [None, *callers], dice.choices(range(FUNCTIONS), k=size)


def firefox(tenths: int) -> Iterator[str]:
    dice = random.Random(2)
    callers, frames = call_tree(dice, 10_000 * tenths)
    rows, count = list(range(FUNCTIONS)), 25_000 * tenths
    threads = [
        {
            "name": f"worker {thread}",
            "pid": "1",
            "tid": thread + 1,
            "stringArray": [f"module{n // 20}::function{n}" for n in rows],
            "funcTable": {"name": rows, "fileName": [None] * FUNCTIONS},
            "frameTable": {"func": rows, "line": [None] * FUNCTIONS},
            "stackTable": {"frame": frames, "prefix": callers},
            "samples": {
                "stack": dice.choices(range(len(frames)), k=count),
                "time": [round(n + dice.random(), 6) for n in range(count)],
                "threadCPUDelta": dice.choices(range(900, 1100), k=count),
            },
        }
        for thread in range(8)
    ]
    units = {"time": "ms", "threadCPUDelta": "µs"}
    meta = {"preprocessedProfileVersion": 49, "interval": 1, "sampleUnits": units}
    yield json.dumps({"meta": meta, "threads": threads}, separators=(",", ":"))


def stackprof(tenths: int) -> Iterator[str]:
    dice = random.Random(3)
    callers, functions = call_tree(dice, 50_000)
    ids = [140_000_000_000_000 + 40 * n for n in range(FUNCTIONS)]
    count = 20_000 * tenths
    raw: list[int] = []
    lines: list[int] = []
    for node in dice.choices(range(len(callers)), k=count):
        path = [node]
        while (caller := callers[path[-1]]) is not None:
            path.append(caller)
        raw += [len(path), *(ids[functions[node]] for node in reversed(path)), 1]
        lines += [len(path), *(10 + node % 7 for node in reversed(path)), 1]
    frames = {
        ids[n]: {"name": f"Class{n // 20}#method{n}", "file": f"class{n // 20}.rb", "line": 9}
        for n in range(FUNCTIONS)
    }
    head = {"mode": "wall", "interval": 1000, "samples": count, "gc_samples": 0, "frames": frames}
    stacks = {"raw": raw, "raw_lines": lines, "raw_timestamp_deltas": [1000] * count}
    yield json.dumps(head | stacks, separators=(",", ":"))


MAKERS: dict[str, Callable[[int], Iterator[str]]] = {
    DIFFERENT: different_stacks,
    "firefox.json": firefox,
    "stackprof.json": stackprof,
}


def make(folder: Path) -> None:
    """Makes each that is not there yet, also at a tenth of its size."""
    for name, lines in MAKERS.items():
        for path, tenths in ((tenth(folder / name), 1), (folder / name, 10)):
            if not path.exists():
                unfinished = folder / "unfinished"
                with unfinished.open("w") as out:
                    out.writelines(lines(tenths))
                unfinished.rename(path)

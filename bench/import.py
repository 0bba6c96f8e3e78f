#!/usr/bin/env python3
"""How fast large profiles open and in how much memory, how that scales, and how soon limits refuse.

Each figure is of a whole `stackglass report`, so it includes the table as well as the import.
Times are CPU seconds.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs
import stack_inputs
from inputs import SHAPES, tenth
from rows import MB, Options, Row, need, over, run, skip, take_turns

REPORT = ["report", "--top", "30"]
Command = Sequence[str | Path]
# The least MB/s, and the most memory for each byte of the file.
TEXT, JSON = (250, 2), (150, 3)
FORMATS = {
    "large.folded": ("Folded stacks", TEXT),
    "large.perf.txt": ("perf script", TEXT),
    "large.strace": ("strace", TEXT),
    "callgrind.out.large": ("Callgrind", TEXT),
    "speedscope.json": ("speedscope", JSON),
    "large.cpuprofile": ("cpuprofile", JSON),
    "trace.json": ("Trace events", JSON),
    "firefox.json": ("Firefox", JSON),
    "stackprof.json": ("Stackprof", JSON),
}
PAST_LIMITS = [
    "a 5 GiB file",
    "1,000,000 frames",
    "5 GiB on one line, gzipped",
    "5 GiB of lines, gzipped",
]


@dataclass
class Costs:
    """Of each round."""

    seconds: Sequence[float]
    megabytes: Sequence[float]


def formats(options: Options) -> None:
    for name, (label, (speed, memory)) in FORMATS.items():
        path = made(options) / name
        size = path.stat().st_size / MB
        small, large = at_both_sizes(options, path)
        label = f"{label}, {size:.0f} MB"
        rates = [size / seconds for seconds in large.seconds]
        Row(f"{label}: speed", "MB/s", rates, target=f"≥ {speed}").emit()
        ratios = [peak / size for peak in large.megabytes]
        file = {"the file": [size]}
        Row(f"{label}: peak memory", "MB", large.megabytes, file, ratios, f"< {memory}").emit()
        compare(f"{label}, growth", large, "a tenth", small, "≤ 12", "")


def different(options: Options) -> None:
    """Stacks that share few frames make the largest tree that a file of its size can."""
    path = made(options) / stack_inputs.DIFFERENT
    size = path.stat().st_size / MB
    small, large = at_both_sizes(options, path)
    label = f"1,000,000 different stacks of 20 frames, {size:.0f} MB"
    ratios = [peak / size for peak in large.megabytes]
    Row(f"{label}: peak memory", "MB", large.megabytes, {"the file": [size]}, ratios, "≤ 2").emit()
    compare(f"{label}, growth", large, "100,000", small, "≤ 12", "")


def shapes(options: Options) -> None:
    """At ten times the usual size, time and memory are to grow no faster than the input."""
    for name in SHAPES:
        small, large = at_both_sizes(options, made(options) / name)
        compare(name, large, "a tenth", small, "≤ 10", "≤ 10")


def peers(options: Options) -> None:
    folder = made(options)
    export: Command = [
        "export",
        tenth(folder / "large.perf.txt"),
        "--format",
        "pprof",
        "-o",
        "large.pb.gz",
    ]
    measure([options.binary, *export])
    parse = "JSON.parse(require('fs').readFileSync(process.argv[1], 'utf8'))"
    cases: list[tuple[str, Path, str, list[str], str]] = [
        (
            "Callgrind, 10 MB",
            tenth(folder / "callgrind.out.large"),
            "`callgrind_annotate`",
            ["callgrind_annotate", "--auto=no"],
            "≤ 0.02",
        ),
        (
            "pprof, from 10 MB of perf script",
            Path("large.pb.gz"),
            "`go tool pprof -top`",
            ["go", "tool", "pprof", "-top", "-symbolize=none"],
            "",
        ),
        (
            "cpuprofile, 53 MB",
            folder / "large.cpuprofile",
            "Node's `JSON.parse` alone",
            ["node", "-e", parse],
            "",
        ),
    ]
    for label, path, peer, command, target in cases:
        if not shutil.which(command[0]):
            skip(f"{label}, beside {peer}", f"{command[0]} is not installed")
            continue
        ours, theirs = in_turns(
            options.rounds(3), [options.binary, *REPORT, path], [*command, path]
        )
        compare(label, ours, peer, theirs, target, "")


def limits(options: Options) -> None:
    for name in PAST_LIMITS:
        capped = ["prlimit", f"--as={1 << 30}", "--cpu=60", options.binary]
        command: Command = [*capped, *REPORT, made(options) / name]
        rounds = [measure(command, statuses=(1, 2)) for _ in range(options.rounds(3))]
        seconds, megabytes = zip(*rounds, strict=True)
        what = f"Refusing {name}, under a cap of 1 GiB"
        Row(what, "s", seconds, note=f"refused, within {max(megabytes):.0f} MB").emit()


def compare(label: str, ours: Costs, peer: str, theirs: Costs, time: str, memory: str) -> None:
    for what, unit, own, other, target in (
        ("CPU time", "s", ours.seconds, theirs.seconds, time),
        ("peak memory", "MB", ours.megabytes, theirs.megabytes, memory),
    ):
        Row(f"{label}: {what}", unit, own, {peer: other}, over(own, other), target).emit()


def at_both_sizes(options: Options, path: Path) -> list[Costs]:
    report = [options.binary, *REPORT]
    return in_turns(options.rounds(5), [*report, tenth(path)], [*report, path])


def in_turns(rounds: int, *commands: Command) -> list[Costs]:
    runs = take_turns(rounds, {str(command): partial(measure, command) for command in commands})
    return [Costs(*zip(*own, strict=True)) for own in runs.values()]


def measure(command: Command, statuses: Sequence[int] = (0,)) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    # A child's peak starts at its parent's size, and GNU time is far smaller than Python.
    timed: Command = ["time", "--quiet", "--format=%M", "--output=peak", *command]
    child = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in statuses, f"exit {child.returncode}: {' '.join(map(str, command))}"
    return usage.ru_utime + usage.ru_stime, int(Path("peak").read_text()) * 1024 / MB


def made(options: Options) -> Path:
    need("time")
    subprocess.run([sys.executable, inputs.__file__, options.inputs], check=True)
    stack_inputs.make(options.inputs)
    return options.inputs


if __name__ == "__main__":
    run(__doc__, formats, different, shapes, peers, limits)

#!/usr/bin/env python3
"""How fast large profiles open and in how much memory, how that scales, and how soon limits refuse.

Each figure is of a whole `stackglass report`, so it includes the table as well as the import.
Times are CPU seconds, the least of a few runs. The first run makes the inputs, which takes a minute.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import Process
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MB = 1_000_000
REPORT = ["report", "--top", "30"]
Lines = Callable[[int], Iterator[str]]


@dataclass
class Cost:
    seconds: float
    peak: int
    status: int


def measure(command: list[str | Path], runs: int = 3, memory_cap: int | None = None) -> Cost:
    capped = ["prlimit", f"--as={memory_cap}"] if memory_cap else []
    costs = []
    for _ in range(runs):
        child = subprocess.Popen(
            [*capped, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        costs.append(
            Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, child.returncode)
        )
    return min(costs, key=lambda cost: cost.seconds)


def succeeding(command: list[str | Path], runs: int = 3) -> Cost:
    cost = measure(command, runs)
    if cost.status:
        sys.exit(f"exit {cost.status}: {' '.join(map(str, command))}")
    return cost


def strace_log(tenths: int) -> Iterator[str]:
    for n in range(40_000 * tenths):
        start = f"{4000 + n % 8} {1798197841 + n // 10_000}.{n % 10_000:04}"
        yield f'{start}00 openat(AT_FDCWD, "/srv/data/part-{n % 5000}.bin", O_RDONLY|O_CLOEXEC) = 3 <0.000011>\n'
        yield f'{start}30 read(3, "0123456789abcdef0123456789abcdef"..., 8192) = 8192 <0.0000{n % 20 + 10}>\n'
        yield f"{start}60 close(3)                = 0 <0.000004>\n"


def trace_events(tenths: int) -> Iterator[str]:
    yield '{"traceEvents":[\n'
    for n in range(20_000 * tenths):
        for depth in range(4, -1, -1):
            place = f'"pid":1,"tid":{n % 8},"ts":{10**9 + n * 100 + depth * 5}.25,"dur":{90 - depth * 15}'
            yield f'{{{place},"ph":"X","cat":"app","name":"Module{depth}::step{n * 7 % (3 + 90 * depth)}","args":{{}}}},\n'
    yield "{}]}\n"


def speedscope(tenths: int) -> Iterator[str]:
    samples = 50_000 * tenths
    yield '{"profiles":[{"type":"sampled","unit":"milliseconds","samples":['
    for n in range(samples):
        stack = [n // 50 % 7, *range(100, 120), 1000 + n // 10 % 300, 2000 + n % 11]
        yield ("," if n else "") + json.dumps(stack, separators=(",", ":"))
    frames = [
        {"name": f"function{n}", "file": f"module{n // 20}.py", "line": n} for n in range(2011)
    ]
    yield f'],"weights":{json.dumps([1.5] * samples)}}}],"shared":{json.dumps({"frames": frames})}}}'


def many_samples(tenths: int) -> Iterator[str]:
    yield '{"nodes":[{"id":1,"callFrame":{"functionName":"a"}},{"id":2,"callFrame":{"functionName":"b"}}],"samples":['
    yield ",".join(["1,2"] * (500_000 * tenths)) + '],"timeDeltas":['
    yield ",".join(["100"] * (1_000_000 * tenths)) + "]}"


def many_functions(tenths: int) -> Iterator[str]:
    return (
        f"main;module{n // 100}::run;module{n // 100}::function{n} {n % 9 + 1}\n"
        for n in range(50_000 * tenths)
    )


def deep_stacks(tenths: int) -> Iterator[str]:
    return (
        ";".join(f"f{(n + depth) % 977}" for depth in range(1000 * tenths)) + " 1\n"
        for n in range(200)
    )


def many_threads(tenths: int) -> Iterator[str]:
    for n in range(30_000 * tenths):
        yield f"worker {n % (100 * tenths) + 1} {n // 1000}.{n % 1000:03}000: 1000 cpu-clock:\n"
        yield f"\t{4096 + n % 50:16x} step{n % 50} (/bin/app)\n\t{16:16x} main (/bin/app)\n\n"


TEXT = ["callgrind.out.large", "large.folded", "large.perf.txt"]
GENERATED: dict[str, Lines] = {
    "large.strace": strace_log,
    "trace.json": trace_events,
    "speedscope.json": speedscope,
}
SHAPES: dict[str, Lines] = {
    "10,000,000 samples": many_samples,
    "500,000 functions": many_functions,
    "10,000 frames deep": deep_stacks,
    "1,000 threads": many_threads,
}


def tenth(path: Path) -> Path:
    return path.with_name(f"tenth.{path.name}")


def make_inputs(folder: Path, maker: Path) -> None:
    if not (folder / "large.json").exists():
        subprocess.run(["sh", maker, folder], check=True, stdout=subprocess.DEVNULL)
    for name in TEXT:
        with (folder / name).open("rb") as whole:
            start = whole.read((folder / name).stat().st_size // 10)
        tenth(folder / name).write_bytes(
            start[: start.rindex(b"\n" if "folded" in name else b"\n\n") + 1]
        )
    profile = json.loads((folder / "large.cpuprofile").read_text())
    for key in ("samples", "timeDeltas"):
        del profile[key][len(profile[key]) // 10 :]
    del profile["nodes"][max(profile["samples"]) :]
    tenth(folder / "large.cpuprofile").write_text(json.dumps(profile, separators=(",", ":")))
    for name, lines in (GENERATED | SHAPES).items():
        for path, tenths in ((folder / name, 10), (tenth(folder / name), 1)):
            with path.open("w") as out:
                out.writelines(lines(tenths))
    with (folder / "a 5 GiB file").open("wb") as out:
        out.truncate(5 << 30)
    (folder / "1,000,000 frames").write_text("f;" * 1_000_000 + "f 1\n")
    (folder / "5 GiB on one line, gzipped").write_bytes(gzip.compress(b"x" * (1 << 24)) * 320)
    remark = b"# " + b"x" * 1021 + b"\n"
    (folder / "5 GiB of lines, gzipped").write_bytes(
        gzip.compress(b"a;b 1\n") + gzip.compress(remark * (1 << 14)) * 320
    )
    (folder / "made").touch()


def speed_and_scale(stackglass: str, folder: Path) -> None:
    print(
        f"{'input':22}{'MB':>6}{'CPU s':>8}{'MB/s':>7}{'peak/size':>11}{'time x10':>10}{'memory x10':>12}"
    )
    for name in [*TEXT, "large.cpuprofile", *GENERATED, *SHAPES]:
        path = folder / name
        size = path.stat().st_size
        small, large = (
            succeeding([stackglass, *REPORT, tenth(path)]),
            succeeding([stackglass, *REPORT, path]),
        )
        rates = (
            f"{size / MB / large.seconds:7.0f}{large.peak / size:11.2f}"
            if name not in SHAPES
            else " " * 18
        )
        growth = f"{large.seconds / small.seconds:10.1f}{large.peak / small.peak:12.1f}"
        print(f"{name:22}{size / MB:6.0f}{large.seconds:8.2f}{rates}{growth}", flush=True)
    print(
        "targets: 250 MB/s and peak/size under 2 (JSON: 100 and 3); ten times the input in 12 times the time\n"
    )


def peers(stackglass: str, folder: Path) -> None:
    pprof = folder / "large.pb.gz"
    succeeding(
        [stackglass, "export", tenth(folder / "large.perf.txt"), "--format", "pprof", "-o", pprof],
        1,
    )
    parse = "JSON.parse(require('fs').readFileSync(process.argv[1], 'utf8'))"
    cases: list[tuple[str, Path, list[str | Path]]] = [
        ("callgrind_annotate", tenth(folder / TEXT[0]), ["callgrind_annotate", "--auto=no"]),
        ("go tool pprof -top", pprof, ["go", "tool", "pprof", "-top", "-symbolize=none"]),
        ("Node's JSON.parse alone", folder / "large.cpuprofile", ["node", "-e", parse]),
    ]
    for name, path, command in cases:
        if not shutil.which(command[0]):
            print(f"{name}: not installed")
            continue
        ours, theirs = succeeding([stackglass, *REPORT, path]), succeeding([*command, path], 2)
        time, memory = theirs.seconds / ours.seconds, theirs.peak / ours.peak
        print(
            f"{name} on {path.name}: {time:.1f} times our time, {memory:.1f} times our memory",
            flush=True,
        )
    print("target: callgrind_annotate takes 50 times our time\n")


def limits(stackglass: str, folder: Path) -> None:
    for name in (
        "a 5 GiB file",
        "1,000,000 frames",
        "5 GiB on one line, gzipped",
        "5 GiB of lines, gzipped",
    ):
        cost = measure([stackglass, *REPORT, folder / name], runs=1, memory_cap=1 << 30)
        verdict = "refused" if cost.status in (1, 2) else f"NOT refused (exit {cost.status})"
        print(
            f"{name}: {verdict} in {cost.seconds:.2f} s and {cost.peak / MB:.0f} MB, under a cap of 1 GiB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default=str(ROOT / "target/release/stackglass"))
    parser.add_argument(
        "--inputs", type=Path, default=ROOT / "target/bench-import", help="where inputs are kept"
    )
    parser.add_argument(
        "--corpus", type=Path, default=ROOT.parent / "shared/corpus", help="has make-large.sh"
    )
    args = parser.parse_args()
    if not (args.inputs / "made").exists():
        if not (args.corpus / "make-large.sh").exists():
            print(f"skipped: {args.corpus} has no make-large.sh")
            return
        # In another process, since a child's peak memory starts at its parent's size.
        maker = Process(target=make_inputs, args=(args.inputs, args.corpus / "make-large.sh"))
        maker.start()
        maker.join()
    for part in (speed_and_scale, peers, limits):
        part(args.bin, args.inputs)


if __name__ == "__main__":
    main()

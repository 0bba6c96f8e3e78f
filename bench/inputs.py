#!/usr/bin/env python3
"""Makes the large inputs, each also at a tenth of its size, unless they are there already.

It takes a minute or two.
"""

import argparse
import gzip
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import synthetic
from rows import progress

Lines = Callable[[int], Iterator[str]]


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


def make_inputs(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, texts in synthetic.FILES.items():
        with (folder / name).open("w") as out:
            out.writelines(texts())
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if (arguments.folder / "made").exists():
        return
    progress(f"making the inputs in {arguments.folder}")
    make_inputs(arguments.folder)


if __name__ == "__main__":
    main()

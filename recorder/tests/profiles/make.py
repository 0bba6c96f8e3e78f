#!/usr/bin/env python3
"""Profiles programs/ with other tools, and keeps each file with the tool's own figures.

It rewrites this folder's profiles and expected.json, which recorder/tests/import.rs checks.
It needs root, for bpftrace, and on PATH: bpftrace, cc, clang-19, go, heaptrack, java, jeprof, jfr,
node, perf, py-spy, pyinstrument, stackprof, strace, valgrind, xz and zstd.
"""

import json
import pstats
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The tools record the folder that a program ran in, so it is the same everywhere.
FOLDER = Path("/tmp/demo")
expected: list[dict[str, object]] = []


def run(command: str) -> str:
    return subprocess.run(
        command, shell=True, cwd=FOLDER, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def number(pattern: str, text: str) -> int:
    """The sum of the numbers that `pattern` finds."""
    found = re.findall(pattern, text, re.MULTILINE)
    assert found, f"{pattern} is not in: {text}"
    return sum(int(digits.replace(",", "")) for digits in found)


def keep(files: str, metric: str, source: str, total: float, own: dict[str, float]) -> None:
    """`source` says where the figures are from, and `own` has the self cost of some functions."""
    paths = sorted(FOLDER.glob(files))
    for path in paths:
        shutil.copy(path, HERE / "files")
    names = [path.name for path in paths]
    expected.append(
        {"files": names, "metric": metric, "source": source, "total": total, "self": own}
    )


def perf() -> None:
    run("perf record -q -e cpu-clock:u -F 200 -g -o perf.data ./app")
    table = run("perf report -i perf.data --stdio --no-children -g none -F sample,sym")
    own: dict[str, float] = {
        name: number(rf"(\d+) +\[\.\] {name}\b", table) for name in ("heavy", "light")
    }
    for name, flags in (("stacks.txt.xz", "| xz"), ("flat.txt.zst", "-G -F tid,ip,sym | zstd")):
        run(f"perf script -i perf.data {flags} > perf-{name}")
        keep(f"perf-{name}", "samples", "perf report", number(r"^ +(\d+) +\[", table), own)


def strace() -> None:
    run("env -i strace -f -C -T -o calls.strace ./app")
    summary = run("cat calls.strace").partition("% time")[2]
    calls = {
        name: float(number(rf"^ *\S+ +\S+ +\d+ +(\d+) .* {name}$", summary))
        for name in ("read", "total")
    }
    keep("calls.strace", "calls", "strace -C", calls.pop("total"), calls)


def callgrind() -> None:
    flags = (
        "--separate-threads=yes --separate-callers=2 --compress-mangled=yes --collect-atstart=no"
    )
    run(
        f"valgrind -q --tool=callgrind {flags} --toggle-collect=heavy --toggle-collect=light --callgrind-out-file=callgrind.out ./short"
    )
    total = number(
        r"^([\d,]+) .*PROGRAM TOTALS",
        run("for file in callgrind.out-*; do callgrind_annotate $file; done"),
    )
    light = number(r"^([\d,]+) .*PROGRAM TOTALS", run("callgrind_annotate callgrind.out-02"))
    keep(
        "callgrind.out*",
        "Ir",
        "callgrind_annotate",
        total,
        {"light": light, "heavy": total - light},
    )


def bpftrace() -> None:
    run(
        "bpftrace -q -o stacks.bpftrace -e 'profile:hz:199 /pid == cpid/ { @[ustack, comm] = count(); @all = count(); }' -c ./app"
    )
    keep(
        "stacks.bpftrace",
        "count",
        "bpftrace's own @all",
        number(r"^@all: (\d+)", run("cat stacks.bpftrace")),
        {},
    )


def clang() -> None:
    run(
        "clang-19 -ftime-trace -ftime-trace-granularity=0 -DROUNDS=1 -S -emit-llvm app.c -o clang.ll && gzip -n clang.json"
    )
    totals = {
        event["name"]: event.get("dur")
        for event in json.loads(run("zcat clang.json.gz"))["traceEvents"]
    }
    keep("clang.json.gz", "time", "clang's own totals", 1000 * totals["Total ExecuteCompiler"], {})


def go() -> None:
    run("CGO_ENABLED=0 go build -trimpath -o go-app app.go && ./go-app")
    table = run("go tool pprof -top -sample_index=samples cpu.pb.gz")
    own = {"main.spin": float(number(r"^ +(\d+) .* main\.spin$", table))}
    keep("cpu.pb.gz", "samples", "go tool pprof -top", number(r"of (\d+) total", table), own)


def node() -> None:
    run("node --cpu-prof --cpu-prof-interval 5000 --cpu-prof-name node.cpuprofile app.js")
    profile = json.loads(run("cat node.cpuprofile"))
    ids = [node["id"] for node in profile["nodes"] if node["callFrame"]["functionName"] == "sum"]
    own = {"sum": float(sum(sample in ids for sample in profile["samples"]))}
    keep("node.cpuprofile", "samples", "the file's list of samples", len(profile["samples"]), own)


def python() -> None:
    said = run(
        "py-spy record -r 50 -f raw -o py-spy.folded -- /usr/bin/python3 -S app.py || test -s py-spy.folded"
    )
    keep("py-spy.folded", "samples", "py-spy's last line", number(r"Samples: (\d+)", said), {})
    run("pyinstrument -i 0.01 -r session -o session app.py")
    run("pyinstrument --load session -r speedscope -o pyinstrument.json")
    root = json.loads(run("pyinstrument --load session -r json"))["root_frame"]
    work = next(frame for frame in root["children"] if frame["function"] == "work")
    own = work["time"] - sum(
        frame["time"] for frame in work["children"] if frame["function"] != "[self]"
    )
    keep(
        "pyinstrument.json", "time", "pyinstrument -r json", 1e9 * root["time"], {"work": 1e9 * own}
    )


def cprofile() -> None:
    run("/usr/bin/python3 -S -m cProfile -o app.pstats app.py")
    rows = vars(pstats.Stats(str(FOLDER / "app.pstats")))["stats"]
    own = {name: 1e9 * row[2] for (_, _, name), row in rows.items()}
    keep("app.pstats", "time", "pstats", sum(own.values()), own)


def java() -> None:
    # Only these events are on: others hold the environment and the list of processes.
    events = "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=10ms,"
    events += (
        "+jdk.ObjectAllocationSample#enabled=true,+jdk.ObjectAllocationSample#stackTrace=true,"
    )
    events += "+jdk.ObjectAllocationSample#throttle=100/s"
    run(
        f"javac App.java && java -XX:StartFlightRecording=settings=none,{events},filename=a.jfr App"
    )
    # The file has two chunks.
    run("cat a.jfr a.jfr > app.jfr && xz -k app.jfr")
    leaves = re.findall(
        r"stackTrace = \[\s+(.*\))", run("jfr print --events jdk.ExecutionSample app.jfr")
    )
    own = {name: float(leaves.count(name)) for name in leaves if name.startswith("App.")}
    keep("app.jfr.xz", "samples", "jfr print", len(leaves), own)
    printed = run("jfr print --json --events jdk.ObjectAllocationSample app.jfr")
    keep("app.jfr.xz", "allocated", "jfr print --json", number(r'"weight": (\d+)', printed), {})


def stackprof() -> None:
    run(
        "ruby app.rb 1.dump && ruby app.rb 2.dump && stackprof --json 1.dump 2.dump > stackprof.json"
    )
    table = run("stackprof --text 1.dump 2.dump")
    own = {"Class#new": float(number(r"(\d+) +\([\d.]+%\) +Class#new$", table))}
    for files in ("stackprof.json", "?.dump"):
        keep(files, "samples", "stackprof --text", number(r"Samples: (\d+)", table), own)


def heap() -> None:
    run("cc -O1 -gdwarf-4 -fno-inline -fno-builtin heap.c -o heap")
    run("env -u DISPLAY heaptrack -o heaptrack ./heap || true")
    calls = number(r"^calls to allocation functions: (\d+)", run("heaptrack_print heaptrack.zst"))
    keep("heaptrack.zst", "allocations", "heaptrack_print", calls, {"decode": 7000.0})
    run("valgrind -q --tool=massif --peak-inaccuracy=0 --massif-out-file=massif.out ./heap")
    heaps = re.findall(r"\(([\d,]+)B\) \(heap allocation", run("ms_print massif.out"))
    peak = max(int(digits.replace(",", "")) for digits in heaps)
    keep("massif.out", "peak", "ms_print", peak, {"sort_all": 8e6})
    said = run("valgrind --tool=dhat --dhat-out-file=dhat.json ./heap 2>&1")
    keep("dhat.json", "live", "DHAT's summary", number(r"t-end: +([\d,]+)", said), {"forget": 1e6})
    options = "prof:true,lg_prof_sample:16,prof_final:true,prof_prefix:je"
    run(f"MALLOC_CONF={options} LD_PRELOAD=libjemalloc.so.2 ./heap && mv je.*.heap jemalloc.heap")
    total = number(r"^Total: (\d+) B", run("jeprof --text --show_bytes heap jemalloc.heap"))
    keep("jemalloc.heap", "live", "jeprof", total, {})


def main() -> None:
    shutil.copytree(HERE / "programs", FOLDER)
    try:
        shutil.rmtree(HERE / "files", ignore_errors=True)
        (HERE / "files").mkdir()
        for program, rounds in (("app", 30_000_000), ("short", 1000)):
            run(f"cc -O1 -g -fno-omit-frame-pointer -DROUNDS={rounds} app.c -o {program}")
        for tool in (
            perf,
            strace,
            callgrind,
            heap,
            bpftrace,
            clang,
            go,
            node,
            python,
            cprofile,
            java,
            stackprof,
        ):
            tool()
    finally:
        shutil.rmtree(FOLDER)
    (HERE / "expected.json").write_text("[\n" + ",\n".join(map(json.dumps, expected)) + "\n]\n")


main()

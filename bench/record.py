#!/usr/bin/env python3
"""What recording costs, beside `perf record --call-graph dwarf` and gperftools."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from rows import ROOT, Missing, Options, Row, in_turn, over, progress, run, skip, take_turns, works

WORKLOADS = ROOT / "recorder" / "tests" / "workloads"
PERF = ["perf", "record", "-q", "-o", "perf.data", "--no-buildid", "--no-buildid-cache"]
PERF += ["--no-bpf-event", "--call-graph", "dwarf", "-F", "997"]
# An ordinary user may not sample the kernel.
PERF += ["--user-callchains", "-e", "cpu-clock:u"] if os.geteuid() else ["-e", "cpu-clock"]
GPERFTOOLS = ["env", "CPUPROFILE=gperf.out", "CPUPROFILE_FREQUENCY=1000"]
GPERFTOOLS += ["LD_PRELOAD=libgcc_s.so.1 libprofiler.so.0", "TCMALLOC_STACKTRACE_METHOD=libgcc"]

SLICES = 12
BARE, CONTROL = "unprofiled", "unprofiled again"
WITHOUT_PERF, TICK_ONLY = "without perf events", "`--tick-only`"

# The work of busy.c, a slice for each byte on stdin. It keeps to one core, as their speeds differ.
SLICED = r"""
#define main whole
#include "busy.c"
#undef main
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
static void nothing(int signal) {}
/* The least that any profiler pays for sampling by signal. */
static void start_empty_handler(void) {
    struct perf_event_attr clock = {PERF_TYPE_SOFTWARE, sizeof clock, PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = 1013000, .exclude_kernel = 1};
    int event = syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0);
    signal(SIGIO, nothing);
    MUST(event >= 0 && !fcntl(event, F_SETOWN, getpid()) && !fcntl(event, F_SETFL, O_ASYNC));
}
int main(int count, char **arguments) {
    if (getenv("EMPTY_HANDLER")) start_empty_handler();
    cpu_set_t core = {0};
    CPU_SET(atoi(arguments[2]), &core);
    MUST(!sched_setaffinity(0, sizeof core, &core));
    emit("ready\n");
    for (unsigned long i = 0, sum = 0; getchar() != EOF;) {
        double cpu = cpu_now(), wall = wall_now();
        for (int left = CALLS / atoi(arguments[1]); left; left--) sum += step0(3, i++ % ROUTES);
        printf("%.6f %.6f %lu\n", cpu_now() - cpu, wall_now() - wall, sum);
        fflush(stdout);
    }
}
"""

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


def slowdown(options: Options) -> None:
    """The program's own CPU and wall time, over those of an unprofiled run in the same round."""
    build("sliced")
    prefixes = {BARE: [], "stackglass": [*record(options), "--"], **peers("Slowdown"), CONTROL: []}
    if "perf" in prefixes:
        prefixes["an empty handler"] = ["env", "EMPTY_HANDLER=1"]
    refuser = ["gcc", str(WORKLOADS / "src" / "refuse_perf.c"), "-o", "refuse_perf"]
    subprocess.run(refuser, check=True)
    prefixes[WITHOUT_PERF] = ["./refuse_perf", *record(options), "--"]
    prefixes[TICK_ONLY] = ["./refuse_perf", *record(options), "--tick-only", "--"]
    commands = {name: [*prefix, "./sliced"] for name, prefix in prefixes.items()}
    count = options.rounds(16)
    rounds = []
    for turn in range(count):
        rounds.append(sliced_round(commands, turn))
        progress(f"round {turn + 1} of {count}")
    for clock, label in enumerate(("CPU time", "wall time")):
        percents = {
            name: [100 * (times[name][clock] / times[BARE][clock] - 1) for times in rounds]
            for name in prefixes
            if name != BARE
        }
        ours, without_perf = percents.pop("stackglass"), percents.pop(WITHOUT_PERF)
        beside = {TICK_ONLY: percents.pop(TICK_ONLY)}
        Row(f"Slowdown at 1,000 Hz, {label}", "%", ours, percents, target="≤ 3").emit()
        if empty := percents.get("an empty handler"):
            more = [own - least for own, least in zip(ours, empty, strict=True)]
            Row(f"Slowdown beyond an empty handler's, {label}", "%", more, target="≤ 0.5").emit()
        Row(f"Slowdown {WITHOUT_PERF}, {label}", "%", without_perf, beside).emit()


def perf_sampler(options: Options) -> None:
    """`--sampler perf` beside `perf record`: the slowdown, the file, and the wait for names."""
    need_perf()
    build("sliced")
    build("busy")
    ours = [*record(options), "--sampler", "perf", "--"]
    prefixes = {BARE: [], "stackglass": ours, "perf": [*PERF, "--"]}
    commands = {name: [*prefix, "./sliced"] for name, prefix in prefixes.items()}
    rounds = [sliced_round(commands, turn) for turn in range(options.rounds(16))]
    more = [100 * (it["stackglass"][1] - it["perf"][1]) / it[BARE][1] for it in rounds]
    own = {
        name: [100 * (times[name][1] / times[BARE][1] - 1) for times in rounds]
        for name in ("stackglass", "perf")
    }
    what = "`--sampler perf`: slowdown beyond perf's, wall time"
    Row(what, "%", more, own, target="≤ 0.5").emit()

    marked = ["sh", "-c", "./busy; ./busy; ./busy; : >ended"]

    def until_named(*commands: list[str]) -> float:
        for command in commands:
            seconds(command)
        return time.time() - Path("ended").stat().st_mtime

    script = ["perf", "script", "--inline", "-i", "perf.data"]
    times = take_turns(
        options.rounds(3),
        {
            "ours": lambda: until_named([*ours, *marked]),
            "perf": lambda: until_named([*PERF, "--", *marked], script),
        },
    )
    what = "`--sampler perf`: from the program's end to a named profile"
    ratios = over(times["ours"], times["perf"])
    Row(what, "s", times["ours"], {"perf": times["perf"]}, ratios=ratios, target="< 0.2").emit()
    size, perfs = ([Path(it).stat().st_size / 1e3] for it in ("profile.glass", "perf.data"))
    what = "`--sampler perf`: the file"
    Row(what, "kB", size, {"perf": perfs}, ratios=over(size, perfs), target="< 0.01").emit()


def sliced_round(commands: dict[str, list[str]], turn: int) -> dict[str, list[float]]:
    """Everyone's CPU and wall seconds for one whole run of the workload, in a fresh process.

    A machine's speed can drift by far more than the target within a second. So the runs advance
    together, one at a time and a slice at a time, and meet the same drift.
    """
    cores = sorted(os.sched_getaffinity(0))
    arguments = [str(SLICES), str(cores[turn % len(cores)])]
    times = {name: [0.0, 0.0] for name in commands}
    with ExitStack() as running:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        programs = {
            name: running.enter_context(
                subprocess.Popen(command + arguments, 0, stdin=pipe, stdout=pipe, stderr=quiet)
            )
            for name, command in commands.items()
        }
        for name, program in programs.items():
            assert program.stdout and program.stdout.readline(), f"{name} did not start"
        for step in range(SLICES):
            for name in in_turn(list(programs), turn * SLICES + step):
                program = programs[name]
                assert program.stdin and program.stdout
                program.stdin.write(b".")
                cpu, wall, _ = program.stdout.readline().split()
                times[name][0] += float(cpu)
                times[name][1] += float(wall)
        for name, program in programs.items():
            program.communicate()
            assert program.returncode == 0, f"{name} failed"
    return times


def naming(options: Options) -> None:
    need_perf()
    build("busy")
    marked = ["--", "sh", "-c", "./busy; ./busy; ./busy; : >ended"]

    def ours() -> float:
        output([*record(options), *marked])
        return time.time() - Path("ended").stat().st_mtime

    output([*PERF, *marked])
    script = ["perf", "script", "--inline", "-i", "perf.data"]
    times = take_turns(options.rounds(3), {"ours": ours, "perf": lambda: seconds(script)})
    beside = {"`perf script --inline`": times["perf"]}
    ratios = over(times["ours"], times["perf"])
    Row("From exit to a named profile", "s", times["ours"], beside, ratios, "≤ 0.2").emit()


def start_up(options: Options) -> None:
    need_perf()
    ours, perf = take_turns(
        options.rounds(9),
        {
            "ours": lambda: 1e3 * seconds([*record(options), "--", "true"]),
            "perf": lambda: 1e3 * seconds([*PERF, "--", "true"]),
        },
    ).values()
    Row("`record -- true`", "ms", ours, {"perf": perf}, over(ours, perf), "≤ 0.5").emit()


def file_size(options: Options) -> None:
    """A minute of CPU time, spread over the cores. The peers' sizes come from one run of busy."""
    build("busy")
    runs = round(60 / json.loads(output(["./busy"]))["cpu"])
    minute = ["sh", "-c", f"seq {runs} | xargs -P{os.cpu_count()} -n1 ./busy"]
    prefixes = {"stackglass": [*record(options), "--"], **peers("Bytes a sample on disk")}
    profiles: dict[str, tuple[str, Callable[[], float]]] = {
        "stackglass": ("profile.glass", lambda: counted(options, "samples")),
        "perf": ("perf.data", lambda: output(["perf", "script", "-G", "-F", "tid"]).count("\n")),
        "gperftools": ("gperf.out", gperftools_samples),
    }
    sizes: dict[str, list[float]] = {name: [] for name in prefixes}
    # Sizes hardly vary, and a round is dear.
    for turn in range(options.rounds(1)):
        for name in in_turn(list(prefixes), turn):
            output(prefixes[name] + (minute if name == "stackglass" else ["./busy"]))
            file, samples = profiles[name]
            sizes[name].append(Path(file).stat().st_size / samples())
    ours = sizes.pop("stackglass")
    Row("A sample on disk, in a one-minute run", "B", ours, sizes, target="≤ 10").emit()


def losses(options: Options) -> None:
    build("threads")

    def percent() -> float:
        output([*record(options), "--", "./threads", "64", "busy", "3"])
        lost = counted(options, "lost")
        return 100 * lost / (lost + counted(options, "samples"))

    percents = [percent() for _ in range(options.rounds(3))]
    Row("Samples lost by 64 busy threads", "%", percents, target="< 0.1").emit()


def sleepers(options: Options) -> None:
    def cpu_seconds(pid: int) -> float:
        tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    build("threads")
    command = [*record(options), "--mode", "wall", "--", "./threads", "1000", "idle", "4"]
    percents = [100 * growth(command, cpu_seconds, 1.5, 2) for _ in range(options.rounds(3))]
    what = "The recorder's share of a core for 1,000 sleeping threads"
    Row(what, "%", percents, target="< 20").emit()


def memory(options: Options) -> None:
    def resident_bytes(pid: int) -> float:
        status = Path(f"/proc/{pid}/status").read_text()
        return 1024 * int(status.split("RssAnon:")[1].split()[0])

    build("threads")
    command = [*record(options), "-F", "10000", "--", "./threads", "2", "busy", "7"]
    each = [
        growth(command, resident_bytes, 2.5, 4) / (counted(options, "samples") / 7)
        for _ in range(options.rounds(3))
    ]
    Row("Growth of the recorder's memory for a sample", "B", each, target="≤ 40").emit()


def record(options: Options) -> list[str]:
    return [options.binary, "record", "--no-open", "-o", "profile.glass"]


def peers(what: str) -> dict[str, list[str]]:
    """What to put before a command, for each peer that works here."""
    found = {}
    if works(*PERF, "--", "true"):
        found["perf"] = [*PERF, "--"]
    else:
        skip(f"{what}, beside perf", "perf is missing or not permitted")
    # The loader only warns of a library that it cannot preload.
    if works(*GPERFTOOLS, "true") and Path("gperf.out").exists():
        found["gperftools"] = GPERFTOOLS
    else:
        skip(f"{what}, beside gperftools", "gperftools is not installed")
    return found


def need_perf() -> None:
    if not works(*PERF, "--", "true"):
        raise Missing("perf is missing or not permitted")


def build(name: str) -> None:
    """The sources are removed afterwards, so that no profile's size includes them."""
    shutil.copytree(WORKLOADS / "src", "src")
    Path("src/threads.c").write_text(THREADS)
    Path("src/sliced.c").write_text(SLICED)
    output(["gcc", "-O2", "-g", "-pthread", f"src/{name}.c", "-o", name])
    shutil.rmtree("src")


def output(command: Sequence[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{' '.join(command)} failed: {done.stderr}"
    return done.stdout


def seconds(command: Sequence[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def counted(options: Options, key: str) -> float:
    return float(json.loads(output([options.binary, "report", "--json", "profile.glass"]))[key])


def gperftools_samples() -> int:
    """Its records are a count, a depth and that many addresses, after five words."""
    data = Path("gperf.out").read_bytes()
    words = memoryview(data[: len(data) // 8 * 8]).cast("Q")
    samples, at = 0, 5
    while words[at] != 0:
        samples, at = samples + words[at], at + 2 + words[at + 1]
    return samples


def growth(command: list[str], read: Callable[[int], float], after: float, span: float) -> float:
    """How much a reading of the recorder's process grows in a second, once it has settled."""
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder:
        time.sleep(after)
        before, start = read(recorder.pid), time.monotonic()
        time.sleep(span)
        rate = (read(recorder.pid) - before) / (time.monotonic() - start)
    assert recorder.returncode == 0, f"{' '.join(command)} failed"
    return rate


if __name__ == "__main__":
    run(__doc__, slowdown, perf_sampler, naming, start_up, file_size, losses, sleepers, memory)

#!/usr/bin/env python3
"""Times programs under `record --io` beside strace, in interleaved rounds.

Each time is the program's own, from just before it starts to just after it ends, so neither
tool's start-up or report is in it.
"""

import statistics
import subprocess
from functools import partial
from pathlib import Path

from rows import Options, Row, need, over, run, take_turns

TIMER = r"""
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
int main(int count, char **arguments) {
    struct timespec start, end;
    int status;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (fork() == 0) _exit(execvp(arguments[1], arguments + 1));
    wait(&status);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double seconds = end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9;
    fprintf(fopen("seconds", "w"), "%f", seconds);
    return status != 0;
}
"""

LOOP = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **arguments) {
    int zero = open("/dev/zero", O_RDONLY), reads = arguments[1][0] == 'r';
    for (long left = atol(arguments[2]); left > 0; left--)
        if ((reads ? read(zero, &count, 1) : getppid()) < 0) return 1;
}
"""

SET_UP = """
mkdir tree; cd tree
for d in $(seq 20); do mkdir $d; for f in $(seq 50); do seq $((f * 20)) > $d/$f; done; done
touch -d 2020-01-01 */*; git init -q; git add .
"""

INSERTS = "pragma synchronous = off; drop table if exists t; create table t(x);"
UNTRACED = "50,000 getppid calls"
GIT = ["git", "--no-optional-locks", "-C", "tree"]
PROGRAMS = {
    "tar of 1,000 files": ["tar", "cf", "tree.tar", "--exclude=.git", "tree"],
    "`git status`": [*GIT, "status"],
    "`git status` on one thread": [*GIT, "-c", "core.preloadIndex=false", "status"],
    "100 inserts in sqlite3": ["sqlite3", "db", INSERTS + "insert into t values (1);" * 100],
    "5,000 reads": ["./loop", "read", "5000"],
    UNTRACED: ["./loop", "getppid", "50000"],
}


def beside_strace(options: Options) -> None:
    set_up()
    for name in PROGRAMS:
        # strace stops at each of the untraced calls, which takes it seconds.
        ours, theirs = added(options, name, [], options.rounds(3 if name == UNTRACED else 9))
        row(name, "strace -f", ours, theirs, "< 1")


def beside_stacks(options: Options) -> None:
    """`strace -k` is so slow that one round tells."""
    set_up()
    for name in PROGRAMS:
        if name != UNTRACED:
            ours, theirs = added(options, name, ["-k"], options.rounds(1))
            row(name, "strace -f -k", ours, theirs, "< 0.1")


def row(name: str, peer: str, ours: list[float], theirs: list[float], target: str) -> None:
    what = f"Time that `--io` adds to {name}"
    Row(what, "ms", ours, {f"`{peer}`": theirs}, over(ours, theirs), target).emit()


def added(options: Options, name: str, flags: list[str], rounds: int) -> list[list[float]]:
    """The milliseconds that we add in each round, and those that strace adds."""
    tools = {
        "alone": [],
        "ours": [options.binary, "record", "--io", "--no-open", "-o", "out.glass", "--"],
        "strace": ["strace", "-f", *flags, "-o", "strace.txt"],
    }
    # Warms the page cache.
    milliseconds([], name)
    times = take_turns(
        rounds, {key: partial(milliseconds, own, name) for key, own in tools.items()}
    )
    # With a round's own time alone, one hiccup could leave nothing to divide by.
    alone = statistics.median(times.pop("alone"))
    return [[time - alone for time in own] for own in times.values()]


def milliseconds(tool: list[str], name: str) -> float:
    subprocess.run([*tool, "./timer", *PROGRAMS[name]], check=True, capture_output=True)
    return 1e3 * float(Path("seconds").read_text())


def set_up() -> None:
    need("strace", "git", "sqlite3")
    for program, source in (("timer", TIMER), ("loop", LOOP)):
        build = ["gcc", "-O2", "-xc", "-", "-o", program]
        subprocess.run(build, input=source, text=True, check=True)
    subprocess.run(["sh", "-ec", SET_UP], check=True)


if __name__ == "__main__":
    run(__doc__, beside_strace, beside_stacks)

#!/usr/bin/env python3
"""Times programs under `record --io` beside strace, in interleaved rounds.

Each time is the program's own, from just before it starts to just after it ends, so neither
tool's start-up or report is in it.
"""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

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
PROGRAMS = {
    "tar, 1,000 files": ["tar", "cf", "tree.tar", "--exclude=.git", "tree"],
    "git status": ["git", "--no-optional-locks", "-C", "tree", "status"],
    "sqlite3, 100 inserts": ["sqlite3", "db", INSERTS + "insert into t values (1);" * 100],
    "5,000 reads": ["./loop", "read", "5000"],
    "50,000 getppid": ["./loop", "getppid", "50000"],
}


def seconds(folder: Path, command: list[str]) -> float:
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return float((folder / "seconds").read_text())


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def compare(folder: Path, binary: Path, name: str, rounds: int) -> str:
    timed = ["./timer", *PROGRAMS[name]]
    strace = ["strace", "-f", "-o", "strace.txt"]
    record = [str(binary), "record", "--io", "-o", "out.glass", "--"]
    runs = [[seconds(folder, tool + timed) for tool in ([], record, strace)] for _ in range(rounds)]
    alone, ours, theirs = (statistics.median(times) for times in zip(*runs, strict=True))
    ratios = spread([(run[1] - alone) / (run[2] - alone) for run in runs])
    row = f"{name:22}{alone * 1e3:8.1f}{ours * 1e3:9.1f}{theirs * 1e3:11.1f}  {ratios:26}"
    if "getppid" in name:
        return row
    # It is so slow that one round tells.
    with_stacks = seconds(folder, [*strace, "-k", *timed])
    return f"{row}{(ours - alone) / (with_stacks - alone):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the stackglass binary")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for program, source in (("timer", TIMER), ("loop", LOOP)):
            build = ["gcc", "-O2", "-xc", "-", "-o", program]
            subprocess.run(build, input=source, text=True, cwd=folder, check=True)
        subprocess.run(["sh", "-ec", SET_UP], cwd=folder, check=True)
        print(f"{'':22}{'milliseconds':^28}  time added by --io, over that added by")
        print(f"{'':22}{'alone':>8}{'--io':>9}{'strace -f':>11}  {'strace -f':26}strace -f -k")
        for program in PROGRAMS:
            print(compare(folder, arguments.bin.resolve(), program, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()

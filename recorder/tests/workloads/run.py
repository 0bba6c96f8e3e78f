#!/usr/bin/env python3
"""Runs every workload as the machine allows, and again with perf events refused."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True

from check import Case, build, check, read_truth
from profilers import Failure, Outcome, Stackglass

HERE = Path(__file__).resolve().parent
SHARED = HERE.parents[3] / "shared" / "workloads"
# Toolchains that the project does not need. Their cases are skipped where they are missing.
OPTIONAL_TOOLS = {"go", "java", "javac", "musl-gcc", "node"}


@dataclass(frozen=True)
class Job:
    case: Case
    source: Path
    refused: bool

    @property
    def name(self) -> str:
        return self.case.name + (" (no perf)" if self.refused else "")


class Recorder(Stackglass):
    """Remembers whether the program ran undisturbed, which alone earns a second try."""

    def __init__(self, binary: str, case: Case, prefix: Sequence[str]) -> None:
        super().__init__(binary)
        self.case, self.prefix, self.undisturbed = case, list(prefix), False

    def command(self, argv: Sequence[str], mode: str, work: Path) -> list[str]:
        return self.prefix + super().command(argv, mode, work)

    def record(
        self, argv: Sequence[str], mode: str, work: Path, timeout: float, stdin: str = ""
    ) -> Outcome:
        outcome = super().record(argv, mode, work, timeout, stdin)
        read_truth(self.case, outcome)
        self.undisturbed = True
        return outcome


def load(file: Path) -> list[tuple[Case, Path]]:
    return [(Case(**entry), file.parent / "src") for entry in json.loads(file.read_text())]


def all_cases() -> list[tuple[Case, Path]]:
    cases = load(HERE / "cases.json") + load(HERE / "more_cases.json")
    if (SHARED / "cases.json").exists():
        ours = [case for case, _ in cases]
        cases += [entry for entry in load(SHARED / "cases.json") if entry[0] not in ours]
    return cases


def needs_perf_events(case: Case) -> bool:
    return case.rate


def run(job: Job, binary: str, prefixes: Mapping[bool, Sequence[str]]) -> tuple[str, str]:
    missing = [tool for tool in job.case.needs if tool in OPTIONAL_TOOLS and not shutil.which(tool)]
    if missing:
        return "skip", f"needs {', '.join(missing)}"
    first = ""
    while True:
        recorder = Recorder(binary, job.case, prefixes[job.refused])
        with tempfile.TemporaryDirectory(prefix="workload-") as work:
            try:
                return "pass", check(job.case, recorder, job.source, Path(work)) + first
            except Failure as failure:
                if first or not recorder.undisturbed:
                    return "FAIL", f"{failure}{first}"
                first = f" (first try: {failure})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", metavar="PATH", default="target/release/stackglass")
    parser.add_argument("--only", metavar="NAME,...", help="run only these cases")
    parser.add_argument("--perf", choices=["allowed", "refused"], help="run only one of the rounds")
    # A case needs a core for the program and one for the recorder.
    parser.add_argument("--jobs", type=int, default=min((os.cpu_count() or 1) // 2 or 1, 4))
    args = parser.parse_args()
    cases = [it for it in all_cases() if not args.only or it[0].name in args.only.split(",")]
    if not cases:
        parser.error(f"no case is called {args.only}")

    with tempfile.TemporaryDirectory(prefix="workloads-") as folder:
        refuser = f"{folder}/refuse_perf"
        build(["gcc"], [f'gcc "$SRC/refuse_perf.c" -o {refuser}'], HERE / "src", Path(folder))
        has_perf = subprocess.run([refuser], check=False).returncode == 0
        rounds = [False] * (has_perf and args.perf != "refused")
        rounds += [True] * (not has_perf or args.perf != "allowed")
        for case, _ in cases:
            if needs_perf_events(case) and False not in rounds:
                print(f"skip  {case.name:28}  perf events are refused")
        jobs = [
            Job(case, source, refused)
            for refused in rounds
            for case, source in cases
            if not (refused and needs_perf_events(case))
        ]
        prefixes = {False: [], True: [refuser]}
        verdicts = []
        with ThreadPoolExecutor(args.jobs) as pool:
            results = pool.map(lambda job: run(job, args.bin, prefixes), jobs)
            for job, (verdict, detail) in zip(jobs, results, strict=True):
                print(f"{verdict}  {job.name:28}  {detail}", flush=True)
                verdicts.append(verdict)
    print(", ".join(f"{verdicts.count(it)} {it}" for it in ("pass", "skip", "FAIL")))
    return int("FAIL" in verdicts)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Runs every benchmark in this folder, one after another. Each takes turns with its peers."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
INTERPRETERS = {".py": sys.executable, ".js": "node"}


def main() -> int:
    benchmarks = {
        path.stem: path
        for path in sorted(HERE.iterdir())
        if path.suffix in INTERPRETERS and path.read_text().startswith("#!") and path.stem != "all"
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, type=Path)
    parser.add_argument("only", nargs="*", help=f"any of {', '.join(benchmarks)}")
    args = parser.parse_args()
    binary = str(args.bin.resolve())
    failed = []
    for name in args.only or benchmarks:
        print(f"\n== {name}", flush=True)
        path = benchmarks[name]
        command = [INTERPRETERS[path.suffix], str(path), "--bin", binary]
        if subprocess.run(command, check=False, env=os.environ | {"STACKGLASS": binary}).returncode:
            failed.append(name)
    if failed:
        print(f"\nfailed: {', '.join(failed)}", file=sys.stderr)
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Runs the benchmarks, each in turn with its peers, and prints one Markdown table.

Rows also go to stderr as they come. A missed target is a result; only a benchmark that fails
makes the exit status non-zero. For example:

    bench/all.py > table.md
    bench/all.py --bin ./stackglass --rounds 5 puma record:slowdown,naming
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import machine
import table
from rows import Row, option_parser

HERE = Path(__file__).resolve().parent
INTERPRETERS = {".py": sys.executable, ".js": "node"}
AREAS = {
    "record.py": "Recording",
    "heap.py": "Heap mode",
    "io.py": "Recording I/O calls",
    "python.py": "Python",
    "jit.py": "Java and Node.js",
    "ruby.py": "Ruby",
    "puma.py": "Ruby",
    "queries.py": "Queries",
    "import.py": "Opening files",
    "explorer.js": "The explorer",
    "graph.js": "The call graph",
    "host.py": "The host",
}


def gather(script: str, arguments: list[str], rows: list[Row]) -> bool:
    """Adds to `rows` as they come, so that they outlast Ctrl-C. Returns whether all went well."""
    command = [INTERPRETERS[Path(script).suffix], str(HERE / script), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as benchmark:
        assert benchmark.stdout
        for line in benchmark.stdout:
            rows.append(Row(**json.loads(line)))
            say(table.brief(rows[-1]))
    return benchmark.returncode == 0


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def main() -> int:
    scripts = {Path(script).stem: script for script in AREAS}
    parser = option_parser(__doc__)
    parser.add_argument(
        "only",
        nargs="*",
        metavar="NAME[:PART,…]",
        help=f"any of {', '.join(scripts)}; each script's --help lists its parts",
    )
    options = parser.parse_args()
    chosen = [choice.partition(":")[::2] for choice in options.only or scripts]
    if unknown := {name for name, _ in chosen} - set(scripts):
        parser.error(f"no benchmark {', '.join(unknown)}: choose from {', '.join(scripts)}")
    shared = ["--bin", str(options.bin), "--inputs", str(options.inputs)]
    shared += ["--rounds", str(options.rounds)] if options.rounds else []

    areas: dict[str, list[Row]] = {}
    failed = []
    try:
        for name, parts in chosen:
            say(f"== {name}")
            start = time.monotonic()
            rows = areas.setdefault(AREAS[scripts[name]], [])
            if not gather(scripts[name], [*shared, *filter(None, parts.split(","))], rows):
                failed.append(name)
            say(f"== {name} took {time.monotonic() - start:.0f} s\n")
    except KeyboardInterrupt:
        failed.append("the run, which was interrupted")
    print(*table.markdown(areas), "", machine.describe(str(options.bin)), sep="\n")
    if failed:
        print(f"\nFailed: {', '.join(failed)}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

"""What the Python benchmarks share: their options, taking turns, and the rows that they print.

A benchmark prints each `Row` as a line of JSON on stdout, and its progress on stderr.
rows.js does the same for those in JavaScript.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

# For nginx, which is not on an ordinary user's path.
os.environ["PATH"] += ":/usr/sbin"

ROOT = Path(__file__).resolve().parent.parent
MB = 1_000_000
T = TypeVar("T")


@dataclass
class Row:
    """Each list has a figure for every round. table.py sums them up and gives the verdict."""

    what: str
    unit: str = ""
    ours: Sequence[float] = ()
    peers: Mapping[str, Sequence[float]] = field(default_factory=dict)
    ratios: Sequence[float] = ()
    # Such as "≤ 3", for the median of `ratios`, or of `ours` where there are none.
    target: str = ""
    # Overrules the comparison with `target`, where that is not all there is to it.
    met: bool | None = None
    note: str = ""

    def emit(self) -> None:
        print(json.dumps(asdict(self)), flush=True)


@dataclass
class Options:
    binary: str
    inputs: Path
    given_rounds: int | None

    def rounds(self, usual: int) -> int:
        return self.given_rounds or usual


class Missing(Exception):
    """Skips a part, for want of a tool."""


def need(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            raise Missing(f"{program} is not installed")


def works(*command: str) -> bool:
    if not shutil.which(command[0]):
        return False
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def skip(what: str, why: object) -> None:
    Row(what, note=f"skipped: {why}").emit()


def progress(text: str) -> None:
    print(f"  … {text}", file=sys.stderr, flush=True)


def in_turn(contenders: Sequence[T], turn: int) -> Iterator[T]:
    """Rotates the order, and reverses every other lap so that nobody has just one predecessor."""
    lap, first = divmod(turn, len(contenders))
    order = [*contenders[first:], *contenders[:first]]
    return reversed(order) if lap % 2 else iter(order)


def take_turns(rounds: int, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    results: dict[str, list[T]] = {name: [] for name in contenders}
    for turn in range(rounds):
        for name in in_turn(list(contenders), turn):
            results[name].append(contenders[name]())
    return results


def over(tops: Sequence[float], bottoms: Sequence[float]) -> list[float]:
    """The ratio within each round, which cancels the machine's slower drifts."""
    return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    path = os.path.abspath
    parser.add_argument("--bin", type=path, default=ROOT / "target/release/stackglass")
    parser.add_argument(
        "--inputs", type=path, default=ROOT / "target/bench-import", help="where inputs are kept"
    )
    parser.add_argument("--rounds", type=int, help="for every row, in place of its own count")
    return parser


def run(description: str | None, *parts: Callable[[Options], None]) -> None:
    """Runs the parts that the command line names, or all, each in an empty current folder."""
    named = {part.__name__: part for part in parts}
    parser = option_parser(description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(named)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(named):
        parser.error(f"no part {', '.join(unknown)}: choose from {', '.join(named)}")
    options = Options(str(arguments.bin), Path(arguments.inputs), arguments.rounds)
    # So that servers are stopped and folders removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    failed = False
    for name in arguments.parts or named:
        progress(name)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                named[name](options)
            except Missing as missing:
                skip(name, missing)
            except Exception:  # noqa: BLE001 - one part's failure must not cost the others' rows
                traceback.print_exc()
                Row(name, met=False, note="failed").emit()
                failed = True
            finally:
                os.chdir(ROOT)
    sys.exit(failed)

#!/usr/bin/env python3
"""Compares the name, inlined frames and lines that stackglass gives each address with other tools'.

The symbol tables' ranges judge the function that holds an address, and llvm-symbolizer the rest. Where that
disagrees, gdb's frames and readelf's line table decide. The exit status is 1 if any disagreement is left without a known reason.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import builds
import others
import ours
from others import Frame

AGREES = "agree"
# These are no faults of ours.
GDB_AGREES = "llvm-symbolizer differs, and gdb and readelf agree with us"
GO_WRAPPER = "Go's table describes a generated wrapper, and its DWARF does not"
EXCUSED = {AGREES, GDB_AGREES, GO_WRAPPER}


def outline(name: str) -> str:
    """A name without what tools spell differently: parameters, template arguments, return type and suffixes."""
    name = (
        name.removeprefix("__GI_")
        .replace("·", ".")
        .replace("::basic_", "::")
        .replace("(anonymous namespace)", "anonymous")
    )
    name = re.sub(r"\.(cold|part|isra|constprop|lto_priv|llvm|localalias|abi0|\d+$)\b.*", "", name)
    name = re.sub(
        r"operator ?(\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?)",
        lambda it: f"operator{it[1].encode().hex()}",
        name,
    )
    name = re.sub(r"::h[0-9a-f]{16}$", "", name).replace("->", "")
    removed = 1
    while removed:
        name, removed = re.subn(r"<[^<>]*>|\([^()]*\)|\[[^][]*\]|\{[^{}]*\}", "", name)
    name = re.sub(r" (const|volatile|&&?)(?!\w)", "", name)
    name = re.sub(r"operator .*", "operator", name)
    return (name.split() or [""])[-1].lstrip("*&")


def is_same_function(own: str, theirs: str) -> bool:
    """Where there is no linkage name, other tools give a function without its scopes."""
    own, theirs = outline(own), outline(theirs)
    return own == theirs or own.endswith(f"::{theirs}")


def is_same_file(own: str, theirs: str) -> bool:
    """Tools differ in how much of a relative path they put together."""
    tails = [os.path.normpath(path).rpartition("../")[2].split("/")[::-1] for path in (own, theirs)]
    return all(a == b for a, b in zip(*tails, strict=False))


def line_in(function_file: str, file: str, line: int) -> int:
    """The line as the export has it."""
    return line if is_same_file(function_file, file) else 0


class Comparison:
    def __init__(self, built: builds.Built, addresses: list[int]) -> None:
        self.built = built
        self.stubs = [
            place for name, place in others.code_sections(built.binary).items() if "plt" in name
        ]
        symbols = others.Symbols(built.binary, built.reference)
        self.symbols = {address: symbols.around(address) for address in addresses}
        self.llvm = (
            others.llvm_frames(built.reference, addresses) if built.has_lines else defaultdict(list)
        )
        names = {name for covering, unsized in self.symbols.values() for name in covering + unsized}
        self.readable = others.demangled(
            names | {frame.name for frames in self.llvm.values() for frame in frames}
        )

    def judge_function(self, address: int, frames: list[Frame]) -> str:
        (covering, unsized), name = self.symbols[address], frames[0].name if frames else ""
        if any(address in stubs for stubs in self.stubs):
            return AGREES if name == "[plt]" else "a stub is not [plt]"
        if not name and self.built.has_only_go_names:
            is_go = any(it.file.endswith((".go", ".s")) for it in self.llvm[address])
            return "no name in Go's code" if covering and is_go else AGREES
        if not name:
            return "no name inside a symbol" if covering else AGREES
        if name.startswith(("_Z", "_R")) and self.readable.get(name, "") != name:
            return "a name stays mangled"
        described = [frame.name for frame in self.llvm[address][:1] if frame.declared]
        allowed = (self.readable[symbol] for symbol in covering + unsized + described)
        return (
            AGREES
            if any(is_same_function(name, it) for it in allowed)
            else "the name is of no symbol there"
        )

    def judge_inlining(self, address: int, frames: list[Frame]) -> str:
        theirs = self.llvm[address]
        if not frames or frames[0].name == "[plt]":
            return AGREES
        if len(frames) != max(1, len(theirs)):
            return "the number of inlined frames differs"
        pairs = list(zip(frames, theirs, strict=False))
        if not all(
            is_same_function(own.name, self.readable[other.name]) for own, other in pairs[1:]
        ):
            return "an inlined function's name differs"
        if any(
            other.declared and not is_same_file(own.file, other.declared[0]) for own, other in pairs
        ):
            return "a function's file differs"
        if any(own.line != line_in(own.file, other.file, other.line) for own, other in pairs):
            return "a line differs"
        return AGREES

    def merged_functions(self, found: dict[int, list[Frame]]) -> set[int]:
        """The addresses at which we give a function the name of one that is declared elsewhere in its file."""
        lines: dict[tuple[str, str], int] = {}
        merged = set()
        for address, frames in found.items():
            for own, other in list(zip(frames, self.llvm[address], strict=False))[1:]:
                if (
                    other.declared
                    and lines.setdefault((own.name, other.declared[0]), other.declared[1])
                    != other.declared[1]
                ):
                    merged.add(address)
        return merged


def compare(
    stackglass: Path, built: builds.Built, count: int, dice: random.Random, folder: Path
) -> Counter[str]:
    code = sorted(others.code_sections(built.binary).values(), key=lambda place: place.start)
    drawn = dice.sample(range(sum(map(len, code))), min(count, sum(map(len, code))))
    addresses = sorted(nth_address(code, index) for index in drawn)
    found = ours.frames(
        stackglass, built.binary, others.code_segments(built.binary), addresses, folder
    )
    comparison = Comparison(built, addresses)
    verdicts = {address: "missing from the export" for address in addresses}
    disputed = []
    for address, frames in found.items():
        verdicts[address] = comparison.judge_function(address, frames)
        if verdicts[address] == AGREES:
            verdicts[address] = comparison.judge_inlining(address, frames)
            disputed += [address] * (verdicts[address] != AGREES)
    for address in comparison.merged_functions(
        {at: found[at] for at in found if verdicts[at] == AGREES}
    ):
        verdicts[address] = "two functions have one name"
    of_gdb = others.gdb_frames(built.reference, disputed, folder) if disputed else {}
    table = others.table_lines(built.reference, sorted(disputed), code[0].start) if disputed else {}
    for address, names in of_gdb.items():
        own, (file, line) = found[address], table.get(address, ("", 0))
        same_names = all(
            is_same_function(a.name, b) for a, b in zip(own[1:], names[1:], strict=False)
        )
        same_line = own[-1].line == line_in(own[-1].file, file, line)
        if len(own) == max(1, len(names)) and same_names and same_line:
            verdicts[address] = GDB_AGREES
        elif own[0].file == "<autogenerated>" and (same_line or not line):
            verdicts[address] = GO_WRAPPER
    for verdict in set(verdicts.values()) - EXCUSED:
        address = next(address for address in addresses if verdicts[address] == verdict)
        print(f"  {verdict}, as at {address:#x}:\n    symbols {comparison.symbols[address]}")
        for tool, frames in [("ours", found.get(address, [])), ("llvm", comparison.llvm[address])]:
            print(
                f"    {tool}", [(frame.name, Path(frame.file).name, frame.line) for frame in frames]
            )
        print("    gdb", of_gdb.get(address), "readelf", table.get(address))
    return Counter(verdicts.values())


def nth_address(code: list[range], index: int) -> int:
    for place in code:
        if index < len(place):
            break
        index -= len(place)
    return place[index]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the stackglass binary")
    parser.add_argument("--all", action="store_true", help="every build, not only a slice")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the builds' names")
    parser.add_argument("--go", action="append", help="a Go compiler; may be repeated")
    parser.add_argument("binaries", nargs="*", help="other binaries, in place of the builds")
    parser.add_argument("--keep", action="store_true", help="keep the builds")
    options = parser.parse_args()
    os.environ.pop("DEBUGINFOD_URLS", None)
    chosen = [
        it
        for it in builds.all_builds(options.seed, options.go or ["go"])
        if re.search(options.only, str(it))
    ]
    if options.binaries:
        chosen = [builds.Installed(path) for path in options.binaries]
    elif not options.all and not options.only:
        kinds = {
            "c-": 8,
            "c\\+\\+-": 6,
            "rust-": 1,
            "go-.*go-table": 1,
            "system-(libc|python3)\\b": 2,
        }
        dice = random.Random(options.seed)
        matching = {kind: [it for it in chosen if re.match(kind, str(it))] for kind in kinds}
        chosen = [it for kind, count in kinds.items() for it in dice.sample(matching[kind], count)]
    totals: Counter[str] = Counter()
    for build in chosen:
        folder = Path(tempfile.mkdtemp(prefix="stackglass-names-"))
        print(build, folder if options.keep else "", flush=True)
        try:
            dice = random.Random(f"{options.seed} {build}")
            count = 3000 if options.all else 1000
            totals += compare(options.bin.resolve(), build.build(folder), count, dice, folder)
        except subprocess.CalledProcessError as error:
            print(f"  {error}\n{error.stderr[-600:]}")
            totals["builds that could not be compared"] += 1
        if not options.keep:
            shutil.rmtree(folder)
    print(f"{totals.total()} addresses in {len(chosen)} binaries")
    for verdict, count in totals.most_common():
        print(f"{count:>9} {verdict}")
    return int(not totals or bool(totals.keys() - EXCUSED))


if __name__ == "__main__":
    sys.exit(main())

"""What readelf, c++filt, llvm-symbolizer and gdb say of a binary."""

import bisect
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Frame:
    name: str
    file: str
    line: int
    # The file and line of the function's declaration, where they are known.
    declared: tuple[str, int] | None = None


@dataclass(frozen=True)
class Segment:
    offset: int
    address: int
    size: int


@dataclass(frozen=True, order=True)
class Symbol:
    start: int
    size: int
    name: str


def output(*command: str | Path, given: str = "") -> str:
    return subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace", check=True
    ).stdout


def code_segments(binary: Path) -> list[Segment]:
    rows = re.findall(
        r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ [R ][W ]E", output("readelf", "-lW", binary)
    )
    return [Segment(*(int(field, 16) for field in row)) for row in rows]


def code_sections(binary: Path) -> dict[str, range]:
    rows = re.findall(
        r"\] (\S+) +PROGBITS +(\w+) \w+ (\w+) \w+ +\w*X", output("readelf", "-SW", binary)
    )
    return {
        name: range(int(start, 16), int(start, 16) + int(size, 16)) for name, start, size in rows
    }


class Symbols:
    """The symbol tables' ranges."""

    def __init__(self, *files: Path) -> None:
        listing = "".join(output("llvm-readelf", "-sW", file) for file in files)
        rows = re.findall(
            r"\d+: (\w+) +(\w+) (?:FUNC|IFUNC|NOTYPE) +\w+ +\w+ +\d+ ([^@\n]+)", listing
        )
        self.all = sorted(
            {Symbol(int(start, 16), int(size, 0), name) for start, size, name in rows}
        )
        self.starts = [symbol.start for symbol in self.all]

    def around(self, address: int) -> tuple[list[str], list[str]]:
        """The symbols that cover the address, and those without a size that it follows directly."""
        after = bisect.bisect_right(self.starts, address)
        before = self.all[max(0, after - 64) : after]
        covering = {symbol.start for symbol in before if address < symbol.start + symbol.size}
        nearest = [symbol for symbol in before if symbol.start == before[-1].start]
        unsized = (
            [] if any(symbol.size for symbol in nearest) else [symbol.name for symbol in nearest]
        )
        return [symbol.name for symbol in before if symbol.start in covering], unsized


def demangled(names: set[str]) -> dict[str, str]:
    ordered = sorted(names)
    mangled = [name for name in ordered if name.startswith(("_Z", "_R"))]
    plain = [
        re.sub(r"\.(cold|part|isra|constprop|lto_priv|llvm|localalias)\b.*", "", name)
        for name in mangled
    ]
    # c++filt splits its input at bytes that are not ASCII, but not its arguments.
    readable = [
        line
        for start in range(0, len(plain), 200)
        for line in output(
            "c++filt", "--no-verbose", "--no-recurse-limit", *plain[start : start + 200]
        ).splitlines()
    ]
    return {name: name for name in ordered} | dict(zip(mangled, readable, strict=True))


def llvm_frames(binary: Path, addresses: list[int]) -> dict[int, list[Frame]]:
    """Outermost first, with mangled names."""
    listing = "".join(f"{address:#x}\n" for address in addresses)
    answers = output(
        "llvm-symbolizer", f"--obj={binary}", "--output-style=JSON", "--no-demangle", given=listing
    )
    found = {}
    for address, answer in zip(addresses, answers.splitlines(), strict=True):
        found[address] = [
            Frame(
                frame["FunctionName"],
                frame["FileName"],
                frame["Line"],
                (frame["StartFileName"], frame["StartLine"])
                if frame["StartFileName"] and frame["StartLine"]
                else None,
            )
            for frame in reversed(json.loads(answer).get("Symbol", []))
        ]
    return found


def table_lines(binary: Path, addresses: list[int], code_start: int) -> dict[int, tuple[str, int]]:
    """The file name and line of each address by readelf's list of rows, without the code that the linker dropped."""
    listing = output(
        "readelf", "-W", "--debug-dump=decodedline", "--debug-dump=no-follow-links", binary
    )
    found: dict[int, tuple[str, int]] = {}
    sequence: list[tuple[int, str, int]] = []
    for file, line, address in re.findall(r"^(\S+) +(\d+|-) +(0x\w+|0)\b", listing, re.MULTILINE):
        if line != "-":
            sequence.append((int(address, 16), file, int(line)))
            continue
        if sequence and sequence[0][0] >= code_start:
            starts = [row[0] for row in sequence]
            inside = addresses[
                bisect.bisect_left(addresses, starts[0]) : bisect.bisect_left(
                    addresses, int(address, 16)
                )
            ]
            found |= {at: sequence[bisect.bisect_right(starts, at) - 1][1:] for at in inside}
        sequence = []
    return found


GDB_SCRIPT = """
import json
for address in {addresses}:
    names, block = [], gdb.current_progspace().block_for_pc(address)
    while block:
        names += [block.function.name] if block.function else []
        block = block.superblock
    print("frames", json.dumps([address, names[::-1]]))
"""


def gdb_frames(binary: Path, addresses: list[int], folder: Path) -> dict[int, list[str]]:
    """The functions at each address, outermost first."""
    script = folder / "frames.py"
    script.write_text(GDB_SCRIPT.format(addresses=addresses))
    answers = output(
        "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-x", script, binary
    )
    rows = [
        json.loads(line.removeprefix("frames"))
        for line in answers.splitlines()
        if line.startswith("frames ")
    ]
    return dict(rows)

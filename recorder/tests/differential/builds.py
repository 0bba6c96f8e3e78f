"""The binaries whose names are compared: our programs, built in many ways, and the system's own."""

import itertools
import lzma
import os
import random
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "src"
LINKERS = ["bfd", "gold", "lld", "mold"]
DEBUG_FLAGS = {
    "dwarf5": "-g -gdwarf-5",
    "dwarf4": "-g -gdwarf-4",
    "split5": "-g -gdwarf-5 -gsplit-dwarf",
    "split4": "-g -gdwarf-4 -gsplit-dwarf",
    "dwp": "-g -gdwarf-4 -gsplit-dwarf",
    "compressed": "-g -gz",
    "lines": "-g1",
    "none": "",
}
# What is done to the binary after it is linked.
TREATMENTS = ["kept", "stripped", "debuglink", "kept", "dwz", "debugdata"]
SYSTEM_BINARIES = [
    "/usr/lib/x86_64-linux-gnu/libc.so.6",
    "/usr/bin/python3",
    "/usr/lib/x86_64-linux-gnu/libstdc++.so.6",
    "/usr/lib/x86_64-linux-gnu/libm.so.6",
    "/usr/lib64/ld-linux-x86-64.so.2",
    "/usr/lib/x86_64-linux-gnu/libcrypto.so.3",
    "/usr/lib/x86_64-linux-gnu/libsqlite3.so.0",
    "/usr/bin/bash",
    "/usr/bin/perl",
    "/usr/bin/git",
    "/usr/bin/node",
]


@dataclass(frozen=True)
class Built:
    """`binary` is what stackglass names. The other tools read `reference`, which has the same addresses."""

    binary: Path
    reference: Path
    has_lines: bool = True
    # Go's table leaves out the C code that is linked in.
    has_only_go_names: bool = False


def shell(script: str, folder: Path) -> None:
    environment = {**os.environ, "SRC": str(SOURCES)}
    subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=environment,
        check=True,
        capture_output=True,
        text=True,
    )


@dataclass(frozen=True)
class Compiled:
    language: str
    compiler: str
    debug: str
    lto: bool
    linker: str
    pie: bool
    treatment: str

    def __str__(self) -> str:
        words = [
            self.language,
            self.compiler,
            self.debug,
            "lto" * self.lto,
            self.linker,
            "pie" * self.pie,
        ]
        return "-".join(word for word in [*words, self.treatment] if word)

    def build(self, folder: Path) -> Built:
        shell(self.command(), folder)
        if self.debug == "dwp":
            shell("llvm-dwp -e app -o app.dwp; rm *.dwo", folder)
        return treat(self.treatment, folder)

    def command(self) -> str:
        if self.language == "go":
            mode = "pie" if self.pie else "exe"
            linking = "-linkmode=internal"
            if self.linker != "go":
                linking = f"-linkmode=external -extldflags=-fuse-ld={self.linker}"
            cgo = int(self.linker != "go")
            return f"CC=gcc CGO_ENABLED={cgo} {self.compiler} build -buildmode={mode} -ldflags='{linking}' -o app $SRC/main.go"
        if self.language == "rust":
            flags = {
                "full": "-g",
                "lines": "-C debuginfo=line-tables-only",
                "v0": "-g -C symbol-mangling-version=v0",
            }
            flags |= {
                "split": "-g -C split-debuginfo=unpacked",
                "packed": "-g -C split-debuginfo=packed",
            }
            model = "pie" if self.pie else "static"
            options = f"{flags[self.debug]} {'-C lto' * self.lto} -C relocation-model={model}"
            return f"rustc --edition 2021 -O {options} -C link-arg=-fuse-ld={self.linker} $SRC/main.rs -o app"
        compiler, sources = self.compiler, "$SRC/main.c $SRC/other.c"
        if self.language == "c++":
            compiler, sources = {"gcc": "g++", "clang": "clang++"}[compiler], "$SRC/main.cpp"
        flags_of_both = f"-O2 -ffunction-sections {DEBUG_FLAGS[self.debug]} {'-flto' * self.lto}"
        code, link = ("-fPIE", "-pie") if self.pie else ("-fno-pie", "-no-pie")
        # A stripped program keeps the symbols that it exports, which are the ones to be mistaken for.
        exported = "-rdynamic" if self.treatment == "stripped" else ""
        return (
            f"{compiler} {flags_of_both} {code} -c {sources}\n"
            f"{compiler} {flags_of_both} {link} {exported} -fuse-ld={self.linker} -Wl,--gc-sections *.o -o app"
        )


def treat(treatment: str, folder: Path) -> Built:
    app, whole = folder / "app", folder / "whole"
    if treatment == "kept":
        return Built(app, app)
    shutil.copy(app, whole)
    if treatment == "stripped":
        shell("strip app", folder)
        return Built(app, app, has_lines=False)
    if treatment == "go-table":
        shell("strip app", folder)
        return Built(app, whole, has_only_go_names=True)
    if treatment == "debugdata":
        shell(
            "objcopy --only-keep-debug app symbols; strip --strip-debug --keep-file-symbols symbols",
            folder,
        )
        (folder / "symbols.xz").write_bytes(lzma.compress((folder / "symbols").read_bytes()))
        shell("strip app; objcopy --add-section .gnu_debugdata=symbols.xz app", folder)
        return Built(app, whole, has_lines=False)
    shell("objcopy --only-keep-debug app app.debug", folder)
    if treatment == "dwz":
        shell("cp app.debug twin.debug; dwz -m common.debug app.debug twin.debug", folder)
    shell("strip app; objcopy --add-gnu-debuglink=app.debug app", folder)
    return Built(app, whole)


@dataclass(frozen=True)
class Installed:
    path: str

    def __str__(self) -> str:
        return f"system-{Path(self.path).name}"

    def build(self, _: Path) -> Built:
        binary = Path(self.path).resolve()
        notes = subprocess.run(
            ["readelf", "-n", binary], capture_output=True, text=True, check=True
        ).stdout
        build_id = notes.partition("Build ID: ")[2].partition("\n")[0]
        debug_file = Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
        return Built(binary, debug_file if debug_file.is_file() else binary)


def c_and_cpp(dice: random.Random) -> Iterator[Compiled]:
    """Every language, compiler, form of debug information and LTO, each with two of the linkers."""
    treatments = itertools.cycle(TREATMENTS)
    for language, compiler, debug, lto in itertools.product(
        ["c", "c++"], ["gcc", "clang"], DEBUG_FLAGS, [False, True]
    ):
        is_split = "split" in DEBUG_FLAGS[debug]
        if lto and is_split:
            continue
        # lld cannot read GCC's intermediate code. The others need a plugin for clang's.
        linkers = (
            LINKERS if not lto else ["lld"] * 2 if compiler == "clang" else ["bfd", "gold", "mold"]
        )
        for linker, pie in zip(dice.sample(linkers, 2), [True, False], strict=True):
            treatment = next(treatments)
            # dwz reads only plain DWARF, and not clang's forms of version 5.
            suits_dwz = debug == "dwarf4" or (debug, compiler) == ("dwarf5", "gcc")
            if suits_dwz and treatment == "kept" and pie:
                treatment = "dwz"
            if (
                (treatment == "dwz" and not suits_dwz)
                or is_split
                or (debug, treatment) == ("none", "debuglink")
            ):
                treatment = "kept"
            yield Compiled(language, compiler, debug, lto, linker, pie, treatment)


def all_builds(seed: int, go_compilers: list[str]) -> list[Compiled | Installed]:
    dice = random.Random(seed)
    builds: list[Compiled | Installed] = list(c_and_cpp(dice))
    for debug, lto, treatment in [
        ("full", False, "kept"),
        ("full", True, "debuglink"),
        ("full", False, "stripped"),
        ("v0", False, "kept"),
        ("lines", False, "kept"),
        ("split", False, "kept"),
        ("packed", False, "kept"),
    ]:
        builds.append(
            Compiled(
                "rust", "rustc", debug, lto, dice.choice(LINKERS), dice.random() < 0.5, treatment
            )
        )
    for go in go_compilers:
        for linker, pie, treatment in [
            ("go", False, "kept"),
            ("go", False, "go-table"),
            ("go", True, "go-table"),
            ("bfd", False, "go-table"),
            ("lld", True, "go-table"),
        ]:
            builds.append(Compiled("go", go, "dwarf", False, linker, pie, treatment))
    return builds + [Installed(path) for path in SYSTEM_BINARIES if Path(path).exists()]

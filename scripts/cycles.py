#!/usr/bin/env python3
"""Fails if the top-level modules in a crate's source folder import each other in a circle."""

import graphlib
import re
import sys
from pathlib import Path


def imports(source: Path) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {path.stem: set() for path in source.iterdir()}
    del found["lib"]
    for file in source.rglob("*.rs"):
        module = Path(file.relative_to(source).parts[0]).stem
        code = re.sub(r"//.*", "", file.read_text())
        names = set(re.findall(r"crate::(\w+)", code))
        for group in re.findall(r"crate::\{([^;]*)", code):
            names.update(re.findall(r"\w+", group))
        if module in found:
            found[module] |= names & found.keys() - {module}
    return found


if __name__ == "__main__":
    try:
        graphlib.TopologicalSorter(imports(Path(sys.argv[1]))).prepare()
    except graphlib.CycleError as error:
        sys.exit(f"{sys.argv[1]} has an import cycle: {' -> '.join(reversed(error.args[1]))}")

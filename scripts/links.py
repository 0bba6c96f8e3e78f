#!/usr/bin/env python3
"""Fails when a link in a Markdown page, or a page of the manual that code names, leads nowhere."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LINK = re.compile(r"\]\(([^)\s:]+)\)")
NAMED_PAGE = re.compile(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?")
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def tracked(*patterns: str) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [path for path in map(Path, names.splitlines()) if path.is_file()]


def prose(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings}


def leads_somewhere(link: str, folder: Path, page: Path) -> bool:
    name, _, anchor = link.partition("#")
    target = folder / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken() -> Iterator[str]:
    for page in tracked("*.md"):
        links = LINK.findall(prose(page))
        yield from (f"{page}: {to}" for to in links if not leads_somewhere(to, page.parent, page))
    for code in tracked("*.rs", "*.py", "*.rb", "*.js", "*.h", "*.html", "*.toml", "scripts"):
        links = NAMED_PAGE.findall(code.read_text())
        yield from (f"{code}: {to}" for to in links if not leads_somewhere(to, Path(), code))


if __name__ == "__main__":
    sys.exit("\n".join(broken()) or None)

"""Describes the machine and the peers' versions, without which figures cannot be compared."""

import os
import platform
import re
import subprocess
from pathlib import Path

from rows import ROOT

VERSIONS = {
    "perf": ["perf", "--version"],
    # The library cannot be asked, and its pprof script has a version of its own.
    "gperftools": ["dpkg-query", "-W", "-f", "${Version}", "libgoogle-perftools4*"],
    "strace": ["strace", "--version"],
    "Ruby": ["ruby", "--version"],
    "Stackprof": ["ruby", "-rstackprof", "-e", "puts StackProf::VERSION"],
    "Puma": ["puma", "--version"],
    "callgrind_annotate": ["callgrind_annotate", "--version"],
    "pprof of Go": ["go", "version"],
    "Java": ["java", "--version"],
    "Node.js": ["node", "--version"],
    "Chromium": [os.environ.get("CHROMIUM", "chromium"), "--version"],
    "speedscope": ["node", "-p", "require('./e2e/node_modules/speedscope/package.json').version"],
    "Graphviz": ["dot", "-V"],
    "nginx": ["nginx", "-v"],
}


def describe(binary: str) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    found = {name: version(command) for name, command in VERSIONS.items()}
    return (
        f"stackglass {version([binary, '--version'])} on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()} with {memory:.0f} GiB, {system}, "
        f"Linux {platform.release()}, as {'an ordinary user' if os.geteuid() else 'root'}. "
        f"Beside {', '.join(f'{name} {own}' for name, own in found.items() if own)}."
    )


def version(command: list[str]) -> str | None:
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    except OSError:
        return None
    # The status says nothing: callgrind_annotate gives its version and fails.
    found = re.search(r"\d+(\.\d+)+", done.stdout or done.stderr.partition("\n")[0])
    return found[0] if found and "Error" not in done.stderr else None

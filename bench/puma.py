#!/usr/bin/env python3
"""What recording costs a saturated Puma with PostgreSQL, beside Stackprof. All on loopback.

A machine's speed can drift by far more than the target within seconds. So the servers run side by
side, and take short bursts of load in turn. A second unprofiled server shows what noise is left.
"""

import http.client
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path

from rows import ROOT, Options, Row, in_turn, need, over, progress, run, skip, works

SHOP = ROOT / "examples" / "shop"
CLIENTS = 8
BURST = 24
WARM_UP = 40
# A process keeps the luck of its memory layout for life, so the servers are replaced.
ROUNDS_A_SERVER = 10
PG_SLEEP = 0.05
BARE, CONTROL = "unprofiled", "unprofiled again"

STACKPROF_APP = f"""
require 'stackprof'
require '{SHOP}/shop'
use StackProf::Middleware, enabled: true, mode: :cpu, raw: true
run Shop::App.new
"""


def throughput(options: Options) -> None:
    need("puma", "psql")
    with postgres():
        compare(options)


@contextmanager
def postgres() -> Iterator[None]:
    """The wrapper keeps its server for as long as its command runs: here, until stdin closes."""
    command = [str(SHOP / "with-postgres.sh"), "sh", "-c", "env | grep ^PG; echo; cat"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as wrapper:
        assert wrapper.stdout
        settings = [line.strip().split("=", 1) for line in takewhile(str.strip, wrapper.stdout)]
        assert settings, "PostgreSQL did not start"
        os.environ.update({name: value for name, value in settings})
        yield


def compare(options: Options) -> None:
    puma = ["puma", "-e", "production", "-t", f"{CLIENTS}:{CLIENTS}", "-b", "tcp://127.0.0.1:0"]
    shop = [*puma, str(SHOP / "config.ru")]
    commands = {BARE: shop, CONTROL: shop}
    for mode in ("cpu", "wall"):
        record = [options.binary, "record", "--no-open", "--requests", "--mode", mode]
        commands[mode] = [*record, "-o", f"{mode}.glass", "--", *shop]
    if not works("ruby", "-rstackprof", "-e", ""):
        skip("Puma under Stackprof", "Stackprof is not installed")
    else:
        Path("stackprof.ru").write_text(STACKPROF_APP)
        commands["Stackprof"] = [*puma, "stackprof.ru"]

    rates: dict[str, list[float]] = {name: [] for name in commands}
    rounds = options.rounds(30)
    for first in range(0, rounds, ROUNDS_A_SERVER):
        with ExitStack() as servers:
            ports = {name: servers.enter_context(server(own)) for name, own in commands.items()}
            for port in ports.values():
                burst(port, WARM_UP)
            for turn in range(first, min(first + ROUNDS_A_SERVER, rounds)):
                for name in in_turn(list(ports), turn):
                    rates[name].append(burst(ports[name], BURST))
                latest = ", ".join(f"{name} {own[-1]:.1f}" for name, own in rates.items())
                progress(f"requests a second, round {turn + 1} of {rounds}: {latest}")

    Row("Throughput of a saturated Puma, unprofiled", "a second", rates[BARE]).emit()
    kept = {name: [100 * ratio for ratio in over(own, rates[BARE])] for name, own in rates.items()}
    peers = {name: kept[name] for name in ("Stackprof", CONTROL) if name in kept}
    for mode, beside in (("cpu", peers), ("wall", {})):
        what = f"Throughput that a saturated Puma keeps, {mode} mode"
        Row(what, "%", kept[mode], beside, target="≥ 97").emit()


@contextmanager
def server(command: list[str]) -> Iterator[int]:
    """Yields the port. Puma itself is stopped, so that a recorder around it ends as usual."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert process.stdout
        said = ""
        while not (port := re.search(r"http://127.0.0.1:(\d+)", said)):
            line = process.stdout.readline()
            assert line, f"Puma did not start: {said}"
            said += line
        pid = re.search(r"PID: (\d+)", said)
        try:
            yield int(port[1])
        finally:
            os.kill(int(pid[1]) if pid else process.pid, signal.SIGTERM)
            process.stdout.read()
    # Puma ends by the signal that stopped it.
    assert process.returncode in (0, -signal.SIGTERM, 128 + signal.SIGTERM), process.returncode


def burst(port: int, requests: int) -> float:
    """Requests a second."""
    with ThreadPoolExecutor(CLIENTS) as clients:
        start = time.monotonic()
        list(clients.map(checkout, [port] * requests))
        # Nothing overlaps the last request's sleep. Counting it would dilute a profiler's cost.
        return requests / (time.monotonic() - start - PG_SLEEP)


def checkout(port: int) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/checkout")
    reply = connection.getresponse()
    assert reply.status == 200 and b"coupons" in reply.read(), f"a request got {reply.status}"
    connection.close()


if __name__ == "__main__":
    run(__doc__, throughput)

"""Compares web servers by the CPU time that a request costs them. All on loopback.

A saturated server answers as many requests as its CPU time allows. A machine's speed drifts by far
more than one percent within a second, so all servers are under load at once on one core, where the
scheduler alternates them. The load, the database and the recorders have the other cores.
"""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import takewhile
from pathlib import Path

from rows import ROOT, Missing, Options, in_turn, progress

SHOP = ROOT / "examples" / "shop"
*OTHER_CORES, SERVERS_CORE = sorted(os.sched_getaffinity(0))


@dataclass
class Contender:
    """Its command prints its process id and its address as Puma does."""

    command: Sequence[str]
    # Those of `stackglass record`, if it is recorded.
    flags: Sequence[str] | None = None
    # The first round's profile is saved as `NAME.glass`. That takes longer than a round.
    saves: bool = False


@dataclass
class Cost:
    """Nanoseconds of CPU time for a request, in each round."""

    server: list[float]
    with_recorder: list[float]


@dataclass
class Server:
    connections: list[HTTPConnection]
    pid: int
    recorder_pid: int | None

    def cpu_times(self) -> tuple[int, int]:
        """The recorder's other threads read symbols once, whatever the load, and are left out."""
        own = sum(map(cpu_time, Path(f"/proc/{self.pid}/task").iterdir()))
        return own, own + (cpu_time(Path(f"/proc/{self.recorder_pid}")) if self.recorder_pid else 0)

    def ask(self, path: str) -> None:
        for connection in self.connections:
            connection.request("GET", path)

    def await_replies(self) -> None:
        for connection in self.connections:
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200, f"a request got {reply.status}"


@dataclass
class Load:
    path: str
    clients: int
    # How many requests each client sends before and while the time is taken.
    warm_up: int
    measured: int
    rounds: int

    def send(self, requests: int, servers: Sequence[Server]) -> None:
        for server in servers:
            server.ask(self.path)
        for left in reversed(range(requests)):
            for server in servers:
                server.await_replies()
                if left:
                    server.ask(self.path)


def puma(rackup: str | Path, threads: int) -> list[str]:
    address = "tcp://127.0.0.1:0"
    return ["puma", "-e", "production", "-t", f"{threads}:{threads}", "-b", address, str(rackup)]


def measure(options: Options, contenders: Mapping[str, Contender], load: Load) -> dict[str, Cost]:
    """A process keeps the luck of its memory layout for life, so each round has new servers."""
    if not OTHER_CORES:
        raise Missing("it takes two cores")
    os.sched_setaffinity(0, OTHER_CORES)
    costs = {name: Cost([], []) for name in contenders}
    requests = load.clients * load.measured
    with postgres():
        for turn in range(options.rounds(load.rounds)):
            with ExitStack() as running:
                servers = {
                    name: running.enter_context(start(options, name, contenders[name], load, turn))
                    for name in in_turn(list(contenders), turn)
                }
                load.send(load.warm_up, list(servers.values()))
                before = {name: it.cpu_times() for name, it in servers.items()}
                load.send(load.measured, list(servers.values()))
                for name, server in servers.items():
                    own, both = server.cpu_times()
                    own_before, both_before = before[name]
                    costs[name].server.append((own - own_before) / requests)
                    costs[name].with_recorder.append((both - both_before) / requests)
            latest = (f"{name} {cost.server[-1] / 1000:,.1f}" for name, cost in costs.items())
            progress(f"µs a request, round {turn + 1}: {', '.join(latest)}")
    return costs


def cpu_time(thread: Path) -> int:
    return int((thread / "schedstat").read_text().split()[0])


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


@contextmanager
def start(
    options: Options, name: str, contender: Contender, load: Load, turn: int
) -> Iterator[Server]:
    command = ["taskset", "--cpu-list", str(SERVERS_CORE), *contender.command]
    if contender.flags is not None:
        record = [options.binary, "record", "--no-open", "-o", f"{name}.glass"]
        command = [*record, *contender.flags, "--", *command]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert process.stdout
        said = ""
        while not (found := re.search(r"PID: (\d+).*http://127.0.0.1:(\d+)", said, re.DOTALL)):
            line = process.stdout.readline()
            assert line, f"the server did not start: {said}"
            said += line
        pid, port = map(int, found.groups())
        connections = [HTTPConnection("127.0.0.1", port) for _ in range(load.clients)]
        try:
            yield Server(connections, pid, None if contender.flags is None else process.pid)
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            if turn > 0 or not contender.saves:
                process.kill()

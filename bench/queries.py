#!/usr/bin/env python3
"""What reading queries costs a saturated server, beside `--requests --no-queries`.

Puma and Express each send five lookups by key to PostgreSQL for a request, on loopback. The cost is
the CPU time of the server and the recorder for a request, which limits a saturated server and is
steadier than its throughput. The servers run side by side, and take short bursts of load in turn.
"""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from puma import postgres
from rows import ROOT, Missing, Options, Row, in_turn, need, over, progress, run

PACKAGES = ROOT / "recorder/tests/services/programs/node_modules"
CLIENTS = 4
# Requests of each client in a row, and how often each server gets those in a round.
BURST, BURSTS = 3, 200
# Bursts that pass the stacks that a process takes for its first queries.
WARM_UP = 60
PLAIN, WITHOUT, CONTROL, WITH = "plain", "without", "without again", "with"
FLAGS = {
    WITHOUT: ["--requests", "--no-queries"],
    CONTROL: ["--requests", "--no-queries"],
    WITH: ["--requests"],
}

RACK_APP = """
require 'json'
require 'pg'
require 'puma'
require 'puma/server'
app = lambda do |_|
  database = Thread.current[:database] ||= PG.connect
  rows = (1..5).map { |id| database.exec_params('select name, cents from products where id = $1', [id]).first }
  [200, { 'content-type' => 'application/json' }, [JSON.generate(rows)]]
end
server = Puma::Server.new(app)
server.min_threads = server.max_threads = 4
$stdout.sync = true
puts "#{Process.pid} #{server.add_tcp_listener('127.0.0.1', 0).addr[1]}"
server.run.join
"""

EXPRESS_APP = """
const pool = new (require("pg").Pool)();
const app = require("express")().get("/", async (request, response) => {
  const rows = [];
  for (let id = 1; id <= 5; id++) rows.push((await pool.query("select name, cents from products where id = $1", [id])).rows[0]);
  response.json(rows);
});
const server = app.listen(0, "127.0.0.1", () => console.log(`${process.pid} ${server.address().port}`));
"""


def rack(options: Options) -> None:
    need("puma", "psql")
    Path("app.rb").write_text(RACK_APP)
    compare(options, "Puma", ["ruby", "app.rb"], FLAGS)


def express(options: Options) -> None:
    need("node", "psql")
    if not PACKAGES.exists():
        raise Missing("Express is not installed")
    os.environ["NODE_PATH"] = str(PACKAGES)
    Path("app.js").write_text(EXPRESS_APP)
    costs = compare(options, "Express", ["node", "app.js"], {**FLAGS, PLAIN: []})
    what = "CPU time that `--requests --no-queries` adds to a recorded Express"
    Row(what, "%", added(costs[WITHOUT], costs[PLAIN])).emit()


def compare(
    options: Options, name: str, command: list[str], flags: dict[str, list[str]]
) -> dict[str, list[float]]:
    costs: dict[str, list[float]] = {contender: [] for contender in flags}
    alone: dict[str, list[float]] = {contender: [] for contender in flags}
    with postgres():
        # A process keeps the luck of its memory layout for life, so each round has new servers.
        for turn in range(options.rounds(9)):
            with ExitStack() as running:
                servers = {}
                for number, contender in enumerate(in_turn(list(flags), turn)):
                    record = [options.binary, "record", "--no-open", "-o", f"{number}.glass"]
                    recorded = [*record, *flags[contender], "--", *command]
                    servers[contender] = running.enter_context(start(recorded))
                load(list(servers.values()), WARM_UP)
                before = {contender: it.cpu_times() for contender, it in servers.items()}
                load(list(servers.values()), BURSTS)
                for contender, server in servers.items():
                    pairs = zip(server.cpu_times(), before[contender], strict=True)
                    used = [(now - then) / (BURSTS * BURST * CLIENTS) for now, then in pairs]
                    costs[contender].append(sum(used))
                    alone[contender].append(used[0])
            progress(", ".join(f"{it} {own[-1] / 1000:.0f} µs" for it, own in costs.items()))
    for whose, used_by in ((name, alone), (f"{name} and its recorder", costs)):
        what = f"CPU time that reading queries adds to a saturated {whose}"
        beside = {"`--no-queries` again": added(used_by[CONTROL], used_by[WITHOUT])}
        Row(what, "%", added(used_by[WITH], used_by[WITHOUT]), beside, target="≤ 1").emit()
    return costs


def added(costs: list[float], baseline: list[float]) -> list[float]:
    return [100 * (ratio - 1) for ratio in over(costs, baseline)]


@dataclass
class Server:
    connections: list[HTTPConnection]
    # Its own, and its recorder's.
    pids: list[int]

    def cpu_times(self) -> list[int]:
        files = (Path(f"/proc/{pid}/task").glob("*/schedstat") for pid in self.pids)
        return [sum(int(file.read_text().split()[0]) for file in own) for own in files]

    def burst(self) -> None:
        for _ in range(BURST):
            for connection in self.connections:
                connection.request("GET", "/")
            for connection in self.connections:
                reply = connection.getresponse()
                assert b"cents" in reply.read(), f"a request got {reply.status}"


@contextmanager
def start(command: list[str]) -> Iterator[Server]:
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as recorder:
        assert recorder.stdout
        pid, port = map(int, recorder.stdout.readline().split())
        try:
            connections = [HTTPConnection("127.0.0.1", port) for _ in range(CLIENTS)]
            yield Server(connections, [pid, recorder.pid])
        finally:
            os.kill(pid, signal.SIGTERM)


def load(servers: list[Server], bursts: int) -> None:
    for turn in range(bursts):
        for server in in_turn(servers, turn):
            server.burst()


if __name__ == "__main__":
    run(__doc__, rack, express)

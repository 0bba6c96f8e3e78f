#!/usr/bin/env python3
"""What reading queries costs a saturated server, beside `--requests --no-queries`.

Puma and Express each send five lookups by key to PostgreSQL for a request, and do little else. A
second server without queries shows what noise is left.
"""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

from rows import ROOT, Missing, Options, Row, need, over, run
from servers import Contender, Cost, Load, measure, puma

PACKAGES = ROOT / "recorder/tests/services/programs/node_modules"
# The warm-up uses up the stacks that a process takes for its first queries.
LOAD = Load("/", clients=4, warm_up=110, measured=200, rounds=24)
LOOKUP = "select name, cents from products where id ="
PLAIN, WITHOUT, CONTROL, WITH = "plain", "without", "without again", "with"
FLAGS = {
    WITHOUT: ["--requests", "--no-queries"],
    CONTROL: ["--requests", "--no-queries"],
    WITH: ["--requests"],
}

RACK_APP = """
require 'json'
require 'pg'
run(lambda do |_|
  database = Thread.current[:database] ||= PG.connect
  rows = (1..5).map { |id| database.LOOKUP.first }
  [200, { 'content-type' => 'application/json' }, [JSON.generate(rows)]]
end)
"""

EXPRESS_APP = """
const pool = new (require("pg").Pool)();
const app = require("express")().get("/", async (request, response) => {
  const rows = [];
  for (let id = 1; id <= 5; id++) rows.push((await pool.query("select name, cents from products where id = $1", [id])).rows[0]);
  response.json(rows);
});
const server = app.listen(0, "127.0.0.1", () => console.log(`PID: ${process.pid} http://127.0.0.1:${server.address().port}`));
"""


def rack(options: Options) -> None:
    need("puma", "psql")
    lookup = f"exec_params('{LOOKUP} $1', [id])"
    Path("app.ru").write_text(RACK_APP.replace("LOOKUP", lookup))
    compare(options, "Puma", puma("app.ru", LOAD.clients), FLAGS, LOAD)


def literals(options: Options) -> None:
    """Every statement is new, so each has to be read."""
    need("puma", "psql")
    lookup = f'exec("{LOOKUP} #{{id}} and cents > -#{{rand(1_000_000)}}")'
    Path("app.ru").write_text(RACK_APP.replace("LOOKUP", lookup))
    load = replace(LOAD, rounds=12)
    compare(options, "Puma with literals in its SQL", puma("app.ru", load.clients), FLAGS, load)


def express(options: Options) -> None:
    need("node", "psql")
    if not PACKAGES.exists():
        raise Missing("Express is not installed")
    os.environ["NODE_PATH"] = str(PACKAGES)
    Path("app.js").write_text(EXPRESS_APP)
    # V8 takes longer to compile the code.
    load = replace(LOAD, warm_up=300, rounds=8)
    costs = compare(options, "Express", ["node", "app.js"], {**FLAGS, PLAIN: []}, load)
    what = "CPU time that `--requests --no-queries` adds to a recorded Express"
    Row(what, "%", added(costs[WITHOUT].server, costs[PLAIN].server)).emit()


def compare(
    options: Options, name: str, command: list[str], flags: dict[str, list[str]], load: Load
) -> dict[str, Cost]:
    contenders = {it: Contender(command, own, saves=it == WITH) for it, own in flags.items()}
    costs = measure(options, contenders, load)
    report = [options.binary, "report", f"{WITH}.glass", "--by", "query", "--json"]
    assert json.loads(subprocess.check_output(report))["queries"], "no query was read"
    for whose, used_by in (
        (name, {it: cost.server for it, cost in costs.items()}),
        (f"{name}, and its recorder", {it: cost.with_recorder for it, cost in costs.items()}),
    ):
        what = f"CPU time that reading queries adds to a saturated {whose}"
        beside = {"`--no-queries` again": added(used_by[CONTROL], used_by[WITHOUT])}
        Row(what, "%", added(used_by[WITH], used_by[WITHOUT]), beside, target="≤ 1").emit()
    return costs


def added(costs: list[float], baseline: list[float]) -> list[float]:
    return [100 * (ratio - 1) for ratio in over(costs, baseline)]


if __name__ == "__main__":
    run(__doc__, rack, literals, express)

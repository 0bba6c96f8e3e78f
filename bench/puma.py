#!/usr/bin/env python3
"""What recording costs a saturated Puma with PostgreSQL, beside perf and Stackprof.

Ruby runs one thread at a time, so a saturated Puma's throughput is the requests that it answers in
a second of its CPU time. A second unprofiled server shows what noise is left.
"""

from pathlib import Path

from rows import Options, Row, need, over, run, skip, works
from servers import SHOP, Contender, Load, measure, puma

# This page is nearly all Ruby. The cost of /checkout, with its large heap, differs by a tenth from
# one process to the next. A new process also has costs that it pays once, which outweigh those of
# sampling for its first tenths of a second, so each server works for seconds.
LOAD = Load("/search?q=tea", clients=4, warm_up=10, measured=50, rounds=10)
BARE, CONTROL = "unprofiled", "unprofiled again"
PERF, SLOWER = "perf without stacks", "`-F 100`"

STACKPROF_APP = f"""
require 'stackprof'
require '{SHOP}/shop'
use StackProf::Middleware, enabled: true, mode: :cpu, raw: true
run Shop::App.new
"""


def throughput(options: Options) -> None:
    need("puma", "psql")
    shop = puma(SHOP / "config.ru", LOAD.clients)
    contenders = {BARE: Contender(shop), CONTROL: Contender(shop)}
    for mode in ("cpu", "wall"):
        contenders[mode] = Contender(shop, ["--requests", "--mode", mode])
    contenders[SLOWER] = Contender(shop, ["--requests", "-F", "100"])
    # The kernel's interrupts alone, with no signal and no stack.
    perf = ["perf", "record", "--quiet", "-e", "cpu-clock:u", "-F", "1000", "-o", "perf.data", "--"]
    if works(*perf, "true"):
        contenders[PERF] = Contender([*perf, *shop])
    if works("ruby", "-rstackprof", "-e", ""):
        Path("stackprof.ru").write_text(STACKPROF_APP)
        contenders["Stackprof"] = Contender(puma("stackprof.ru", LOAD.clients))
    else:
        skip("Puma under Stackprof", "Stackprof is not installed")

    costs = measure(options, contenders, LOAD)

    bare = costs[BARE].server
    Row("Throughput of a saturated Puma, unprofiled", "a second", [1e9 / it for it in bare]).emit()
    kept = {name: [100 * it for it in over(bare, cost.server)] for name, cost in costs.items()}
    peers = {name: kept[name] for name in (SLOWER, PERF, "Stackprof", CONTROL) if name in kept}
    for mode, beside in (("cpu", peers), ("wall", {})):
        what = f"Throughput that a saturated Puma keeps, {mode} mode"
        Row(what, "%", kept[mode], beside, target="≥ 97").emit()


if __name__ == "__main__":
    run(__doc__, throughput)

#!/usr/bin/env python3
"""Ruby beside Stackprof: how far their shares differ, and what each costs a saturated Puma.

Needs ruby with stackprof, puma and pg, and PostgreSQL. Everything runs on loopback.
"""

import argparse
import http.client
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SHOP = Path(__file__).resolve().parent.parent / "examples" / "shop"
CLIENTS = 8
REQUESTS_EACH = 12
ROUNDS = 3

WORKLOAD = """
require 'erb'; require 'set'
class Work
  PAGE = ERB.new('<% rows.each do |row| %><td><%= ERB::Util.h(row) %></td><% end %>')
  def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)
  def recursion = fib(23)
  def blocks = 40_000.times { |n| n * n % 7 }
  def strings = 600.times { |n| "item #{n} of many".gsub(/[aeiou]/, '*').upcase }
  def sets = (1..6_000).to_set.count(&:even?)
  def template = PAGE.result_with_hash(rows: Array.new(800) { |n| "<#{n}>" })
  def run = 800.times { recursion; blocks; strings; sets; template }
end
"""
UNDER_STACKPROF = (
    "require 'stackprof'; StackProf.run(mode: :cpu, raw: true, out: 'theirs.dump') { Work.new.run }"
)
STACKPROF_APP = f"""
require 'stackprof'
require '{SHOP}/shop'
use StackProf::Middleware, enabled: true, mode: :cpu, raw: true
run Shop::App.new
"""


def shares(binary: str, *arguments: str) -> dict[str, dict[str, float]]:
    """Each method's self and total, in percent of Work#run outside garbage collection."""
    command = [binary, "report", "--json", "--focus", "Work#run", *arguments]
    report = json.loads(subprocess.check_output(command))
    return {
        row["name"]: {key: 100 * row[key] / report["total"] for key in ("self", "total")}
        for row in report["functions"]
    }


def compare_shares(binary: str) -> None:
    Path("work.rb").write_text(WORKLOAD)
    # Both watch one run, so that only their sampling differs.
    record = [binary, "record", "--no-open", "-o", "ours.glass", "--"]
    ruby = ["ruby", "-r./work", "-e", UNDER_STACKPROF]
    subprocess.run([*record, *ruby], check=True, stderr=subprocess.DEVNULL)
    # Stackprof gives a collection no caller, and knows no kernel time.
    ours = shares(binary, "ours.glass", "--exclude", "[garbage collection]", "--hide", "[kernel]")
    theirs = shares(binary, "theirs.dump")
    none = {"self": 0.0, "total": 0.0}
    for key in ("self", "total"):
        gap, name = max(
            (abs(ours.get(name, none)[key] - theirs.get(name, none)[key]), name)
            for name in ours.keys() | theirs.keys()
        )
        print(f"largest difference in {key} share: {gap:.1f} points ({name})")


def client(port: int, requests: int) -> None:
    for _ in range(requests):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/checkout")
        reply = connection.getresponse()
        if reply.status != 200 or b"coupons" not in reply.read():
            sys.exit(f"a request failed with {reply.status}")
        connection.close()


def throughput(recorder: list[str], app: Path) -> float:
    """Requests a second."""
    command = [*recorder, "puma", "-e", "production", "-t", f"{CLIENTS}:{CLIENTS}"]
    command += ["-b", "tcp://127.0.0.1:0", "--pidfile", "puma.pid", str(app)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        assert server.stdout
        found = (re.search(r"http://127.0.0.1:(\d+)", line) for line in server.stdout)
        port = int(next(match for match in found if match)[1])
        try:
            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(client, [port] * CLIENTS, [1] * CLIENTS))
                start = time.monotonic()
                list(pool.map(client, [port] * CLIENTS, [REQUESTS_EACH] * CLIENTS))
                return CLIENTS * REQUESTS_EACH / (time.monotonic() - start)
        finally:
            os.kill(int(Path("puma.pid").read_text()), signal.SIGTERM)
            server.stdout.read()


def compare_throughput(binary: str) -> None:
    Path("stackprof.ru").write_text(STACKPROF_APP)
    record = [binary, "record", "--no-open", "--requests", "-o", "shop.glass", "--mode"]
    shop = SHOP / "config.ru"
    setups: dict[str, tuple[list[str], Path]] = {
        "unprofiled": ([], shop),
        "Stackprof, cpu": ([], Path("stackprof.ru")),
        "stackglass, cpu": ([*record, "cpu", "--"], shop),
        "stackglass, wall": ([*record, "wall", "--"], shop),
    }
    rounds = [{name: throughput(*setup) for name, setup in setups.items()} for _ in range(ROUNDS)]
    for name in setups:
        rate = statistics.median(rates[name] for rates in rounds)
        low, middle, high = sorted(rates[name] / rates["unprofiled"] for rates in rounds)
        print(f"{name:17} {rate:5.1f} requests/s  {middle:.3f}x ({low:.3f} to {high:.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, type=os.path.abspath, help="the stackglass binary")
    parser.add_argument("--has-postgres", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.has_postgres:
        wrapper = str(SHOP / "with-postgres.sh")
        os.execv(wrapper, [wrapper, sys.executable, *sys.argv, "--has-postgres"])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        compare_shares(options.bin)
        compare_throughput(options.bin)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""How far our shares of a Ruby program's methods differ from Stackprof's."""

import json
import subprocess
from pathlib import Path

from rows import Missing, Options, Row, need, progress, run, works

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


def shares(options: Options) -> None:
    need("ruby")
    if not works("ruby", "-rstackprof", "-e", ""):
        raise Missing("Stackprof is not installed")
    Path("work.rb").write_text(WORKLOAD)
    rounds = [largest_gaps(options.binary) for _ in range(options.rounds(3))]
    for key in ("self", "total"):
        what = f"Largest difference from Stackprof in a method's {key} share"
        Row(what, "points", [gaps[key] for gaps in rounds], target="≤ 3").emit()


def largest_gaps(binary: str) -> dict[str, float]:
    # Both watch one run, so that only their sampling differs.
    record = [binary, "record", "--no-open", "-o", "ours.glass", "--"]
    ruby = ["ruby", "-r./work", "-e", UNDER_STACKPROF]
    subprocess.run([*record, *ruby], check=True, stderr=subprocess.DEVNULL)
    # Stackprof gives a collection no caller, and knows no kernel time.
    alike = ["--exclude", "[garbage collection]", "--hide", "[kernel]"]
    ours, theirs = read_shares(binary, "ours.glass", *alike), read_shares(binary, "theirs.dump")
    none = {"self": 0.0, "total": 0.0}
    gaps = {}
    for key in none:
        gaps[key], name = max(
            (abs(ours.get(name, none)[key] - theirs.get(name, none)[key]), name)
            for name in ours.keys() | theirs.keys()
        )
        progress(f"{key}: {gaps[key]:.1f} points, in {name}")
    return gaps


def read_shares(binary: str, *arguments: str) -> dict[str, dict[str, float]]:
    """Each method's self and total, in percent of Work#run outside garbage collection."""
    command = [binary, "report", "--json", "--focus", "Work#run", *arguments]
    report = json.loads(subprocess.check_output(command))
    # Several files can have a `<main>`.
    found: dict[str, dict[str, float]] = {}
    for row in report["functions"]:
        sums = found.setdefault(row["name"], {"self": 0.0, "total": 0.0})
        for key in sums:
            sums[key] += 100 * row[key] / report["total"]
    return found


if __name__ == "__main__":
    run(__doc__, shares)

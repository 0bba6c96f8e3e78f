"""Sums up the rounds of each row, judges it, and writes it out."""

import math
import operator
import statistics
from collections.abc import Iterator, Mapping, Sequence

from rows import Row

# With this many rounds, the range would show only the worst accidents.
MANY = 8
COMPARISONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}
COLUMNS = ["What", "stackglass", "Beside", "Ratio", "Rounds", "Target", "Verdict"]
LEGEND = (
    "Figures are medians over the rounds, with (the range) or, from "
    f"{MANY} rounds on, [the quartiles]. Ratios are taken within each round. "
    "A target is for the ratio where there is one. **Bold** marks a missed target."
)


def markdown(areas: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    def line(texts: Sequence[str]) -> str:
        return f"| {' | '.join(texts)} |"

    yield line(COLUMNS)
    yield "|---" * len(COLUMNS) + "|"
    for area, rows in areas.items():
        yield line([f"*{area}*", *[""] * (len(COLUMNS) - 1)])
        yield from (line(cells(row)) for row in rows)
    yield ""
    yield LEGEND


def brief(row: Row) -> str:
    """One line, to show while the run goes on."""
    what, *rest = cells(row)
    labels = ["", "beside ", "ratio ", "rounds ", "target ", ""]
    texts = [label + text for label, text in zip(labels, rest, strict=True) if text]
    if len(judged(row)) >= MANY:
        low, high = confidence(judged(row))
        texts.append(f"the median lies in {number(low)} to {number(high)}, at 95% confidence")
    return f"{what}: {'; '.join(texts)}"


def cells(row: Row) -> list[str]:
    alone = not row.ratios
    ours, ratio = figure(row.ours, row.unit, alone), figure(row.ratios, "", True)
    peers = "; ".join(f"{name} {figure(own, row.unit, alone)}" for name, own in row.peers.items())
    target = row.target + suffix(row.unit) if row.target and alone else row.target
    verdict = {True: "met", False: "**missed**", None: ""}[met(row)]
    if met(row) is False and judged(row):
        ours, ratio = (f"**{ours}**", ratio) if alone else (ours, f"**{ratio}**")
    verdict = "; ".join(filter(None, [verdict, row.note]))
    return [row.what, ours, peers, ratio, str(len(judged(row)) or ""), target, verdict]


def judged(row: Row) -> Sequence[float]:
    return row.ratios or row.ours


def met(row: Row) -> bool | None:
    if row.met is not None or not row.target:
        return row.met
    sign, bound = row.target.split()
    return bool(COMPARISONS[sign](statistics.median(judged(row)), float(bound)))


def figure(values: Sequence[float], unit: str, with_spread: bool) -> str:
    if not values:
        return ""
    middle = number(statistics.median(values)) + suffix(unit)
    if not with_spread or min(values) == max(values):
        return middle
    if len(values) < MANY:
        return f"{middle} ({number(min(values))} to {number(max(values))})"
    low, _, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{middle} [{number(low)} to {number(high)}]"


def confidence(values: Sequence[float]) -> tuple[float, float]:
    """The sign test's interval for the median, which assumes nothing of the noise's shape."""
    count = len(values)
    outside = 0
    while sum(math.comb(count, below) for below in range(outside + 2)) / 2**count <= 0.025:
        outside += 1
    return sorted(values)[outside], sorted(values)[-1 - outside]


def number(value: float) -> str:
    """Three significant digits, no exponent, and counts as they are."""
    decimals = 0 if value == round(value) else 2 - math.floor(math.log10(abs(value)))
    return f"{value:,.{min(max(decimals, 0), 3)}f}".replace("-", "−")


def suffix(unit: str) -> str:
    return unit if unit in ("", "%") else f" {unit}"

"""Large profiles of an invented program, in four formats. Every run writes the same bytes."""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

TEXT_BYTES = 100_000_000
FOLDER = "/opt/demo/large"
AREAS = str.split("net http storage index query render layout codec cache sched crypto text")
NOUNS = str.split(
    "Buffer Request Page Cursor Planner Node Table Stream Segment Token Frame Queue Lexer Arena"
)
VERBS = str.split(
    "parse read write flush find insert visit merge encode decode resolve update compute scan"
)
TYPES = [
    "int",
    "unsigned long",
    "char const*",
    "std::string const&",
    "std::vector<int, std::allocator<int> >&",
]
BINARIES = [f"{FOLDER}/server", *(f"{FOLDER}/lib{area}.so" for area in AREAS)]
KERNEL_STACK = [
    "copy_page_to_iter",
    "filemap_read",
    "vfs_read",
    "ksys_read",
    "do_syscall_64",
    "entry_SYSCALL_64_after_hwframe",
]


class Seeded:
    """Draws only from random(), whose sequence is the same in every Python 3."""

    def __init__(self, seed: int) -> None:
        self.fraction = random.Random(seed).random

    def below(self, limit: int) -> int:
        return int(self.fraction() * limit)

    def skewed(self, limit: int, power: int = 3) -> int:
        """Mostly small numbers, and the more so the higher the power."""
        return int(self.fraction() ** power * limit)

    def one_of(self, items: Sequence[str]) -> str:
        return items[self.below(len(items))]


def function_names(draw: Seeded, count: int, with_parameters: bool) -> list[str]:
    names = ["main"]
    for n in range(1, count):
        area, noun, verb = draw.one_of(AREAS), draw.one_of(NOUNS), draw.one_of(VERBS)
        kind = draw.fraction()
        if kind < 0.25:
            names.append(f"{area}_{verb}_{noun.lower()}_{n}")
            continue
        template = f"<{draw.one_of(TYPES)}>" if kind > 0.8 else ""
        name = f"{area}::{noun}{n // 16}{template}::{verb}{n % 16}"
        if with_parameters:
            name += f"({', '.join(draw.one_of(TYPES) for _ in range(draw.below(3)))})"
        names.append(name)
    return names


def stacks(
    draw: Seeded, functions: int, shallowest: int, deepest: int, jump_chance: float
) -> Iterator[tuple[list[int], int]]:
    """A random walk over a fixed call graph, so that hot paths recur.

    Each stack comes with the number of outer frames that it shares with the one before.
    """

    def any_callee() -> int:
        return 1 + (draw.skewed(300) if draw.fraction() < 0.15 else draw.below(functions - 1))

    callees = [[any_callee() for _ in range(2 + draw.below(6))] for _ in range(functions)]
    for recursive in range(25, functions, 25):
        callees[recursive].append(recursive)
    stack = [0]
    while True:
        returns = draw.below(len(stack)) if draw.fraction() < jump_chance else draw.skewed(8, 2)
        del stack[max(1, len(stack) - returns) :]
        kept = len(stack)
        if kept < shallowest:
            depth = shallowest + draw.skewed(deepest - shallowest, 2)
        else:
            depth = min(deepest, kept + draw.skewed(8, 2))
        while len(stack) < depth:
            choices = callees[stack[-1]]
            stack.append(choices[draw.skewed(len(choices), 4)])
        yield stack, kept


def up_to_size(endless: Iterator[str]) -> Iterator[str]:
    size = 0
    while size < TEXT_BYTES:
        text = next(endless)
        size += len(text)
        yield text


def folded() -> Iterator[str]:
    """100 MB, with 30,000 functions."""
    draw = Seeded(2)
    names = function_names(draw, 30_000, with_parameters=False)
    return up_to_size(
        f"{';'.join([names[f] for f in stack])} {int(10 ** (draw.fraction() ** 5 * 4))}\n"
        for stack, _ in stacks(draw, len(names), 8, 90, 0.05)
    )


def perf_script() -> Iterator[str]:
    """100 MB, with eight threads and a tenth of the samples in the kernel."""
    draw, count = Seeded(4), 20_000
    names = function_names(draw, count, with_parameters=False)

    def frame(function: int, offset: int) -> str:
        address = 0x10000 + function * 0x400 + offset
        binary = BINARIES[function * len(BINARIES) // count]
        return f"\t{address:16x} {names[function]}+{offset:#x} ({binary})\n"

    as_caller = [frame(function, 0x10 + draw.below(0x300)) for function in range(count)]
    kernel = [
        f"\t{0xFFFFFFFF8100002A + 0x5340 * n:16x} {name}+0x2a ([kernel.kallsyms])\n"
        for n, name in enumerate(KERNEL_STACK)
    ]
    threads = [stacks(draw, count, 6, 60, 0.05) for _ in range(8)]

    def samples() -> Iterator[str]:
        microseconds = 5_000_000_000
        while True:
            thread = draw.skewed(len(threads), 2)
            stack, _ = next(threads[thread])
            microseconds += 50 + draw.below(300)
            name = f"worker {thread}" if thread else "server"
            time = "{:5d}.{:06d}".format(*divmod(microseconds, 1_000_000))
            event = f"{1_001_001:10d} cpu-clock:pppH"
            lines = [f"{name} {4242 + thread:5d} [{thread:03d}] {time}: {event}: \n"]
            if draw.fraction() < 0.1:
                lines += kernel[draw.below(len(kernel)) :]
            lines.append(frame(stack[-1], draw.skewed(0x3F0)))
            lines += [as_caller[function] for function in stack[-2::-1]]
            yield "".join(lines) + "\n"

    return up_to_size(samples())


def cpuprofile() -> Iterator[str]:
    """1,000,000 samples, in stacks of up to 400 frames."""
    draw, count, wanted = Seeded(3), 8_000, 1_000_000

    def frame(name: str, script: int, url: str, line: int, column: int) -> dict[str, str | int]:
        place: dict[str, str | int] = {"url": url, "lineNumber": line, "columnNumber": column}
        return {"functionName": name, "scriptId": str(script), **place}

    frames = []
    for n in range(count):
        name = "" if n % 11 == 5 else f"{draw.one_of(VERBS)}{draw.one_of(NOUNS)}{n}"
        url = f"file://{FOLDER}/js/module{n // 25}.js"
        frames.append(frame(name, 100 + n // 25, url, n % 25 * 40, draw.below(30)))
    nodes: list[dict[str, Any]] = [
        {"id": n, "callFrame": frame(name, 0, "", -1, -1), "hitCount": 0}
        for n, name in enumerate(["(root)", "(program)", "(idle)", "(garbage collector)"], 1)
    ]
    nodes[0]["children"] = [2, 3, 4]
    node_of: dict[tuple[int, int], int] = {}
    path: list[int] = []
    samples: list[int] = []
    walk = stacks(draw, count, 30, 400, 0.01)
    while len(samples) < wanted:
        stack, kept = next(walk)
        del path[kept:]
        for function in stack[len(path) :]:
            parent = path[-1] if path else 1
            if (parent, function) not in node_of:
                node = node_of[parent, function] = len(nodes) + 1
                nodes[parent - 1].setdefault("children", []).append(node)
                nodes.append({"id": node, "callFrame": frames[function], "hitCount": 0})
            path.append(node_of[parent, function])
        for _ in range(1 + draw.skewed(40)):
            chance = draw.fraction()
            if chance < 0.02:
                samples.append(2 + draw.below(3))
            else:
                samples.append(path[-1] if chance < 0.7 else path[-1 - draw.below(4)])
    del samples[wanted:]
    for node in samples:
        nodes[node - 1]["hitCount"] += 1
    deltas = [90 + draw.skewed(120) for _ in samples]
    times = {"startTime": 10**9, "endTime": 10**9 + sum(deltas) + 100}
    profile = {"nodes": nodes, **times, "samples": samples, "timeDeltas": deltas}
    yield json.dumps(profile, separators=(",", ":"))


class Call(NamedTuple):
    callee: int
    times: int
    costs: list[int]


class Callgrind:
    """100 MB, with 60,000 functions, costs by instruction and line, and cycles."""

    FUNCTIONS = 60_000
    # These last functions are called from everywhere.
    UTILITIES = 200
    LINE_STEPS = ["*"] * 6 + ["+1"] * 4 + ["+2", "+3", "-1", "-2"]

    def __init__(self) -> None:
        draw = self.draw = Seeded(1)
        self.names = function_names(draw, self.FUNCTIONS, with_parameters=True)
        self.named: set[tuple[str, int]] = set()
        # A caller has a lower number than its callee, so costs add up from the last function.
        self.callers: list[list[int]] = [[]] + [
            sorted({draw.below(function) for _ in range(1 + draw.skewed(8))})
            for function in range(1, self.FUNCTIONS)
        ]
        others = self.FUNCTIONS - self.UTILITIES
        for function in range(others, self.FUNCTIONS):
            self.callers[function] = sorted({draw.below(others) for _ in range(400)})
        self.calls: list[list[Call]] = [[] for _ in range(self.FUNCTIONS)]

    def __iter__(self) -> Iterator[str]:
        yield "# callgrind format\nversion: 1\ncreator: stackglass bench\npid: 4242\n"
        yield "cmd:  ./server\npart: 1\n\npositions: instr line\nevents: Ir Dr Dw\n"
        totals = [0, 0, 0]
        for function in reversed(range(self.FUNCTIONS)):
            yield f"\nob={self.binary(function)}\nfl={self.source(function)}\n"
            yield f"fn={self.name(function)}\n"
            weight = 1 + int(10 ** (self.draw.fraction() ** 4 * 7))
            text, costs = self.own_costs(function, weight)
            totals = add(totals, costs)
            for call in self.calls[function]:
                costs = add(costs, call.costs)
            self.add_cycles(function, weight, costs)
            yield text
            yield from self.call_lines(function)
            self.charge_callers(function, weight, costs)
        yield "\ntotals: {} {} {}\n".format(*totals)

    def own_costs(self, function: int, weight: int) -> tuple[str, list[int]]:
        draw = self.draw
        lines = [f"{self.position(function)} {weight}\n"]
        costs = [weight, 0, 0]
        for block in range(1 + draw.skewed(23, 2)):
            runs = 1 + draw.below(weight)
            is_inlined = block and draw.fraction() < 0.2
            if is_inlined:
                header = self.header(draw.skewed(300))
                lines.append(f"fi={header}\n+3 {100 + draw.below(400)} {runs}\n")
            # An instruction touches no data, reads it or writes it.
            columns = (f"{runs}", f"{runs} {runs}", f"{runs} 0 {runs}")
            for _ in range(6 + draw.below(16)):
                rest, kind = divmod(draw.below(7 * 14 * 3), 3)
                length, step = divmod(rest, 14)
                lines.append(f"+{1 + length} {self.LINE_STEPS[step]} {columns[kind]}\n")
                costs[0] += runs
                if kind:
                    costs[kind] += runs
            if is_inlined:
                line = first_line(function) + 20 + block
                lines.append(f"fe={self.source(function)}\n+2 {line} {runs}\n")
                costs[0] += 2 * runs
        return "".join(lines), costs

    def add_cycles(self, function: int, weight: int, costs: list[int]) -> None:
        if function % 50 == 1:
            self.calls[function].append(Call(function, 1 + weight // 2, [c // 2 for c in costs]))
        if function % 40 == 2 and (caller := self.callers[function][-1]):
            self.calls[function].append(Call(caller, 1, [0, 0, 0]))

    def call_lines(self, function: int) -> Iterator[str]:
        for callee, times, costs in self.calls[function]:
            if self.binary_of(callee) != self.binary_of(function):
                yield f"cob={self.binary(callee)}\n"
            if file_of(callee) != file_of(function):
                yield f"cfi={self.source(callee)}\n"
            yield f"cfn={self.name(callee)}\ncalls={times} {self.position(callee)}\n"
            yield "* * {} {} {}\n".format(*costs)

    def charge_callers(self, function: int, weight: int, costs: list[int]) -> None:
        callers = self.callers[function]
        for caller in callers:
            most = min(90, 300 // len(callers) + 2)
            percent = 100 if caller == callers[-1] else 1 + self.draw.skewed(most)
            share = [cost * percent // 100 for cost in costs]
            costs = [cost - taken for cost, taken in zip(costs, share, strict=True)]
            self.calls[caller].append(Call(function, 1 + weight * percent // 100, share))

    def compressed(self, kind: str, number: int, text: str) -> str:
        """A name is written out once, and goes by its number from then on."""
        if (kind, number) in self.named:
            return f"({number + 1})"
        self.named.add((kind, number))
        return f"({number + 1}) {text}"

    def name(self, function: int) -> str:
        return self.compressed("function", function, self.names[function])

    def source(self, function: int) -> str:
        file = file_of(function)
        path = f"{FOLDER}/src/{AREAS[file % len(AREAS)]}/unit{file}.cpp"
        return self.compressed("file", file, path)

    def header(self, n: int) -> str:
        return self.compressed("file", self.FUNCTIONS + n, f"{FOLDER}/include/inline{n}.h")

    def binary(self, function: int) -> str:
        binary = self.binary_of(function)
        return self.compressed("binary", binary, BINARIES[binary])

    def binary_of(self, function: int) -> int:
        return function * len(BINARIES) // self.FUNCTIONS

    def position(self, function: int) -> str:
        return f"{0x10000 + function * 0x1000:#x} {first_line(function)}"


def file_of(function: int) -> int:
    return function // 20


def first_line(function: int) -> int:
    return 20 + function % 20 * 150


def add(these: list[int], those: list[int]) -> list[int]:
    return [this + that for this, that in zip(these, those, strict=True)]


FILES: dict[str, Callable[[], Iterator[str]]] = {
    "callgrind.out.large": lambda: iter(Callgrind()),
    "large.folded": folded,
    "large.cpuprofile": cpuprofile,
    "large.perf.txt": perf_script,
}

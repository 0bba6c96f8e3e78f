"""Asks stackglass for the frames at addresses, by way of a made-up perf.data file and a pprof export.

That is the recorder's own way from a mapping to names, and needs no program to run.
"""

import gzip
import struct
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from others import Frame, Segment

PAGE = 4096
# Where the made-up process has the binary.
BASE = 0x7000_0000_0000


def frames(
    stackglass: Path, binary: Path, segments: list[Segment], addresses: list[int], folder: Path
) -> dict[int, list[Frame]]:
    """Outermost first, and empty for code without a name. A line in another file than its function's is 0."""
    (folder / "perf.data").write_bytes(recording(binary, segments, addresses))
    export = [str(stackglass), "export", "perf.data", "--format", "pprof", "-o", "names.pb.gz"]
    subprocess.run(export, cwd=folder, check=True, capture_output=True, text=True)
    profile = message(gzip.decompress((folder / "names.pb.gz").read_bytes()))
    # The numbers are those of the fields in pprof's profile.proto.
    strings = [text.decode() for text in profile[6]]
    functions = {number(function, 1): function for function in map(message, profile[5])}
    locations = {number(location, 1): location for location in map(message, profile[4])}
    found = {}
    for sample in map(message, profile[2]):
        labels = {strings[number(label, 1)]: number(label, 3) for label in map(message, sample[3])}
        stream = iter(sample[1][0])
        stack = [locations[location] for location in iter(partial(varint, stream), 0)]
        here = []
        for line in reversed([message(line) for location in stack for line in location[4]]):
            function = functions[number(line, 1)]
            here.append(
                Frame(strings[number(function, 2)], strings[number(function, 4)], number(line, 2))
            )
        found[addresses[labels["tid"] - 1]] = [
            it for it in here if not it.name.startswith(f"{binary.name}+0x")
        ]
    return found


def recording(binary: Path, segments: list[Segment], addresses: list[int]) -> bytes:
    """In the form that perf writes to a pipe: one event, the mappings of code, and a sample at each address."""

    def record(kind: int, body: bytes) -> bytes:
        body += b"\0" * (-len(body) % 8)
        return struct.pack("<IHH", kind, 2, 8 + len(body)) + body

    software, ip_and_thread = 1, 3
    attributes = struct.pack("<IIQQQ", software, 112, 0, 1, ip_and_thread).ljust(112, b"\0")
    records = [b"PERFILE2" + struct.pack("<Q", 16), record(64, attributes)]
    for segment in segments:
        before = segment.address % PAGE
        length = -(-(before + segment.size) // PAGE) * PAGE
        place = struct.pack(
            "<IIQQQ", 1, 1, BASE + segment.address - before, length, segment.offset - before
        )
        records.append(record(1, place + bytes(binary) + b"\0"))
    # A thread for each sample keeps them apart in the export.
    records += [
        record(9, struct.pack("<QII", BASE + address, 1, tid))
        for tid, address in enumerate(addresses, 1)
    ]
    return b"".join(records)


def message(data: bytes) -> dict[int, list[bytes]]:
    """The fields of a protocol buffer. A number is given as its decimal digits."""
    fields = defaultdict(list)
    stream = iter(data)
    while key := varint(stream):
        value = varint(stream)
        fields[key >> 3].append(
            bytes(next(stream) for _ in range(value)) if key & 7 == 2 else b"%d" % value
        )
    return fields


def varint(stream: Iterator[int]) -> int:
    value = 0
    for index, byte in enumerate(stream):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            break
    return value


def number(fields: dict[int, list[bytes]], field: int) -> int:
    return int(fields[field][0]) if fields[field] else 0

"""Reading the journal, which only the kernel writes. journal/README.md has the format."""

import json
import os
from collections.abc import Iterator

from body.wire import Json

CHUNK = 1 << 15


def parse(raw: bytes) -> Json | None:
    """A line, unless it is damaged or still being written."""
    try:
        line = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    match line:
        case {"seq": int(), "by": str(), "type": str()}:
            return line
    return None


def backwards() -> Iterator[Json]:
    """Every line, the newest first. It reads only as far as the caller goes."""
    with open(os.environ["PHARATE_JOURNAL"], "rb") as file:
        start, rest = file.seek(0, os.SEEK_END), b""
        while start:
            size = min(start, max(CHUNK, len(rest)))
            start = file.seek(start - size)
            raws = (file.read(size) + rest).split(b"\n")
            rest = raws.pop(0) if start else b""
            yield from filter(None, map(parse, reversed(raws)))


def lines(wanted: list[int]) -> list[Json]:
    """The lines with these seqs, oldest first."""
    found, missing = [], set(wanted)
    for line in backwards():
        if line["seq"] in missing:
            found.append(line)
            missing.remove(line["seq"])
        if not missing:
            break
    return found[::-1]


def this_turn() -> Iterator[Json]:
    """The lines since the last reply, the newest first."""
    for line in backwards():
        if (line["by"], line["type"]) == ("body", "reply"):
            return
        yield line

"""The journal in RayforceDB: raw events by date, and an index of their words.

    v1/events/DATE/SEGMENT/      seq, ts, gen, by, type, text, fields
    v1/index/SEGMENT/            lexicon, postings, docs; and notes, the rare lines that facts need

A segment covers a stretch of the journal. The newest lines, the tail, are only held in memory.
Small segments merge by reading their stretch again, so there is one way for data to get in.
To reshape any of it, raise SCHEMA: an older body then still finds a folder that it understands.
"""

import json
import os
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from itertools import groupby

from body import journal
from body.memory.batch import DAY, EVENT_COLUMNS, Batch
from body.memory.engine import Engine, Texts
from body.memory.shelf import Shelf
from body.wire import Json

SCHEMA = 2
TAIL_BYTES = 1 << 18  # of journal; every start reads this much again
SEGMENT_BYTES, SEGMENT_TERMS = 1 << 26, 2_000_000  # these bound the memory of a rebuild
INDEX = ("lexicon", "postings", "docs")


def folder() -> str:
    return os.path.expanduser(f"~/memory/v{SCHEMA}")


def events_table(segment: Json, day: int) -> str:
    return f"events/{date(1970, 1, 1) + timedelta(day):%Y.%m.%d}/{segment['name']}"


class Store:
    def __init__(self) -> None:
        self.engine, self.shelf = Engine(), Shelf(folder())
        self.segments: list[Json] = []
        self.places: dict[str, int] = {}  # of mounted tables, in the engine's TABLES
        self.tail, self.sealed_notes = Batch(0, 0), list[Json]()
        self.notes_read = 0  # of how many segments

    @property
    def count(self) -> int:
        return self.tail.first + len(self.tail.docs)

    def catch_up(self, progress: Callable[[float], None] = lambda _: None) -> None:
        """Take in what is new in the journal. `progress` hears of it if that is slow work."""
        with self.shelf.locked():
            if self.shelf.refresh():
                self.reopen()
            held = len(self.tail.docs)
            while True:
                if journal.size() - self.tail.end > 16 * TAIL_BYTES:
                    progress(self.tail.end / journal.size())
                full = self.tail.read(SEGMENT_BYTES, SEGMENT_TERMS)
                if not full and self.tail.end - self.tail.start < TAIL_BYTES:
                    break
                self.seal(self.tail, full, progress)
                held = 0
            if len(self.tail.docs) > held:
                self.engine.call("hold", *self.tail.index())

    def reopen(self) -> None:
        self.segments, self.places = self.shelf.manifest.get("segments", []), {}
        self.engine.evaluate("(count (set TABLES (set SEALED (set SEGMENTS (list)))))", [], 60)
        for segment in self.indexed():
            paths = [f"{self.shelf.folder}/index/{segment['name']}/{table}" for table in INDEX]
            self.engine.call("open", paths, segment["first"])
        self.tail = Batch(self.shelf.manifest["end"], sum(s["docs"] for s in self.segments))
        self.sealed_notes, self.notes_read = [], 0

    def indexed(self) -> list[Json]:
        return [segment for segment in self.segments if segment["docs"]]

    def seal(self, batch: Batch, full: bool, progress: Callable[[float], None]) -> None:
        """Write a batch as a segment, together with any before it that are not much larger."""
        kept, start, end = list(self.segments), batch.start, batch.end
        while not full and kept and not kept[-1]["full"]:
            if start - kept[-1]["start"] > 3 * (end - start):
                break
            start = kept.pop()["start"]
        if start < batch.start:
            if end - start > 16 * TAIL_BYTES:
                progress(start / end)
            batch = Batch(start, sum(segment["docs"] for segment in kept))
            full = batch.read(min(end - start, SEGMENT_BYTES), SEGMENT_TERMS) and batch.end < end
        name = f"{batch.start}-{batch.end}"
        segment = {"name": name, "start": batch.start, "first": batch.first, "full": full}
        segment |= {"docs": len(batch.docs), "notes": len(batch.notes), "tables": []}

        def place(table: str) -> str:
            segment["tables"].append(table)
            return self.shelf.place(table)

        for day in batch.events:
            table = place(events_table(segment, day))
            self.engine.call("save", table, EVENT_COLUMNS, batch.day(day))
        if batch.docs:
            self.engine.call("seal", [place(f"index/{name}/{t}") for t in INDEX], *batch.index())
        if batch.notes:
            notes = Texts(map(json.dumps, batch.notes))
            self.engine.call("save", place(f"index/{name}/notes"), Texts(["line"]), [notes])
        tables = [table for each in (*kept, segment) for table in each["tables"]]
        self.shelf.commit(tables, segments=[*kept, segment], end=batch.end)
        if len(batch.terms) > SEGMENT_TERMS // 10:  # the engine never gives memory back
            self.engine.close()
            self.engine = Engine()
        self.reopen()

    def mounted(self, paths: list[str]) -> array:
        """Each table's place in the engine."""
        if new := [path for path in dict.fromkeys(paths) if path not in self.places]:
            total = self.engine.call("mount", new)
            self.places |= {path: at for at, path in enumerate(new, total - len(new))}
        return array("q", [self.places[path] for path in paths])

    def about(self, docs: Iterable[int]) -> dict[int, Json]:
        """The columns of these docs, and in which of the engine's segments each lies."""
        firsts = [*(segment["first"] for segment in self.indexed()), self.tail.first]
        wanted = sorted({doc for doc in docs if 0 <= doc < self.count})
        places = [bisect_right(firsts, doc) - 1 for doc in wanted]
        runs = groupby(zip(places, wanted, strict=True), lambda pair: pair[0])
        rows = {at: array("q", [doc - firsts[at] for _, doc in run]) for at, run in runs}
        table = self.engine.call("about", array("q", rows), list(rows.values())) if rows else {}
        table |= {"segment": places}
        found = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
        return dict(zip(wanted, found, strict=True))

    def lines(self, about: dict[int, Json]) -> dict[int, Json]:
        """The events behind some docs."""
        found, stored, segments = {}, [], self.indexed()
        for doc, where in about.items():
            if doc >= self.tail.first:
                found[doc] = self.tail.events[where["ts"] // DAY][where["row"]]
            else:
                table = events_table(segments[where["segment"]], where["ts"] // DAY)
                stored.append((doc, f"{self.shelf.folder}/{table}", array("q", [where["row"]])))
        if stored:
            docs, paths, rows = map(list, zip(*stored, strict=True))
            table = self.engine.call("gather", self.mounted(paths), rows)
            found |= zip(docs, zip(*table.values(), strict=True), strict=True)
        return {doc: dict(zip(EVENT_COLUMNS, row, strict=True)) for doc, row in found.items()}

    def notes(self) -> list[Json]:
        for segment in self.segments[self.notes_read :]:
            if segment["notes"]:
                path = f"{self.shelf.folder}/index/{segment['name']}/notes"
                lines = self.engine.call(".db.splayed.get", path)["line"]
                self.sealed_notes += map(json.loads, lines)
            self.notes_read += 1
        return [*self.sealed_notes, *self.tail.notes]

"""Did a generation do better than its parent? Running sums over its turns, and their intervals.

This is the checkout's code, and its sums lie where no body can write: none marks its own work.
"""

import json
import math
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import BinaryIO

from kernel import MB, Event, cost, decode
from owner.files import write_privately
from owner.individual import Individual
from owner.screen import remark

MEASURES = {  # each is a mean over turns: (who counted it, whether it counts events)
    "errors": ("body", True),
    "interruptions": ("kernel", True),
    "crashes": ("kernel", True),
    "steps": ("kernel", True),
    "tokens": ("kernel", False),
    "latency": ("kernel", False),
    "cache": ("kernel", False),
}
MIN_TURNS = 10
TAIL_BYTES, PROGRESS_SECONDS = MB // 4, 2
Z_95, Z_SEVEN = 1.96, 2.69  # the second keeps false verdicts under 5% over all seven measures


def student(z: float, turns: float) -> float:
    """The t quantile for a normal one, by Fisher's expansion: within 0.02 from 10 turns on."""
    free = turns - 1
    return z + (z**3 + z) / (4 * free) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * free**2)


class Turns:
    """Folds lines into sums. All that it holds is JSON, so that it can be put away mid-turn."""

    def __init__(self) -> None:
        self.end, self.mark = 0, 0  # how far into which journal
        self.sums: dict[str, Event] = {}  # by commit: turns, and each measure and its square
        self.open: Event = {}
        self.days: dict[str, int] = {}  # tokens against the budget

    def add(self, name: str, amount: float = 1) -> None:
        self.open[name] = self.open.get(name, 0) + amount

    def close(self, turn: int) -> None:
        row = self.open
        row["cache"] = 100 * row.get("cached", 0) / (row.get("prompt") or 1)
        sums = self.sums.setdefault(row.get("gen", ""), {"turn": 0})
        sums["turn"] += turn
        for name, value in ((name, row.get(name, 0)) for name in MEASURES):
            sums[name] = sums.get(name, 0.0) + value
            sums[f"{name}2"] = sums.get(f"{name}2", 0) + value**2
        self.open = {key: row[key] for key in ("gen", "since") if key in row}

    def take(self, line: Event) -> None:
        if line["by"] == "guest" and line["type"] != "message":
            return
        if line["by"] == "kernel" and line["type"].startswith("model."):
            self.days[line["ts"][:10]] = self.days.get(line["ts"][:10], 0) + cost(line["usage"])
        if line.get("gen") != self.open.get("gen"):  # what a generation left unfinished is its own
            self.close(0)
            self.open |= {"gen": str(line.get("gen")), "since": line["ts"]}
        match line["by"], line["type"]:
            case ("kernel", "kernel.started" | "mutation.rejected") | (_, "message"):
                if line["type"] == "kernel.started" or not self.open.get("woken"):
                    self.open |= {"since": line["ts"], "woken": line["type"] != "kernel.started"}
            case "kernel", "model.answered" | "model.dropped" | "model.refused":
                usage = {kind: n for kind, n in line["usage"].items() if type(n) is int}
                prompt = sum(n for kind, n in usage.items() if kind.endswith("input_tokens"))
                self.open["woken"] = True
                self.add("steps", line["type"] == "model.answered")
                self.add("tokens", prompt + usage.get("output_tokens", 0))
                self.add("prompt", prompt)
                self.add("cached", usage.get("cache_read_input_tokens", 0))
            case "body", "tool.result":
                self.add("errors", bool(line.get("error")))
            case "owner", "interrupt" if self.open.get("woken"):
                self.open["interruptions"] = 1
            case "kernel", "body.failed":
                self.add("crashes")
            case "body", "reply":
                start, end = map(datetime.fromisoformat, (self.open["since"], line["ts"]))
                self.open |= {"latency": max(0, (end - start).total_seconds()), "since": line["ts"]}
                self.close(1)

    def read(self, file: BinaryIO) -> None:
        size, told = file.seek(0, 2), time.monotonic()
        file.seek(self.end)
        for raw in (raw for raw in file if raw.endswith(b"\n")):
            self.end += len(raw)
            with suppress(KeyError, TypeError, ValueError, AttributeError):  # a damaged line
                self.take(decode(raw) or {})
            if time.monotonic() - told > PROGRESS_SECONDS:
                told = time.monotonic()
                remark(f"Counting turns ({self.end / size:.0%})")
        self.mark = mark(file, self.end)


def mark(file: BinaryIO, end: int) -> int:
    return zlib.crc32(file.read(end - file.seek(max(0, end - 512))))


def counted(individual: Individual) -> Turns:
    """Goes on from the sums that were last saved, if they are sound and of this journal."""
    turns, path = Turns(), individual.derived / "turns-v2"
    start = 0
    with suppress(FileNotFoundError), individual.journal.path.open("rb") as file:
        with suppress(OSError, ValueError):
            crc, _, text = path.read_bytes().partition(b"\n")
            saved = json.loads(text) if int(crc) == zlib.crc32(text) else None
            vars(turns).update(saved if saved and saved["mark"] == mark(file, saved["end"]) else {})
        start = turns.end
        turns.read(file)
    if turns.end - start > TAIL_BYTES:
        text = json.dumps(vars(turns))
        write_privately(path, f"{zlib.crc32(text.encode())}\n{text}")
    turns.open = {key: turns.open[key] for key in ("gen", "crashes") if key in turns.open}
    turns.close(0)  # of the turn under way, only its crashes count yet
    return turns


def spending(individual: Individual, days: int) -> list[Event]:
    spent, today = counted(individual).days, datetime.now(UTC).date()
    names = (str(today - timedelta(back)) for back in reversed(range(days)))
    return [{"day": day, "tokens": spent.get(day, 0)} for day in names]


def estimate(sums: Event, name: str) -> tuple[float, float]:
    """A mean and the square of its standard error. Seeing no event does not rule one out."""
    turns = sums["turn"]
    mean = sums[name] / turns
    spread = max(0, sums[f"{name}2"] - turns * mean**2) / max(1, turns - 1)
    return mean, spread / turns + MEASURES[name][1] / turns**2


def measure(name: str, own: Event, parent: Event) -> Event:
    figures: Event = dict.fromkeys(("mean", "low", "high", "parent"))
    figures |= {"total": own.get(name, 0), "counted_by": MEASURES[name][0]}
    figures["verdict"] = "too few to tell"
    turns, before = own.get("turn", 0), parent.get("turn", 0)
    if before:
        figures["parent"] = estimate(parent, name)[0]
    if turns:
        figures["mean"], variance = estimate(own, name)
        if turns >= MIN_TURNS:
            reach = student(Z_95, turns) * math.sqrt(variance)
            figures |= {"low": max(0, figures["mean"] - reach), "high": figures["mean"] + reach}
        if (fewest := min(turns, before)) >= MIN_TURNS:
            reach = student(Z_SEVEN, fewest) * math.sqrt(variance + estimate(parent, name)[1])
            change = figures["mean"] - figures["parent"]
            way = "higher" if change > 0 else "lower"
            figures["verdict"] = way if abs(change) > reach + 1e-9 else "no clear change"
    return figures


def compare(sums: Event, lineage: Event, commit: str, limit: int) -> list[Event]:
    """A generation and, before it, its ancestors: `limit` in all, or with 0 every generation."""
    chosen = [commit] if limit else list(lineage)[::-1]
    while len(chosen) < limit and (parent := lineage[chosen[-1]]["parent"]):
        chosen.append(parent)
    rows = []
    for name in reversed(chosen):
        known = lineage[name]
        own, parent = sums.get(name, {}), sums.get(known["parent"] or "none", {})
        row = {"generation": known["number"], "commit": name}
        row["parent"] = lineage.get(known["parent"], {}).get("number")
        row |= {"turns": own.get("turn", 0), "parent_turns": parent.get("turn", 0)}
        rows.append(row | {kind: measure(kind, own, parent) for kind in MEASURES})
    return rows

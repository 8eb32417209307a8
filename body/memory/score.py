"""Did a generation do better than its parent? One row a turn, in a small table of its own.

The owner's `score` runs the checkout's copy of this file, so no generation marks its own work.
"""

import math
import os
from array import array
from collections.abc import Callable
from datetime import datetime

from body import journal
from body.memory import facts
from body.memory.engine import Engine, Texts
from body.memory.shelf import Shelf
from body.wire import Json

SCHEMA = 1
MEASURES = {  # each is a mean over turns: (who counted it, whether it counts events)
    "errors": ("body", True),
    "interruptions": ("kernel", True),
    "crashes": ("kernel", True),
    "steps": ("kernel", True),
    "tokens": ("kernel", False),
    "latency": ("kernel", False),
    "cache": ("kernel", False),
}
COLUMNS = Texts(["gen", "turn", *MEASURES, *(f"{name}2" for name in MEASURES)])  # and squares
MIN_TURNS = 10
TAIL_BYTES = 1 << 18
Z_95, Z_SEVEN = 1.96, 2.69  # the second keeps false verdicts under 5% over all seven measures


def student(z: float, turns: float) -> float:
    """The t quantile for a normal one, by Fisher's expansion: within 0.02 from 10 turns on."""
    free = turns - 1
    return z + (z**3 + z) / (4 * free) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * free**2)


class Turns:
    """Reads lines into rows. Its state, `open`, is JSON, so that it can be put away mid-turn."""

    def __init__(self, manifest: Json) -> None:
        self.end, self.notes = manifest["end"], list(manifest.get("notes", []))
        self.gens: dict[str, int] = dict(manifest.get("gens", {}))
        self.open: Json = dict(manifest.get("open", {}))
        self.columns = [array("q"), *(array("d") for _ in COLUMNS[1:])]

    def add(self, name: str, amount: float = 1) -> None:
        self.open[name] = self.open.get(name, 0) + amount

    def close(self, turn: int) -> None:
        row = self.open
        row["cache"] = 100 * row.get("cached", 0) / (row.get("prompt") or 1)
        self.columns[0].append(self.gens.setdefault(row.get("gen", ""), len(self.gens)))
        values = [row.get(name, 0) for name in MEASURES]
        for column, value in zip(
            self.columns[1:], (turn, *values, *(v * v for v in values)), strict=True
        ):
            column.append(value)
        self.open = {key: row[key] for key in ("gen", "since") if key in row}

    def take(self, line: Json) -> None:
        if line["by"] == "guest" and line["type"] != "message":
            return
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
            case "kernel" | "owner", "generation.promoted":
                self.notes.append({key: value for key, value in line.items() if key != "ts"})
            case "body", "reply":
                start, end = map(datetime.fromisoformat, (self.open["since"], line["ts"]))
                self.open |= {"latency": max(0, (end - start).total_seconds()), "since": line["ts"]}
                self.close(1)

    def read(self, progress: Callable[[float], object]) -> None:
        for number, (line, end) in enumerate(journal.forwards(self.end), 1):
            self.end = end
            if number % 50_000 == 0:
                progress(self.end / journal.size())
            try:
                self.take(line or {})
            except (KeyError, TypeError, ValueError, AttributeError):
                continue  # a damaged line


def totals(engine: Engine, progress: Callable[[float], object]) -> tuple[Json, Json]:
    """By commit: the sums over its turns, and its place in the lineage."""
    shelf = Shelf(os.path.expanduser(f"~/memory/score-v{SCHEMA}"))
    with shelf.locked():
        shelf.refresh()
        turns, stored = (
            Turns(shelf.manifest),
            [f"{shelf.folder}/{t}" for t in shelf.manifest["tables"]],
        )
        turns.read(progress)
        if turns.end - shelf.manifest["end"] > TAIL_BYTES and turns.columns[0]:
            engine.call(
                "extend", stored, shelf.place(name := f"to-{turns.end}"), COLUMNS, turns.columns
            )
            state = {"end": turns.end, "gens": turns.gens, "open": turns.open, "notes": turns.notes}
            shelf.commit([name], **state)
            turns, stored = Turns(shelf.manifest), [f"{shelf.folder}/{name}"]
        turns.open = {key: turns.open[key] for key in ("gen", "crashes") if key in turns.open}
        turns.close(0)  # of the turn under way, only its crashes count yet
        table = engine.call("tally", stored, COLUMNS, turns.columns)
    commits, rows = list(turns.gens), zip(*table.values(), strict=True)
    sums = {commits[row[0]]: dict(zip(table, row, strict=True)) for row in rows}
    return sums, facts.generations(turns.notes)


def estimate(sums: Json, name: str) -> tuple[float, float]:
    """A mean and the square of its standard error. Seeing no event does not rule one out."""
    turns = sums["turn"]
    mean = sums[name] / turns
    spread = max(0, sums[f"{name}2"] - turns * mean**2) / max(1, turns - 1)
    return mean, spread / turns + MEASURES[name][1] / turns**2


def measure(name: str, own: Json, parent: Json) -> Json:
    figures: Json = dict.fromkeys(("mean", "low", "high", "parent"))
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


def compare(sums: Json, lineage: Json, commit: str, limit: int) -> list[Json]:
    """A generation and, before it, its ancestors: `limit` in all, or with 0 every generation."""
    commits = {known["number"]: name for name, known in lineage.items()}
    chosen = [commit] if limit and commit in lineage else [] if limit else list(lineage)[::-1]
    while 0 < len(chosen) < limit and (parent := commits.get(lineage[chosen[-1]]["parent"])):
        chosen.append(parent)
    rows = []
    for name in reversed(chosen):
        known = lineage[name]
        own, parent = sums.get(name, {}), sums.get(commits.get(known["parent"], "none"), {})
        row = {"generation": known["number"], "commit": name, "parent": known["parent"]}
        row |= {"turns": round(own.get("turn", 0)), "parent_turns": round(parent.get("turn", 0))}
        rows.append(row | {kind: measure(kind, own, parent) for kind in MEASURES})
    return rows

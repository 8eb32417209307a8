"""Runs the benchmarks and lays out their rows."""

import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial

from kernel import Event, require
from lab.bench import age, cycle, evidence, hub, improving, memory, repository, selection, terminal
from lab.bench.rows import Row
from lab.server import Server
from lab.throwaway import Throwaway, throwaway
from owner.screen import remark

Benchmark = Callable[[Throwaway, float], Iterator[Row]]

BENCHMARKS: dict[str, Benchmark] = {
    "mutation": cycle.mutation,
    "restart": cycle.restart,
    "turn": cycle.turn,
    "terminal": terminal.terminal,
    "age": age.age,
    "memory": memory.memory,
    "repository": repository.repository,
    "selection": selection.selection,
    "improving": improving.improving,
    "hub": hub.hub,
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(row: Row) -> str:
    unit = "x" if row.baseline else f" {row.unit}".rstrip()
    beside = f"{row.beside}: {number(row.baseline)} {row.unit}" if row.baseline else ""
    limits = (("≤", row.most), ("≥", row.least))
    target = "".join(f"{sign} {number(limit)}{unit}" for sign, limit in limits if limit is not None)
    verdict = {True: "met", False: "MISSED", None: ""}[row.met]
    ratio = f"{number(row.ratio)}x" if row.ratio else ""
    figure = f"{number(row.value)} {row.unit}"
    return f"{row.name:<38}{figure:>11}  {beside:<42}{ratio:>8}  {target:<11}{verdict}".rstrip()


def bench(names: tuple[str, ...], scale: float, cage: str, locomo: str) -> tuple[Event, str]:
    unknown = set(names) - set(BENCHMARKS)
    require(not unknown, f"The benchmarks are {', '.join(BENCHMARKS)}; not {', '.join(unknown)}.")
    rows: list[Row] = []
    chosen = {name: BENCHMARKS[name] for name in names or ([] if locomo else BENCHMARKS)}
    if locomo:
        chosen["evidence"] = partial(evidence.evidence, evidence.conversations(locomo))
    for name, benchmark in chosen.items():
        remark(f"Measuring {name} ...")
        with Server() as server, throwaway(server) as one:
            one.configure(cage=cage, day_tokens=10**12)
            one.up()
            for row in benchmark(one, scale):
                remark(f"  {row.name}")
                rows.append(row)
            used = one.state.cage
        cage = used
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    machine += f", Python {platform.python_version()}, {cage}"
    facts = [asdict(row) | {"ratio": row.ratio, "met": row.met} for row in rows]
    return {"machine": machine, "scale": scale, "rows": facts}, "\n".join(
        [machine, *map(line, rows)]
    )

"""A benchmark's result, and the small means of timing that all of them use."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from kernel import Event


@dataclass
class Row:
    name: str
    value: float
    unit: str
    beside: str = ""
    baseline: float | None = None
    most: float | None = None  # the target: for the ratio if there is a baseline, else the value
    least: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.baseline else None

    @property
    def met(self) -> bool | None:
        if self.most is None and self.least is None:
            return None
        judged = self.value if self.ratio is None else self.ratio
        return (self.least or 0) <= judged <= (float("inf") if self.most is None else self.most)


def ms(line: Event) -> float:
    return datetime.fromisoformat(line["ts"]).timestamp() * 1000


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def typical(action: Callable[[], object], runs: int) -> float:
    return median(timed(action) for _ in range(runs))

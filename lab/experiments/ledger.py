"""An experiment's record in the journal, and its budget.

Each step goes through `once`, which gives back the line of a step that is already done. So a
killed experiment resumes by running again from the top.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime, timedelta
from datetime import time as clock

from kernel import Event, Refusal, cost, require
from lab.experiments.run import Purse, Spent
from owner import locks, reading
from owner.individual import Individual
from owner.screen import remark
from owner.secrets import masked

SPARED = 0.1  # of the day's budget, so that the agent can still answer
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
STEP = ("type", "arm", "cycle", "n")  # the fields that say which step a line is


def deadline(text: str) -> float:
    """From `90m`, `07:00` (the next one, here) or a date and time."""
    now, typed = datetime.now(), text.strip().lower()
    if not typed:
        return float("inf")
    if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", typed):
        return time.time() + float(span[1]) * UNITS[span[2]]
    try:
        if re.fullmatch(r"\d\d?:\d\d", typed):
            end = datetime.combine(now, clock.fromisoformat(typed.zfill(5)))
            return (end + timedelta(days=end <= now)).timestamp()
        end = datetime.fromisoformat(typed.upper()).timestamp()
    except ValueError:
        raise Refusal(f"--until takes 90m, 8h, 07:00 or 2030-01-31T07:00, not {text!r}.") from None
    require(end > time.time(), f"{text} is already past.")
    return end


def spare_today(individual: Individual) -> int:
    state = individual.journal.read()
    return int(individual.settings().day_tokens * (1 - SPARED)) - state.today(state.day_tokens)


@contextmanager
def alone(individual: Individual, name: str, otherwise: str) -> Iterator[None]:
    with locks.taking(individual.control / f"{name}.lock") as free:
        require(free, otherwise)
        yield


def last_opening(individual: Individual, design: Event) -> Event | None:
    """Of this kind, and on this project."""
    same = {key: design[key] for key in ("kind", "project") if key in design}.items()
    openings = reading.latest(individual.journal, "experiment.started")
    return next((line for line in openings if same <= line.items()), None)


def resumed(individual: Individual, design: Event, **more: object) -> Event:
    """The first line of the unfinished experiment of this very design, or else of a new one."""
    if (last := last_opening(individual, design)) and not Ledger(individual, last).lines("ended"):
        if masked(design).items() <= last.items():
            remark(f"Resuming experiment {last['seq']}.")
            return last
        remark(f"Experiment {last['seq']} had other options, and stays unfinished.")
    return individual.journal.append("owner", "experiment.started", **design, **more)


class Ledger:
    def __init__(self, individual: Individual, opening: Event) -> None:
        self.individual, self.opening, self.seq = individual, opening, opening["seq"]
        self.steps: dict[tuple[object, ...], Event] = {}
        self.spent = Counter[str]()  # tokens, by arm
        for line in reading.since(individual.journal, self.seq, b'"experiment"'):
            ours = line.get("experiment") == self.seq and line["by"] in ("owner", "kernel")
            if ours and self.take(line)["type"] == "experiment.ended":
                break
        self.limit(None, float("inf"), 1)
        self.lent = self.lending = 0  # tokens in purses and not yet spent; how many purses
        self.runs, self.run_tokens, self.run_seconds = 0, 0, 0.0  # since this process began
        self.held_runs = 0.0  # that the budget must still cover later

    def limit(self, budget: int | None, until: float, jobs: int) -> None:
        self.budget, self.until, self.jobs = budget, until, jobs
        self.slots, self.began = asyncio.Semaphore(jobs), time.time()

    def take(self, line: Event) -> Event:
        if line["type"] == "model.lent":
            self.spent[line["arm"]] += cost(line["usage"])
        else:
            self.steps[tuple(map(line.get, STEP))] = line
        return line

    def note(self, kind: str, by: str = "owner", /, **fields: object) -> Event:
        return self.take(self.individual.journal.append(by, kind, experiment=self.seq, **fields))

    def lines(self, kind: str, **fields: object) -> list[Event]:
        wanted = {"type": f"experiment.{kind}", **fields}.items()
        return [line for line in self.steps.values() if wanted <= line.items()]

    async def once(self, kind: str, step: Event, work: Callable[[], Awaitable[Event]]) -> Event:
        step = {"type": f"experiment.{kind}", **step}
        done = self.steps.get(tuple(map(step.get, STEP)))
        return done or self.note(step["type"], **step | await work())

    def left(self) -> int:
        """Tokens. Never more than half of all is held back for later runs."""
        spent, left = self.spent.total(), spare_today(self.individual)
        left = left if self.budget is None else min(left, self.budget - spent)
        return int(
            left - min((left + spent) / 2, self.held_runs * self.run_tokens / (self.runs or 1))
        )

    def seconds_left(self) -> float:
        held = self.held_runs * self.run_seconds / (self.runs or 1) / self.jobs
        return self.until - time.time() - min(held, (self.until - self.began) / 2)

    @asynccontextmanager
    async def purse(self, arm: str, is_run: bool = True) -> AsyncIterator[Purse]:
        """One of `jobs` turns to spend, with an even share of what is not lent already."""

        def charge(usage: Event) -> None:
            nonlocal unspent
            self.note("model.lent", "kernel", arm=arm, model=self.opening["model"], usage=usage)
            drawn = min(unspent, cost(usage))
            self.lent, unspent = self.lent - drawn, unspent - drawn

        async with self.slots:
            unspent = (self.left() - self.lent) // (self.jobs - self.lending)
            started, seconds = time.monotonic(), self.seconds_left()
            if unspent <= 0 or seconds <= 0:
                raise Spent
            self.lent, self.lending = self.lent + unspent, self.lending + 1
            limit = asyncio.timeout(min(seconds, 1e9))
            try:
                async with limit:
                    yield (purse := Purse(unspent, charge))
            except TimeoutError as error:
                raise (Spent() if limit.expired() else error) from None
            finally:
                self.lent, self.lending = self.lent - unspent, self.lending - 1
            if is_run:
                self.runs, self.run_tokens = self.runs + 1, self.run_tokens + purse.spent
                self.run_seconds += time.monotonic() - started

"""The one loop: propose, compare, record, keep. It knows only commits and their scores."""

import asyncio
import random
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any, Protocol, TypeVar

from kernel import Event
from lab.experiments.ledger import Ledger
from lab.experiments.policy import Chooser
from lab.experiments.sequential import Test

T = TypeVar("T")
Measure = Callable[[str, str, int], Coroutine[Any, Any, float]]  # (commit, task, seed) to a score

RECENT = 10  # tries of a lineage, that make its state
CHANCE = random.SystemRandom()  # what is drawn next cannot be worked out from the journal


async def in_order(work: Iterable[Coroutine[Any, Any, T]], width: int) -> AsyncGenerator[T]:
    """Results in the order of starting, so that a quick failure never overtakes a slow success."""
    rest, running = iter(work), deque[asyncio.Task[T]]()
    try:
        while True:
            running.extend(map(asyncio.create_task, islice(rest, width - len(running))))
            if not running:
                return
            await asyncio.wait([running[0]])
            yield running.popleft().result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def side_by_side(commits: list[str], task: str, measure: Measure) -> Event:
    """Each commit on the very same task, in random order."""
    seed, order = CHANCE.getrandbits(48), CHANCE.sample(range(len(commits)), len(commits))
    runs = (measure(commits[at], task, seed) for at in order)
    scores = [score async for score in in_order(runs, len(order))]
    return {"task": task, "seed": seed, "scores": [scores[order.index(at)] for at in sorted(order)]}


async def compare(
    ledger: Ledger,
    step: Event,
    pair: list[str],
    test: Test,
    draw: Callable[[], str],
    measure: Measure,
    counted: Callable[[Event], None],
    difference: Callable[[float, float], float] = lambda base, candidate: candidate - base,
) -> None:
    """Feed pairs of base and candidate to the test until it is done. `counted` hears of each."""
    pairs = (
        ledger.once("paired", step | {"n": n}, lambda: side_by_side(pair, draw(), measure))
        for n in range(test.most)
    )
    async with aclosing(in_order(pairs, (ledger.jobs + 1) // 2)) as results:
        async for line in results:
            test.add(difference(*line["scores"]))
            counted(line)
            if test.done:
                return


def means(ledger: Ledger, step: Event, test: Test) -> list[float]:
    """Of the base and of the candidate, over the pairs that the test has counted."""
    pairs = [line["scores"] for line in ledger.lines("paired", **step) if line["n"] < test.pairs]
    return [fmean(side) for side in zip(*pairs, strict=True)]


def findings(test: Test) -> Event:
    found = {"verdict": test.verdict, "pairs": test.pairs, "effect": round(test.effect, 4)}
    return found | {"interval": list(test.interval())}


class Parts(Protocol):
    """What an experiment plugs in."""

    async def propose(self, lineage: "Lineage", step: Event) -> Event:
        """A `commit` on top of the lineage's head and `why`; or else `why` and a `miss`."""
        ...

    async def vet(self, lineage: "Lineage", proposal: Event) -> Event:
        """If it is not sound: the `gate` that refuses it, and that gate's `output`."""
        ...

    async def judge(self, lineage: "Lineage", step: Event, commit: str) -> Event:
        """The comparison's findings, or nothing for a lineage that does not select."""
        ...

    async def keep(self, lineage: "Lineage", tried: Event) -> Event: ...


@dataclass
class Lineage:
    arm: str
    start: str
    goal: str = ""  # what the policy knows it by; none for a control
    tries: list[Event] = field(default_factory=list)

    @property
    def kept(self) -> list[Event]:
        return [tried for tried in self.tries if tried["outcome"] == "kept"]

    @property
    def head(self) -> str:
        return self.kept[-1]["commit"] if self.kept else self.start

    def state(self) -> Event:
        """How its goal has been going."""
        kept = [tried["outcome"] == "kept" for tried in self.tries[-RECENT:]]
        dry = [*kept[::-1], True].index(True) / RECENT
        return {f"goal={self.goal}": 1, "recently kept": sum(kept) / RECENT, "dry spell": dry}


async def best_of(
    ledger: Ledger,
    step: Event,
    lineage: Lineage,
    draft: Callable[[int], Awaitable[Event]],
    policy: Chooser,
) -> Event:
    """Of as many proposals as the experiment asks for, the one that the policy would measure."""
    if (count := ledger.opening["proposals"]) == 1:
        return await draft(0)
    work = (ledger.once("drafted", step | {"n": n}, partial(draft, n)) for n in range(count))
    drafts = [line async for line in in_order(work, ledger.jobs)]
    drafts = [line for line in drafts if "commit" in line] or drafts[:1]
    best = drafts[policy.choose([lineage.state() | line.get("action", {}) for line in drafts])]
    return {key: best[key] for key in ("commit", "why", "miss", "changed", "action") if key in best}


async def cycle(ledger: Ledger, lineage: Lineage, parts: Parts) -> Event:
    step = {"arm": lineage.arm, "cycle": len(lineage.tries) + 1}
    proposal = await ledger.once("proposed", step, partial(parts.propose, lineage, step))
    tried = {key: proposal[key] for key in ("commit", "why", "miss") if key in proposal}
    if "miss" not in tried:
        vetted = await ledger.once("vetted", step, partial(parts.vet, lineage, proposal))
        tried |= {key: vetted[key] for key in ("gate", "output") if key in vetted}
        tried |= {} if "gate" in tried else await parts.judge(lineage, step, proposal["commit"])
    judged = "kept" if tried.get("verdict", "better") == "better" else "dropped"
    tried["outcome"] = "missed" if "miss" in tried else "refused" if "gate" in tried else judged
    if lineage.goal:
        tried |= {"state": lineage.state(), "action": proposal.get("action", {})}
        tried["reward"] = int(tried["outcome"] == "kept")

    async def conclude() -> Event:
        whole = tried | {"parent": lineage.head, "tokens": ledger.spent[lineage.arm]}
        return whole | (await parts.keep(lineage, whole) if tried["outcome"] == "kept" else {})

    lineage.tries.append(await ledger.once("tried", step, conclude))
    return lineage.tries[-1]

"""`evolve`: the loop, with the agent as proposer and tasks as the measure, beside its controls.

Every lineage grows in throwaway individuals. What the first one keeps, the real one is asked to
become, for as long as it still runs what that lineage last kept.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from kernel import Event, Refusal, require
from lab.experiments import audit, loop, propose, report
from lab.experiments.arena import Arena, prepared
from lab.experiments.ledger import Ledger, alone, last_opening, resumed
from lab.experiments.loop import CHANCE, Lineage
from lab.experiments.policy import Policy
from lab.experiments.run import Spent
from lab.experiments.sequential import MAX_PAIRS, Favourites, Test
from lab.experiments.suite import Suite, located
from lab.experiments.trial import outlook
from owner import mutation, power
from owner.describe import attempt, finding
from owner.individual import Individual
from owner.lineage import born, find
from owner.plans import Evolution
from owner.screen import one_line, progress, remark

PRACTICE_RUNS = 3  # in each cycle
DESIGN = ("cycles", "pairs", "patch", "from_", "drift", "retry", "lineages", "proposals", "audit")
OWN = "select 1"  # the arm that the real individual follows


@dataclass
class Breeder:
    """The parts that `evolve` plugs into the loop."""

    arena: Arena
    plan: Evolution
    tasks: dict[str, list[str]]
    policy: Policy
    show: Callable[[str], None]
    favourites: dict[str, Favourites] = field(default_factory=dict)

    async def practise(self, lineage: Lineage) -> Event:
        name = CHANCE.choice(self.tasks["practice"])
        task, run = await self.arena.run(lineage.arm, lineage.head, name, CHANCE.getrandbits(48))
        found = {"commit": lineage.head, "task": name, "score": run.reward}
        return found | {"instruction": one_line(task.instruction, 600), "story": run.story}

    async def propose(self, lineage: Lineage, step: Event) -> Event:
        ledger, lab = self.arena.ledger, self.arena.lab
        self.show("practising")
        runs = (
            ledger.once("practised", step | {"n": n}, partial(self.practise, lineage))
            for n in range(PRACTICE_RUNS)
        )
        async for _ in loop.in_order(runs, ledger.jobs):
            pass
        self.show("proposing")
        practice = ledger.lines("practised", arm=lineage.arm, commit=lineage.head)

        async def draft(_: int) -> Event:
            told = propose.brief(lineage, practice, lab.fixed["window"], self.plan.patch)
            async with ledger.purse(lineage.arm, is_run=False) as purse:
                return await propose.propose(lab, lineage, told, self.plan.patch, purse)

        if not lineage.goal:  # a control has no help from the policy
            return await draft(0)
        return await loop.best_of(ledger, step, lineage, draft, self.policy)

    async def vet(self, lineage: Lineage, proposal: Event) -> Event:
        self.show("at the gates")
        async with self.arena.ledger.purse(lineage.arm, is_run=False) as purse:
            return await self.arena.lab.vet(lineage.head, proposal["commit"], purse)

    async def judge(self, lineage: Lineage, step: Event, commit: str) -> Event:
        if lineage.arm.startswith("drift"):
            return {}
        favourites = self.favourites.setdefault(lineage.arm, Favourites(self.tasks["selection"]))
        test, draw = Test(most=self.plan.pairs or MAX_PAIRS), partial(favourites.draw, CHANCE)
        measure, pair = partial(self.arena.score, lineage.arm), [lineage.head, commit]

        def counted(line: Event) -> None:
            favourites.learn(line["task"], line["scores"][1] - line["scores"][0])
            self.show(f"{test.pairs} pairs, {100 * test.effect:+.0f} points")

        await loop.compare(self.arena.ledger, step, pair, test, draw, measure, counted)
        return loop.findings(test)

    async def keep(self, lineage: Lineage, tried: Event) -> Event:
        if lineage.arm != OWN or not all(kept["asked"] for kept in lineage.kept):
            return {"asked": False}
        real, opening = self.arena.lab.individual, self.arena.ledger.opening
        if not lineage.kept and latest(real) == opening["gen"] != lineage.start:
            await asyncio.to_thread(mutation.go_back, Individual(real.root), None, lineage.start)
        if latest(real) == tried["parent"]:
            await mutation.merge(real, tried["commit"], "-Xtheirs")
            with real.journal.locked():
                if latest(real) == tried["parent"]:
                    real.ask("owner", tried["commit"], f"{tried['why']}\nEvolved: {finding(tried)}")
        return {"asked": latest(real) == tried["commit"]}


def latest(individual: Individual) -> str:
    """What runs, or will once the pending requests have passed."""
    state = individual.journal.read()
    return state.asks[-1]["commit"] if state.asks else state.commit


async def climb(arena: Arena, plan: Evolution) -> Event:
    """The lineages take their cycles in turn, so that a budget that ends early ends for all."""
    ledger, kinds = arena.ledger, ["select", *["drift"] * plan.drift]
    arms = [f"{kind} {n}" for n in range(1, plan.lineages + 1) for kind in kinds]
    start, tasks, done = ledger.opening["start"], arena.suite.split(), 0
    lineages = [Lineage(arm, start, "evolve" if "select" in arm else "") for arm in arms]
    policy = Policy(arena.lab.individual, plan.proposals > 1)
    most = plan.pairs or MAX_PAIRS
    remark(f"Each comparison, of up to {most} pairs, {outlook(most)}.")
    with progress("Evolving", plan.cycles * len(arms)) as show, suppress(Spent):
        breeder = Breeder(arena, plan, tasks, policy, lambda doing: show(done, doing))
        for done, lineage in enumerate(lineages * plan.cycles):  # noqa: B007
            ledger.held_runs = audit.runs_needed(ledger, audit.points(lineages))
            tried = await loop.cycle(ledger, lineage, breeder)
            policy.learn(tried)
            remark(f"{lineage.arm}, cycle {tried['cycle']}: {attempt(tried, 100)}")
    return {"points": audit.points(lineages)}


def begin(individual: Individual, plan: Evolution, start: str, suite: Suite) -> Event:
    suite.split()
    for name in individual.files(start):
        held = any((individual.root / name).is_relative_to(path) for path in individual.hidden)
        require(not held, "The suite is part of the agent's repository, where it can read it.")
    design = {key.rstrip("_"): getattr(plan, key) for key in DESIGN}
    design |= {"kind": "evolve", "model": individual.settings().model, "suite": located(plan.suite)}
    return resumed(individual, design, start=start)


async def evolve(individual: Individual, plan: Evolution, start: str) -> Ledger:
    async with prepared(individual, plan, partial(begin, individual, plan, start)) as arena:
        ledger = arena.ledger
        climbed = await ledger.once("climbed", {}, partial(climb, arena, plan))
        ledger.held_runs = 0
        await audit.audit(arena, climbed["points"])
        conclusion = audit.results(ledger)["conclusion"]
        ledger.note("experiment.ended", tokens=ledger.spent.total(), conclusion=conclusion)
        return ledger


def settle(individual: Individual) -> None:
    """Wait until the real individual has answered what it was asked, if it can by itself."""
    state = individual.journal.read()
    if power.pid(individual) and not individual.settings().approve:
        with power.waiting_on(individual, "The request waits in the journal.") as events:
            while state.asks or state.probation:
                next(events)


def command(individual: Individual, plan: Evolution) -> tuple[Event, str]:
    state = born(individual)
    if plan.report:
        if not (opening := last_opening(individual, {"kind": "evolve"})):
            raise Refusal("Nothing has evolved yet. Run: ./inv evolve")
        return report.report(Ledger(individual, opening), report.folder(individual, plan.out))
    start = find(state, plan.from_) if plan.from_ else state.commit
    folder = report.folder(individual, plan.out)
    with alone(individual, "evolve", "It is evolving already. See: ./inv evolve --report"):
        ledger = asyncio.run(evolve(individual, plan, start))
    if ledger.lines("tried", asked=True):
        settle(individual)
    return report.report(ledger, folder)

"""The parts that `improve` plugs into the loop, for one goal."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from statistics import fmean

from pygit2 import Tree

from kernel import Body, Event, Refusal, require
from lab.experiments import loop
from lab.experiments.ledger import Ledger
from lab.experiments.loop import Lineage
from lab.experiments.policy import Policy, traits
from lab.experiments.propose import MAX_WHY, PROPOSAL_SECONDS
from lab.experiments.run import Lab, Player, Spent, Visitor
from lab.improve import numbers, verdict
from lab.improve.workshop import Workshop
from lab.improve.worktree import Worktree
from lab.offspring import Crashed
from owner import reading
from owner.describe import attempt
from owner.screen import one_line

ELSEWHERE = "\n\nJust now your tools work in your owner's project, not in your own code."
USELESS = ("mutate", "request", "schedule")  # there; a small model would spend its turn on them
SHOWN_TRIES, SHOWN_FILES = 20, 12


class Worker(Player):
    async def consult(self, body: Body, request: Event) -> Event:
        tools = [tool for tool in request.get("tools", []) if tool.get("name") not in USELESS]
        return await super().consult(body, request | {"tools": tools})


class Night:
    def __init__(
        self, lab: Lab, ledger: Ledger, shop: Workshop, policy: Policy, measuring: asyncio.Lock
    ) -> None:
        self.lab, self.ledger, self.shop, self.goal = lab, ledger, shop, shop.goal
        self.policy, self.measuring = policy, measuring
        self.lineage = Lineage(self.goal.name, shop.start, f"{shop.project.root}:{self.goal.name}")
        names = (f"{self.goal.name}.{n}" for n in range(ledger.opening["proposals"]))
        self.desks = [Worktree(shop.project, name) for name in names]  # where the agent works
        self.unit, self.value, self.noise = "", 0.0, 0.0  # the value is the head's
        self.show: Callable[[str], None] = lambda _: None

    async def measure(self, commit: str, *_: object, timed: bool = True) -> float:
        """One at a time, so that no measurement slows another."""
        async with self.measuring:
            if timed and self.ledger.seconds_left() <= 0:
                raise Spent
            return numbers.in_unit(await self.shop.measure(commit), self.unit)

    async def begin(self) -> Event:
        work = partial(baseline, self.shop, self.measuring)
        found = await self.ledger.once("measured", {"arm": self.goal.name}, work)
        self.unit, self.value = found["unit"], fmean(found["values"])
        self.noise = verdict.noise_of(found["values"])
        return found

    def brief(self) -> str:
        goal, window = self.goal, self.lab.fixed["window"]
        room = min(4, max(1, window // 8000))
        paths = (str(entry.path) for entry in self.shop.bench.repository.index)
        files = list(islice(filter(goal.editable, paths), SHOWN_FILES * room + 1))
        files[SHOWN_FILES * room :] = ["and more"] * (len(files) > SHOWN_FILES * room)
        aim = f"{f'`{goal.key}`' if goal.key else 'the last number'} gets {goal.direction.lower()}"
        lines = [f"Make one small change to this project, so that {aim} in what this prints:"]
        lines += [goal.metric, f"It is now {self.value:.6g} {self.unit}".strip() + "."]
        lines += [f"This must still pass: {goal.guard}"] * bool(goal.guard)
        editable = ", ".join(goal.paths) or "source files"
        lines += [f"You may change only {editable}: {', '.join(files) or 'new ones'}."]
        tries = self.policy.tries_of(self.lineage.goal)[-SHOWN_TRIES * room // 4 :]
        lines += ["Tried before:"] * bool(tries)
        lines += [f"- {attempt(tried, 100 * room)}" for tried in tries]
        lines += [goal.hint] * bool(goal.hint)
        return "\n".join([*lines, "When it is changed, say in one line what you changed."])

    async def draft(self, n: int) -> Event:
        desk, head, why, story = self.desks[n], self.lineage.head, "", ""
        stage = await self.lab.stage(self.ledger.opening["generation"])
        await asyncio.to_thread(desk.reset, head, self.shop.links)
        cage = self.shop.cage(desk)
        cage.env["PHARATE_INSTRUCTIONS"] = self.lab.individual.instructions() + ELSEWHERE
        try:
            async with self.ledger.purse(self.goal.name, is_run=False) as purse:
                with stage.scratch() as root:
                    one = Visitor(stage, root, {}, [])
                    one.visit(desk.path, str(desk.path), cage)
                    worker = Worker(one, self.lab.models.call, purse)
                    await worker.answer(self.brief(), PROPOSAL_SECONDS)
                    said = next(reading.latest(one.journal, "reply", "body"), {}).get("text", "")
                    story = one.story(0)
            why = one_line(said.replace("\0", ""), MAX_WHY)
            commit, changed = await asyncio.to_thread(desk.commit, head, why)
            diff = desk.repository.diff(head, commit)
            tried = [t for t in self.lineage.tries if "commit" in t and t["parent"] == head]
            trees = [desk.repository[t["commit"]].peel(Tree).id for t in tried]
            require(desk.repository[commit].peel(Tree).id not in trees, "This was tried before.")
        except (Refusal, Crashed) as miss:
            return {"why": why, "miss": one_line(miss, MAX_WHY), "story": story}
        return {"commit": commit, "why": why, "changed": changed, "action": traits(diff, why)}

    async def propose(self, lineage: Lineage, step: Event) -> Event:
        self.show(f"{self.goal.name}: the agent works")
        return await loop.best_of(self.ledger, step, lineage, self.draft, self.policy)

    async def vet(self, lineage: Lineage, proposal: Event) -> Event:
        if frozen := [path for path in proposal["changed"] if not self.goal.editable(path)]:
            return {"gate": "paths", "output": f"These may not change: {', '.join(frozen[:9])}"}
        self.show(f"{self.goal.name}: the guard")
        try:
            async with self.measuring:
                await self.shop.guard(proposal["commit"])
        except Refusal as refusal:
            return {"gate": "guard", "output": str(refusal)}
        return {}

    async def steady(self, commit: str) -> Event:
        values = [await self.measure(commit)]
        if self.goal.sign * (values[0] - self.value) > 0:
            values.append(await self.measure(commit))
        return {"values": values}

    async def weigh(self, step: Event, commit: str) -> Event:
        sign = self.goal.sign
        if not self.noise:
            line = await self.ledger.once("measured", step, partial(self.steady, commit))
            if not (noise := verdict.noise_of(values := line["values"])):
                gain = sign * (values[0] - self.value)
                word = "better" if gain > 0 else "worse" if gain else "undecided"
                return {"verdict": word, "before": self.value, "after": values[0]}
            self.noise = noise
        test, pair = verdict.noisy_test(), [self.lineage.head, commit]
        apart = partial(verdict.difference, noise=sign * self.noise)

        def counted(_: Event) -> None:
            self.show(f"{self.goal.name}: {test.pairs} pairs")

        await loop.compare(self.ledger, step, pair, test, lambda: "", self.measure, counted, apart)
        before, after = loop.means(self.ledger, step, test)
        return {"verdict": test.verdict, "pairs": test.pairs, "before": before, "after": after}

    async def judge(self, lineage: Lineage, step: Event, commit: str) -> Event:
        async def judged() -> Event:
            self.show(f"{self.goal.name}: measuring")
            try:
                found = await self.weigh(step, commit)
            except Refusal as refusal:
                found = {"verdict": "failed", "gate": "metric", "output": str(refusal)}
            return {"found": found, "noise": self.noise}

        line = await self.ledger.once("judged", step, judged)
        self.noise, found = line["noise"], line["found"]
        self.value = found["after"] if found["verdict"] == "better" else self.value
        return found

    async def keep(self, lineage: Lineage, tried: Event) -> Event:
        self.shop.project.advance(self.goal.branch, tried["parent"], tried["commit"])
        return {}

    async def conclude(self, base: str) -> Event:
        """A fresh comparison of the whole branch, as what was selected on is biased."""
        if (head := self.lineage.head) == base:
            return {"before": self.value, "after": self.value, "interval": [0, 0], "pairs": 0}
        pairs, measure = [], partial(self.measure, timed=False)
        while len(pairs) < (verdict.FINAL_PAIRS if self.noise else 1):
            pairs.append((await loop.side_by_side([base, head], "", measure))["scores"])
            self.noise = self.noise or abs(pairs[-1][1] - self.value)
        return verdict.summary(pairs) | {"pairs": len(pairs)}


async def baseline(
    shop: Workshop, measuring: asyncio.Lock, runs: int = verdict.BASELINE_RUNS
) -> Event:
    """The metric at the start, several times over, once the guard has passed there."""
    async with measuring:
        try:
            await shop.guard(shop.start)
        except Refusal as refusal:
            raise Refusal(f"The guard fails before any change:\n{refusal}") from None
        began = time.monotonic()
        readings = [await shop.measure(shop.start) for _ in range(runs)]
    values = [numbers.in_unit(each, readings[0][1]) for each in readings]
    return {"values": values, "unit": readings[0][1], "seconds": (time.monotonic() - began) / runs}

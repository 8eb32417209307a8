"""`improve`: find goals, measure them, or share a night among them."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from statistics import fmean

from kernel import Event
from lab.experiments import arena, loop, run
from lab.experiments.ledger import Ledger, alone, resumed
from lab.experiments.policy import Policy
from lab.experiments.run import Spent
from lab.improve import goals, publish, verdict
from lab.improve.goals import Goal
from lab.improve.init import initialise
from lab.improve.night import Night, baseline
from lab.improve.project import Project
from lab.improve.workshop import tidy, workshop
from owner.describe import attempt, improvement
from owner.individual import Individual
from owner.plans import Improvement
from owner.screen import progress, remark


def measured(goal: Goal, found: Event) -> str:
    values, noise = found["values"], verdict.noise_of(found["values"])
    spread = f"noisy: standard deviation {noise:.3g}, from {min(values):.6g} to {max(values):.6g}"
    level = f"{fmean(values):.6g} {found['unit']}".strip()
    runs = f"{len(values)} runs of {found['seconds']:.2g} s"
    return f"{goal.name}: {level}; {spread if noise else 'steady'} in {runs}"


async def measure(
    individual: Individual, project: Project, chosen: list[Goal]
) -> tuple[Event, str]:
    facts = {}
    for goal in chosen:
        remark(f"Measuring {goal.name} ...")
        shop = await workshop(individual, project, goal, project.head)
        facts[goal.name] = found = await baseline(shop, asyncio.Lock())
        found |= {"mean": fmean(found["values"]), "noise": verdict.noise_of(found["values"])}
    return facts, "\n".join(measured(goal, facts[goal.name]) for goal in chosen)


async def share(ledger: Ledger, nights: list[Night], policy: Policy) -> None:
    """Cycle after cycle, on the goal that the policy picks. After a kill, it catches up first."""
    for night in nights:
        for _ in ledger.lines("tried", arm=night.goal.name):
            await loop.cycle(ledger, night.lineage, night)
    cycles, idle = ledger.opening["cycles"], list(nights)

    def done() -> int:
        return sum(len(night.lineage.tries) for night in nights)

    def begun(night: Night) -> bool:
        return len(ledger.lines("proposed", arm=night.goal.name)) > len(night.lineage.tries)

    async def work() -> None:
        while idle and done() + len(nights) - len(idle) < cycles:
            idle.sort(key=lambda night: (not begun(night), len(night.lineage.tries)))
            states = [night.lineage.state() for night in idle]
            night = idle.pop(0 if begun(idle[0]) else policy.choose(states))
            night.show = lambda words: show(done(), words)
            policy.learn(tried := await loop.cycle(ledger, night.lineage, night))
            remark(f"{night.goal.name}, cycle {tried['cycle']}: {attempt(tried, 100)}")
            idle.append(night)

    with progress("Improving", cycles) as show, suppress(Spent):
        async for _ in loop.in_order((work() for _ in range(ledger.jobs)), ledger.jobs):
            pass


async def result(night: Night, base: str) -> Event:
    goal, lineage = night.goal, night.lineage
    if moved := lineage.head != base:
        remark(f"Comparing {goal.name} afresh ...")
    found = await night.conclude(night.shop.project.bring(base))
    found |= {"goal": goal.name, "unit": night.unit, "base": base, "commit": lineage.head}
    found |= {"lower": goal.sign < 0}
    found |= {"kept": len(lineage.kept), "tried": len(lineage.tries)}
    return found | {"branch": goal.branch if moved else None}


async def improve(
    individual: Individual, project: Project, chosen: list[Goal], plan: Improvement
) -> list[Event]:
    until = arena.checked(individual, plan)
    design = {"kind": "improve", "model": individual.settings().model, "project": str(project.root)}
    design |= {"cycles": plan.cycles, "proposals": plan.proposals}
    design |= {"goals": list(map(asdict, chosen))}
    design |= {"head": project.head, "clone": project.id}
    spans = {goal.name: project.span(goal.branch) for goal in chosen}
    generation = individual.journal.read().commit or await individual.in_repository("head")
    policy = Policy(individual, len(chosen) > 1 or plan.proposals > 1)
    async with run.opened(individual) as lab:
        opening = resumed(individual, design, spans=spans, generation=generation)
        (ledger := Ledger(individual, opening)).limit(plan.budget, until, plan.jobs or 1)
        nights, measuring, spans = [], asyncio.Lock(), opening["spans"]
        for goal in chosen:
            shop = await workshop(individual, project, goal, spans[goal.name][1])
            nights.append(night := Night(lab, ledger, shop, policy, measuring))
            remark(measured(goal, found := await night.begin()))
            ledger.until -= 2 * found["seconds"] * (verdict.FINAL_PAIRS if night.noise else 1)
        tidy(project, [night.shop for night in nights])
        await share(ledger, nights, policy)
        results = [await result(night, spans[night.goal.name][0]) for night in nights]
        ledger.note("experiment.ended", tokens=ledger.spent.total(), results=results)
        return [found | {"tokens": ledger.spent[found["goal"]]} for found in results]


def command(individual: Individual, path: str, plan: Improvement) -> tuple[Event, str]:
    project = Project(individual, path)
    individual.journal.read()
    with alone(individual, project.folder.name, "That project is being improved already."):
        if plan.init:
            return asyncio.run(initialise(individual, project))
        chosen = goals.chosen(project.root, plan)
        if plan.measure:
            return asyncio.run(measure(individual, project, chosen))
        if plan.pr:
            publish.check_ready(project, chosen)
        results, lines = asyncio.run(improve(individual, project, chosen, plan)), []
    for goal, found in zip(chosen, results, strict=True):
        where = f", on the branch {goal.branch}" if found["branch"] else ""
        lines.append(f"{goal.name}: {improvement(found)}")
        cost = f"{found['tokens']:,} tokens"
        lines.append(f"  kept {found['kept']} of {found['tried']} tries for {cost}{where}")
        if plan.pr and found["branch"]:
            found["pull_request"] = publish.pull_request(project, goal, found)
            lines.append(f"  {found['pull_request']}")
    return results[0] | {"goals": results}, "\n".join(lines)

"""`trial`: is one generation better than another? Also the judge of the kernel's `trial` gate.

usage: python -m lab.experiments.trial BASE CANDIDATE
"""

import asyncio
import re
import sys
import time
from contextlib import suppress
from functools import partial

from kernel import Event, Refusal, require
from lab.experiments import loop
from lab.experiments.arena import Arena, prepared
from lab.experiments.ledger import spare_today
from lab.experiments.run import Spent
from lab.experiments.sequential import Test, detectable
from lab.experiments.suite import located
from owner import mutation, reading
from owner.describe import finding, generation
from owner.individual import Individual
from owner.lineage import born, find
from owner.plans import Trial, Trials
from owner.screen import progress, remark, say, several

PAIRS = 100
RUN_TOKENS = 8000  # a guess, until this model has had a trial


def usual_run(individual: Individual, opening: Event) -> float:
    """Tokens, going by the last trial of this model on this suite."""
    for line in reading.latest(individual.journal, "experiment.ended"):
        if line.get("pairs") and all(line.get(key) == opening[key] for key in ("model", "suite")):
            return max(1, line["tokens"] / line["pairs"] / 2)
    return RUN_TOKENS


def outlook(pairs: int) -> str:
    if gain := detectable(pairs):
        return f"can detect a gain of about {100 * gain:.0f} points, four times in five"
    return "cannot be counted on to detect any gain"


async def contest(arena: Arena, pair: list[str], most: int) -> Event:
    ledger, names, started = arena.ledger, arena.suite.names, time.monotonic()
    each, tokens = usual_run(arena.lab.individual, ledger.opening), ledger.left()
    affordable = min(most, int(tokens / each / 2))
    remark(
        f"{several(len(names), 'task')}; {tokens:,} tokens, at about {each:,.0f} a run. "
        f"About {affordable} pairs {outlook(affordable)}."
    )
    test = Test(detectable(affordable) or 1, False, most)
    draw, measure = partial(loop.CHANCE.choice, names), partial(arena.score, "trial")
    with progress("Trial", most) as show, suppress(Spent):

        def counted(_: Event) -> None:
            show(test.pairs, f"{100 * test.effect:+.0f} points")

        await loop.compare(ledger, {}, pair, test, draw, measure, counted)
    found = loop.findings(test) | {"base": pair[0], "candidate": pair[1]}
    found["scores"] = [round(mean, 4) for mean in loop.means(ledger, {}, test)] or None
    found |= {"tokens": ledger.spent.total(), "seconds": round(time.monotonic() - started, 1)}
    found |= {"cut_short": not test.done, "skipped": arena.suite.skipped}
    found |= {key: ledger.opening[key] for key in ("model", "suite")}
    ledger.note("experiment.ended", **found | {"skipped": len(found["skipped"])})
    return found


async def trial(individual: Individual, pair: list[str], means: Trials) -> Event:
    opening = {"kind": "trial", "model": individual.settings().model, "suite": located(means.suite)}
    opening |= {"base": pair[0], "candidate": pair[1]}
    begin = partial(individual.journal.append, "owner", "experiment.started", **opening)
    async with prepared(individual, means, lambda _: begin()) as arena:
        arena.ledger.budget = means.budget or individual.settings().trial_tokens
        for commit in pair:
            await arena.lab.stage(commit)
        return await contest(arena, pair, means.pairs or PAIRS)


def told(individual: Individual, found: Event) -> str:
    names = [generation(individual.journal.state, found[side]) for side in ("base", "candidate")]
    lines = [f"{names[1]} against {names[0]}: {finding(found)}"]
    if scores := found["scores"]:
        lines += [f"The candidate scored {scores[1]:.0%}, and the base {scores[0]:.0%}."]
    short = " The budget or the time ran out first." * found["cut_short"]
    lines += [f"It cost {found['tokens']:,} tokens and {found['seconds']:,.0f} s.{short}"]
    return "\n".join(lines)


async def named(individual: Individual, name: str) -> str:
    """A generation, the workspace, or a candidate that some experiment has tried."""
    if name.lower() == "workspace":
        return (await mutation.commit_workspace(individual, ""))[0]
    try:
        return find(individual.journal.state, name)
    except Refusal:
        with suppress(KeyError, ValueError):
            if re.fullmatch("[0-9a-f]{7,40}", name.lower()):
                return str(individual.repository.revparse_single(f"{name}^{{commit}}").id)
        raise


async def choose(individual: Individual, plan: Trial) -> list[str]:
    """By default, the workspace against the running generation, or that against its parent."""
    state = born(individual)
    name = plan.candidate or (state.commit if plan.base else "workspace")
    candidate = await named(individual, name)
    if plan.base:
        return [await named(individual, plan.base), candidate]
    if candidate not in state.lineage:
        return [state.commit, candidate]
    lone = "There is nothing to compare: change the workspace, or give --base and --candidate."
    require(parent := state.lineage[candidate]["parent"], lone)
    return [parent, candidate]


def command(individual: Individual, plan: Trial) -> tuple[Event, str]:
    require(not (plan.instruction or plan.verify or plan.solved), "Those options need --add.")
    found = asyncio.run(trial(individual, asyncio.run(choose(individual, plan)), plan))
    return found, told(individual, found)


def gate(base: str, candidate: str) -> None:
    individual = Individual()
    individual.journal.read()
    means = Trials(suite=individual.settings().suite)
    found = asyncio.run(trial(individual, [base, candidate], means))
    say(told(individual, found))
    enough = found["pairs"] and (not found["cut_short"] or spare_today(individual) > RUN_TOKENS * 4)
    require(enough, "Today's budget ran out before the trial had its own.")
    say(f"trial: {found['verdict']}")


if __name__ == "__main__":
    try:
        gate(*sys.argv[1:])
    except Refusal as refusal:
        sys.exit(str(refusal))

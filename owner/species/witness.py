"""`witness`: try someone's offer as a stranger would, and write a report that is ready to post."""

import asyncio
import os
import platform
import re
from contextlib import suppress

import pygit2

from kernel import STAND_IN, Event, Refusal, require
from lab.experiments import run, trial
from lab.experiments.run import Purse
from owner.describe import finding
from owner.individual import Individual
from owner.lineage import changes
from owner.plans import Witnessing
from owner.screen import fenced, one_line, remark, report
from owner.settings import Settings
from owner.species import remote

MAX_OUTPUT = 3000


async def as_a_stranger(individual: Individual, base: str, commit: str) -> Event:
    """Every gate, and probation: with an empty journal, default settings, and the stand-in."""
    own = individual.settings()
    fresh = vars(Settings(organ_hosts=own.organ_hosts, check_seconds=own.check_seconds))
    async with run.opened(individual, **fresh) as lab:
        found = await lab.vet(base, commit, Purse(fresh["turn_tokens"], lambda _: None))
    if "output" in found:  # the throwaway's folders are nobody's business
        here = rf"{re.escape(str(individual.derived))}(/tmp/\w+/\.pharate)*(/generations/\w+)?"
        output = re.sub(here, ".", found["output"]).replace(str(individual.root), ".")
        found["output"] = output.replace(os.path.expanduser("~/"), "~/")[-MAX_OUTPUT:]
    return found


def measurements(
    individual: Individual, vetted: Event, found: Event | None, model: str
) -> list[str]:
    where = f"{platform.system()} {platform.machine()}, under {individual.cage}"
    lines = [
        f"Gates, with an empty journal on {where}: passed {', '.join(vetted['passed']) or 'none'}."
    ]
    if "gate" in vetted:
        lines.append(f"Refused at {vetted['gate']}.")
    else:
        lines.append("It hardened on probation, against the stand-in.")
    if found:
        scripted = " (a script)" * (model == STAND_IN)
        return [*lines, f"Trial on {one_line(model, 80)}{scripted}: {finding(found)}."]
    return [*lines, "No trial was run, so nothing shows that it is better."]


def find(individual: Individual, branch: str, source: str) -> str:
    """A branch here, or else one of the species or of `source`, or else any commit here."""

    def local(name: str) -> str:
        with suppress(KeyError, ValueError, pygit2.GitError):
            if not source:
                return str(individual.repository.revparse_single(f"{name}^{{commit}}").id)
        return ""

    require(
        pygit2.reference_is_valid_name(f"refs/heads/{branch}"), f"{branch!r} is no branch's name."
    )
    try:
        return local(f"refs/heads/{branch}") or remote.fetch(
            individual, source or "origin", branch, "refs/pharate/witnessed"
        )
    except Refusal:
        if commit := local(branch):
            return commit
        raise


async def examine(individual: Individual, branch: str, plan: Witnessing) -> Event:
    require(await individual.find_cage() != "none", "A stranger's code runs only in a cage.")
    commit, species = find(individual, branch, plan.remote), remote.species(individual)
    require(base := individual.base(commit, species), f"{branch} has nothing of the species.")
    remark(f"Putting {commit[:8]} through the gates ...")
    facts = {"commit": commit, "base": base, "trial": None}
    facts |= await as_a_stranger(individual, base, commit)
    if plan.trial and "gate" not in facts:
        facts["trial"] = await trial.trial(individual, [base, commit], plan)
    return facts


def witness(individual: Individual, branch: str, plan: Witnessing) -> None:
    individual.journal.read()
    facts = asyncio.run(examine(individual, branch, plan))
    stats = changes(individual, facts["base"], facts["commit"]).stats
    told = measurements(individual, facts, facts["trial"], individual.settings().model)
    parts = [
        f"### Witnessed {facts['commit'][:12]}, on the species at {facts['base'][:12]}",
        fenced(stats.format(pygit2.enums.DiffStatsFormat.FULL, 80)[-MAX_OUTPUT:]),
        "\n".join(f"- {line}" for line in told),
        *([fenced(facts["output"])] if "gate" in facts else []),
    ]
    report(facts | {"report": (text := "\n\n".join(parts))}, text, plan.json)
    require("gate" not in facts, f"The offer was refused at {facts.get('gate')}.")

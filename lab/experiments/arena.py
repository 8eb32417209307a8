"""What `trial` and `evolve` share: a suite, somewhere to run it, a ledger and a progress bar."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from kernel import Event, require
from lab.experiments import run, suite
from lab.experiments.harbor import Task
from lab.experiments.ledger import Ledger, deadline, spare_today
from lab.experiments.run import Lab, Purse, Run
from owner.individual import Individual
from owner.plans import Means, Trials

MOST = {"jobs": 256, "pairs": 100_000, "budget": 10**15, "cycles": 1000, "lineages": 32}
MOST |= {"audit": 10_000, "proposals": 16}
JOBS = 2  # so that a pair's two runs meet the provider in the same mood


@dataclass
class Arena:
    lab: Lab
    suite: suite.Suite
    ledger: Ledger
    play: Callable[[str, Task, Purse], Awaitable[Run]]

    async def run(self, arm: str, commit: str, name: str, seed: int) -> tuple[Task, Run]:
        async with self.ledger.purse(arm) as purse:
            with self.suite.task(self.lab.individual, name, seed) as task:
                return task, await self.play(commit, task, purse)

    async def score(self, arm: str, commit: str, name: str, seed: int) -> float:
        return (await self.run(arm, commit, name, seed))[1].reward


def checked(individual: Individual, means: Means) -> float:
    """Refuse what is out of range, and give the deadline."""
    for name, most in MOST.items():
        given = getattr(means, name, None)
        require(given is None or 0 < given <= most, f"--{name} is from 1 to {most:,}.")
    spent = "Today's budget is too nearly spent for an experiment. Raise day_tokens, or wait."
    require(spare_today(individual) > 0, spent)
    return deadline(means.until)


@asynccontextmanager
async def prepared(
    individual: Individual, means: Trials, begin: Callable[[suite.Suite], Event]
) -> AsyncIterator[Arena]:
    """Nothing is written to the journal until all is in order. `begin` gives the first line."""
    until, jobs = checked(individual, means), JOBS
    async with run.opened(individual) as lab, AsyncExitStack() as stack:
        tasks, play = suite.load(individual, means.suite), lab.run
        if means.cluster:
            from lab.experiments.cluster import Cluster

            cluster = await stack.enter_async_context(Cluster.reach(lab, means.cluster))
            play, jobs = cluster.run, cluster.size
        ledger = Ledger(individual, begin(tasks))
        ledger.limit(means.budget, until, means.jobs or jobs)
        yield Arena(lab, tasks, ledger, play)

"""One run: a throwaway individual of one generation meets one task, and is then verified."""

import asyncio
import fcntl
import shutil
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import kernel
from kernel import Body, Cage, Event, Provider, Refusal, State, cost, encode, now, require
from lab.experiments.harbor import Task
from lab.experiments.scene import Scene
from lab.offspring import Crashed, Offspring, OneChance, Unattended, live_until
from owner import locks, reading
from owner.describe import describe
from owner.individual import Individual
from owner.providers import Providers
from owner.screen import one_line, remark

STORY_LINES, STORY_WIDTH = 6, 200


class Spent(Exception):
    """The budget ran out. What was under way counts for neither side."""


@dataclass
class Purse:
    """A slice of the parent's budget."""

    tokens: int
    charge: Callable[[Event], None]  # takes each call's usage, however the call ends
    spent: int = 0


@dataclass
class Run:
    reward: float
    tokens: int
    story: str  # what the agent did, for it to learn from; never what the verifier said


class Borrower(Unattended):
    """A kernel that spends from a purse, and holds no outage against its body."""

    def __init__(self, individual: Individual, provider: Provider, purse: Purse) -> None:
        super().__init__(individual, provider)
        self.purse, self.broke = purse, False
        self.started = self.last_try = time.monotonic()

    async def record(self, kind: str, **fields: Any) -> None:
        if fields.get("usage"):
            self.purse.spent += cost(fields["usage"])
            self.purse.charge(fields["usage"])
        if kind == "kernel.stalled":
            remark(f"Waiting: {fields['reason']}")
        if kind != "model.dropped":  # which would count against the turn's limit
            await super().record(kind, **fields)

    async def call_model(self, body: Body, request: Event, url: str) -> Event:
        if self.purse.spent >= self.purse.tokens:
            self.broke = True
            raise Spent
        self.last_try = time.monotonic()
        return await super().call_model(body, request, url)

    async def consult(self, body: Body, request: Event) -> Event:
        self.last_try = asked = time.monotonic()
        result = await super().consult(body, request)
        self.started += self.last_try - asked
        return result

    async def work(self, done: Callable[[State], object], seconds: float = float("inf")) -> None:
        def over(state: State) -> object:
            late = time.monotonic() - self.started > seconds and not (self.body and self.body.call)
            return late or self.broke or done(state)

        await live_until(self, over)
        if self.broke:
            raise Spent

    async def answer(self, text: str, seconds: float) -> None:
        seq = self.journal.append("owner", "message", text=text)["seq"]
        await self.work(lambda state: seq not in state.waiting, seconds)


class Player(Borrower, OneChance):
    """For a body that has one message to answer."""


class Examiner(Borrower):
    """For one candidate. Whatever its body asks for on probation would be taken for its fate."""

    def write_for(self, body: Body, frame: Event, state: State) -> Event:
        require(frame["type"] != "mutate", "There is no mutating here.")
        return super().write_for(body, frame, state)


def remembered(conversation: list[list[str]]) -> list[bytes]:
    lines = []
    for said, answered in conversation:
        stamp, seq = {"ts": now(), "gen": ""}, len(lines) + 1
        lines.append({"seq": seq, **stamp, "by": "owner", "type": "message", "text": said})
        lines.append({"seq": seq + 1, **stamp, "by": "body", "type": "reply", "text": answered})
        lines[-1]["upto"] = seq
    return list(map(encode, lines))


class Visitor(Offspring):
    """An individual whose tools work in another folder: a task's, or a project's."""

    def __init__(self, stage: Individual, root: Path, terms: Event, past: list[bytes]) -> None:
        super().__init__(stage, root, stage.journal.state.commit, terms, past)
        self.generations, self.organs = stage.generations, stage.organs

    def visit(self, folder: Path, seen_as: str, place: Cage) -> None:
        self.workspace = folder
        self.place = replace(place, env=place.env | {"PHARATE_WORKSPACE": seen_as})

    def body_cage(self, state: State, settings: kernel.Settings) -> Cage:
        own, place = super().body_cage(state, settings), self.place
        path = ":".join(filter(None, [own.env["PATH"], place.env.get("PATH")]))
        env = own.env | place.env | {"HOME": self.home, "PATH": path}
        reads, writes = [*own.reads, *place.reads], [*own.writes, *place.writes]
        return replace(own, reads=reads, writes=writes, env=env, shown=place.shown)

    async def tend_workspace(self) -> None:
        """It is no repository of the agent's code."""

    async def take_commit(self, commit: str) -> None:
        raise Refusal("There is no mutating here.")

    def story(self, after: int) -> str:
        told = ("tool.called", "tool.result", "reply")
        lines = [e for e in reading.since(self.journal, after) if e["type"] in told]
        lines[STORY_LINES - 2 : -2] = []
        state = self.journal.state
        return "\n".join(f"{e['type']}: {one_line(describe(e, state), STORY_WIDTH)}" for e in lines)


class Lab:
    """Runs generations on this machine, on its individual's model."""

    def __init__(self, individual: Individual, folder: Path, changes: Event) -> None:
        self.individual, self.folder = individual, folder
        self.fixed = vars(individual.settings()) | changes  # an experiment's model never changes
        self.models = Providers(individual, lambda: self.fixed["window"])
        self.stages: dict[str, Offspring] = {}
        self.staging = defaultdict[str, asyncio.Lock](asyncio.Lock)

    def offspring(self, root: Path, commit: str) -> Offspring:
        return Offspring(self.individual, root, commit, self.fixed)

    async def stage(self, commit: str) -> Offspring:
        """A generation's code and organs, laid out once, where no kernel prunes them."""
        async with self.staging[commit]:
            if commit not in self.stages:
                self.stages[commit] = self.offspring(self.folder / commit, commit)
            await self.stages[commit].lay_out(commit)
        return self.stages[commit]

    async def vet(self, parent: str, commit: str, purse: Purse) -> Event:
        """The ordinary gates and probation, in a throwaway. What has `passed`, and any refusal."""
        with self.individual.scratch() as root:
            one = self.offspring(root, parent)
            one.ask("owner", commit, "An experiment proposes it.")
            await Examiner(one, self.models.call, purse).work(lambda s: not (s.asks or s.probation))
            found: Event = {"passed": {}}
            for line in reading.since(one.journal, 0):
                match line["by"], line["type"]:
                    case "kernel", "gate.passed":
                        found["passed"][line["gate"]] = line["ms"]
                    case "kernel", "mutation.rejected":
                        found |= {"gate": line["gate"], "output": line["output"]}
                    case "kernel", "generation.rolled_back":
                        found |= {
                            "gate": "probation",
                            "output": f"{line['reason']}\n{line['stderr']}",
                        }
        return found

    async def run(self, commit: str, task: Task, purse: Purse, terms: Event | None = None) -> Run:
        stage, url = await self.stage(commit), self.fixed["url"]
        await self.models.warm_up(url, self.individual.key(url))  # on nobody's clock
        with stage.scratch() as root:
            one = Visitor(stage, root, terms or {}, remembered(task.conversation))
            scene = Scene(task, root / "scene", one)
            one.visit(scene.folder / "app", scene.path(task.workdir), scene.cage())
            before = one.journal.state.seq
            try:
                await Player(one, self.models.call, purse).answer(
                    task.instruction, task.agent_seconds
                )
            except Crashed as crash:
                return Run(0, purse.spent, f"The body crashed. {str(crash)[-2 * STORY_WIDTH :]}")
            reward, _ = await scene.verify()
            return Run(reward, purse.spent, one.story(before))


@contextmanager
def workplace(individual: Individual) -> Iterator[Path]:
    """A temp folder outside the checkout: inside, a task's tools would find Pharate's settings."""
    (labs := individual.cache / "labs").mkdir(0o700, parents=True, exist_ok=True)
    individual.hidden = [*individual.hidden, labs]
    for left in labs.glob("*/lock"):  # by a process that was killed
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > 60 and not locks.held(left):
                shutil.rmtree(left.parent, ignore_errors=True)
    with (
        TemporaryDirectory(dir=labs, ignore_cleanup_errors=True) as folder,
        Path(folder, "lock").open("w") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(folder)


@asynccontextmanager
async def opened(individual: Individual, **changes: object) -> AsyncIterator[Lab]:
    individual.cage = individual.cage or await individual.find_cage()
    async with AsyncExitStack() as stack:
        lab = Lab(individual, stack.enter_context(workplace(individual)), changes)
        stack.push_async_callback(lab.models.aclose)
        yield lab

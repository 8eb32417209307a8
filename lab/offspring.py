"""Throwaway individuals that live inside this process: for the smoke run, and for experiments."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from kernel import Body, Event, Kernel, State, decode, encode, now, require
from owner.individual import Individual
from owner.settings import Settings

UNATTENDED: Event = {"day_tokens": 10**15, "approve": False, "trial": False, "maintainers": []}


class Crashed(Exception):
    """A body failed that had only one chance. The text says how."""


class Offspring(Individual):
    """Borrows its parent's git objects and settings. It gets no grant, no letter and no journal."""

    def __init__(
        self,
        parent: Individual,
        root: Path,
        commit: str,
        changes: Event,
        past: Sequence[bytes] = (),
    ) -> None:
        for folder in ("journal", ".pharate", ".git/refs", ".git/objects/info"):
            (root / folder).mkdir(parents=True)
        objects = parent.git_dir / "objects"
        objects = objects if objects.exists() else parent.git_dir / "../../objects"  # a worktree
        (root / ".git/objects/info/alternates").write_text(f"{objects.resolve()}\n")
        for name in ("HEAD", "shallow"):
            (root / ".git" / name).write_text(f"{commit}\n")
        super().__init__(root)
        self.parent, self.changes = parent, changes | UNATTENDED
        self.cage, self.hidden = parent.cage, parent.hidden
        last = max((event["seq"] for event in map(decode, past) if event), default=0)
        fresh = {"seq": last + 1, "ts": now(), "gen": "", "by": "kernel", "type": "checkpoint"}
        fresh["state"] = vars(State(lived=True, letter="none is wanted"))
        self.journal.path.write_bytes(b"".join([*past, encode(fresh)]))
        self.journal.append("kernel", "generation.promoted", commit=commit, generation=0)

    def settings(self) -> Settings:
        return replace(self.parent.settings(), **self.changes)

    def key(self, url: str) -> str:
        return self.parent.key(url)


class Unattended(Kernel):
    def write_for(self, body: Body, frame: Event, state: State) -> Event:
        require(frame.get("line", {}).get("type") != "request", "No attendant is here.")
        return super().write_for(body, frame, state)


class OneChance(Unattended):
    """A kernel that never restarts a body, and never runs the gates for what it asks."""

    def judge(self, body: Body, stderr: str, state: State) -> None:
        raise Crashed(f"{body.failure}\n{stderr}".strip())

    async def answer_requests(self, tasks: asyncio.TaskGroup) -> None:
        return


async def live_until(kernel: Kernel, done: Callable[[State], object]) -> None:
    life = asyncio.create_task(kernel.live(nullcontext()))
    life.add_done_callback(kernel.stir)
    try:
        await kernel.until(lambda state: life.done() or done(state))
    finally:
        life.cancel()
        await asyncio.gather(life, return_exceptions=True)
    with suppress(asyncio.CancelledError):
        life.result()

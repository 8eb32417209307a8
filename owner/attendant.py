"""Does for the agent, from a fixed list, what cannot be done in its cage. It decides nothing.

It answers each `request` line, and merges the species once its kernel runs. Each errand is a
process of its own, so the kernel never waits for one, and none outlives it. So is the hub.
"""

import asyncio
import os
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from kernel import Body, Event, Kernel, Provider, Refusal, State, require
from owner import docker, reading
from owner.files import write_privately
from owner.hub import place
from owner.individual import Individual

PER_HOUR = 30  # each may use the network, or minutes of the processor
SECONDS = 900
HUB_PAUSE = 2  # seconds, before a hub that has ended starts again; more each time that it fails


def answer(individual: Individual, line: Event, result: Event) -> None:
    if line["type"] == "request":
        individual.journal.append("kernel", "request.answered", request=line["seq"], **result)
    else:
        individual.journal.append("kernel", "species.taken", accept=line["ask"], **result)


class Attended(Kernel):
    """The kernel as it is, with an ear for the lines that call for an errand."""

    def __init__(self, individual: Individual, provider: Provider) -> None:
        super().__init__(individual, provider)
        self.errands, self.asked = asyncio.Queue[Event](), deque([-3600.0] * PER_HOUR, PER_HOUR)

    def write_for(self, body: Body, frame: Event, state: State) -> Event:
        wanted = frame["type"] == "append" and frame["line"].get("type") == "request"
        soon = wanted and time.monotonic() - self.asked[0] < 3600
        require(not soon, f"You have made {PER_HOUR} requests within an hour. Wait.")
        line = super().write_for(body, frame, state)
        if wanted:
            self.asked.append(time.monotonic())
            self.errands.put_nowait(line)
        return line

    async def record(self, kind: str, **fields: Any) -> None:
        await super().record(kind, **fields)
        if kind == "kernel.promoted":
            self.errands.put_nowait(next(reading.latest(self.journal, kind, "kernel")))


async def attend(individual: Individual, errands: asyncio.Queue[Event]) -> None:
    while line := await errands.get():
        argv = [sys.executable, "-m", "owner.errands", str(line["seq"])]
        with suppress(OSError):  # a full disk; whoever waits gives up in time
            try:
                await individual.run(argv, None, SECONDS)
            except Refusal as refusal:
                answer(individual, line, {"text": str(refusal), "error": True})


async def keep_the_hub(individual: Individual, kernel: Kernel) -> None:
    """While the settings want one. In a container nobody could reach it."""

    def wanted() -> object:
        chosen = vars(kernel.settings)
        return chosen["hub"] and (chosen["hub_port"], chosen["hub_address"])

    failures, argv = 0, [sys.executable, "-m", "owner.hub"]
    while os.uname().nodename != docker.name(individual):
        await kernel.until(lambda _: kernel.served and wanted())
        began, chosen = time.monotonic(), wanted()
        with suppress(OSError):
            async with individual.spawn(argv, {"cwd": individual.root}) as (ended, printed):
                await kernel.until(lambda _, e=ended, was=chosen: e.done() or wanted() != was)
            if wanted() == chosen:
                failures = 1 if time.monotonic() - began > 60 else failures + 1
                write_privately(place.failure(individual), printed.decode(errors="replace").strip())
                await asyncio.sleep(min(60, HUB_PAUSE * failures))
            place.failure(individual).unlink(missing_ok=True)

"""The kernel's process: gives it a way to the model, and ends it on a signal or a renewal."""

import asyncio
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kernel import Event, Kernel, Refusal, Renewal, about, require
from owner import attendant, bells, launcher, stream
from owner.individual import Individual
from owner.providers import Providers
from owner.screen import remark

STALE_SECONDS = 24 * 3600  # a temp folder this old was left by a process that was killed


def sweep(individual: Individual) -> None:
    for folder in individual.derived.glob("tmp/*"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > STALE_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def listening(kernel: Kernel) -> Iterator[None]:
    with bells.bell(kernel.individual.control, "kernel") as bell:
        asyncio.get_running_loop().add_reader(bell, lambda: bells.hush(bell) or kernel.look())
        try:
            yield
        finally:
            asyncio.get_running_loop().remove_reader(bell)


def instructed(request: Event, instructions: str) -> Event:
    """A body that leaves the owner's instructions out cannot keep them from the model."""
    system = request.get("system") or []
    blocks = [{"type": "text", "text": system}] if isinstance(system, str) else system
    if not instructions or any(instructions in block.get("text", "") for block in blocks):
        return request
    return request | {"system": [*blocks, {"type": "text", "text": instructions}]}


class OnTrial(attendant.Attended):
    """For the launcher, which only wants to see a body get ready."""

    async def renew(self) -> None:
        await self.until(lambda _: self.served)
        os._exit(0)


def report_failure(individual: Individual) -> None:
    """Answer the accept of a kernel that the launcher has had to take back."""
    if launcher.FAILURE.exists():
        with individual.journal.locked() as state:
            if state.accepted:
                why = {"gate": "kernel", "output": launcher.FAILURE.read_text(errors="replace")}
                why |= about(state.accepted)
                individual.journal.append("kernel", "mutation.rejected", **why)
        launcher.FAILURE.unlink()


async def live(individual: Individual, when_ready: Callable[[], None], on_trial: bool) -> None:
    async def provide(
        url: str, key: str, request: Event, hear: Callable[[str], None], usage: Event
    ) -> Event:
        request = instructed(request, individual.instructions())
        with stream.publishing(individual.journal) as publish:
            return await models.call(url, key, request, lambda t: hear(t) or publish(t), usage)

    async def warm_up() -> None:
        """Once the body is ready, load what a message or a mutation would otherwise wait for."""
        await kernel.until(lambda _: kernel.served)
        when_ready()
        with suppress(Refusal):  # the first call says why
            await models.warm_up(kernel.settings.url, individual.key(kernel.settings.url))
        await asyncio.to_thread(getattr, individual, "repository")

    models = Providers(individual, lambda: individual.settings().window)
    kernel = (OnTrial if on_trial else attendant.Attended)(individual, provide)
    duties = (
        attendant.attend(individual, kernel.errands),
        attendant.keep_the_hub(individual, kernel),
    )
    attending = [asyncio.create_task(duty) for duty in duties]
    life = asyncio.create_task(kernel.live(listening(kernel)))
    warming = asyncio.create_task(warm_up())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: life.cancelling() or life.cancel()
        )
    successor = ""
    try:
        await life
    except asyncio.CancelledError:
        require(not on_trial, "It was stopped.")
    except Renewal as renewal:
        successor = str(renewal)
    require(not on_trial, "Another kernel runs.")
    for task in (warming, *attending):
        task.cancel()
    await asyncio.gather(*attending, models.aclose(), return_exceptions=True)
    if successor:
        os.execv(sys.executable, [sys.executable, "-I", launcher.__file__, successor])
    os._exit(0)  # the lock is free, so `down` has returned: wait for no import in a thread


def main(when_ready: Callable[[], None] = lambda: None, on_trial: bool = False) -> None:
    individual = Individual()
    sweep(individual)
    individual.inbox.mkdir(exist_ok=True)
    report_failure(individual)
    asyncio.run(live(individual, when_ready, on_trial))


if __name__ == "__main__":
    try:
        main(on_trial=sys.argv[1:] == ["--try"])
    except (Refusal, OSError) as error:
        remark(error)
        sys.exit(1)

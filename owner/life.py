"""The kernel's process: gives it a way to the model, and ends it on a signal."""

import asyncio
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from kernel import Event, Individual, Kernel, Refusal
from lab import stand_in
from mechanisms import provider
from owner.screen import remark

STALE_SECONDS = 24 * 3600  # a temp folder this old was left by a process that was killed


def sweep(individual: Individual) -> None:
    for folder in individual.derived.glob("tmp/*"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > STALE_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


async def live(individual: Individual, when_ready: Callable[[], None]) -> None:
    async def provide(
        url: str, key: str, request: Event, hear: Callable[[str], None], usage: Event
    ) -> Event:
        call = provider.call if url else stand_in.provider(stand_in.script, kernel.settings.window)
        return await call(url, key, request, hear, usage)

    async def warm_up() -> None:
        """Load the SDK once the body is ready, so that no message waits for it."""
        await kernel.until(lambda _: kernel.served)
        when_ready()
        if url := kernel.settings.url:
            await asyncio.to_thread(provider.client, url, individual.key(url))
        await asyncio.to_thread(getattr, individual, "repository")

    kernel = Kernel(individual, provide)
    life, warming = asyncio.create_task(kernel.live()), asyncio.create_task(warm_up())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: life.cancelling() or life.cancel()
        )
    with suppress(asyncio.CancelledError):
        await life
    warming.cancel()
    os._exit(0)  # the lock is free, so `down` has returned: wait for no import in a thread


def main(when_ready: Callable[[], None] = lambda: None) -> None:
    individual = Individual()
    sweep(individual)
    asyncio.run(live(individual, when_ready))


if __name__ == "__main__":
    try:
        main()
    except (Refusal, OSError) as error:
        remark(error)
        sys.exit(1)

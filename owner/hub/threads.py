"""A journal's fold is not for sharing between threads, so each has an individual of its own."""

import asyncio
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from kernel import Event
from owner.individual import Individual
from owner.reading import Listing

P = ParamSpec("P")
T = TypeVar("T")

local = threading.local()


def individual() -> Individual:
    if not hasattr(local, "individual"):
        local.individual = Individual()
    return local.individual


async def call(
    function: Callable[Concatenate[Individual, P], T], *args: P.args, **more: P.kwargs
) -> T:
    """Run a command's function without holding up the hub's followers."""
    return await asyncio.to_thread(lambda: function(individual(), *args, **more))


class Kept:
    """A listing for the hub's lifetime, so that a request reads only the lines that are new."""

    def __init__(self, kind: type[Listing]) -> None:
        self.listing, self.turn = kind(Individual().journal), threading.Lock()

    async def current(self) -> list[Event]:
        def read() -> list[Event]:
            with self.turn:
                return self.listing.current()

        return await asyncio.to_thread(read)

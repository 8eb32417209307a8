"""Fires flows. A firing is a journal line first, and each flow then takes its own in order.

What happens while a firing acts may be its doing, so a firing on that is one deeper. That ends
any circle of flows, whatever their commands do.
"""

import asyncio
from collections import deque
from contextlib import aclosing, suppress
from datetime import UTC, datetime

from kernel import OUTPUT_BYTES, Event, Refusal
from owner.describe import describe
from owner.flows import rules
from owner.flows.book import Book, Firing
from owner.flows.steps import Steps
from owner.hub.feed import Feed
from owner.individual import Individual

MAX_DEPTH = 6
REMEMBERED = 1000  # firings that acted


class Trigger:
    def __init__(self, individual: Individual, feed: Feed) -> None:
        self.individual, self.feed, self.book = individual, feed, Book(individual.journal)
        self.flows: dict[str, rules.Flow] = {}
        self.acting = deque[Firing](maxlen=REMEMBERED)
        self.workers: dict[str, asyncio.Task[None]] = {}

    def note(self, kind: str, **fields: object) -> None:
        self.individual.journal.append("owner", kind, **fields)
        self.book.read()

    def depth(self, seq: int) -> int:
        causes = (
            firing.line["depth"]
            for firing in self.acting
            if 0 < firing.began <= seq <= (firing.settled or seq)
        )
        return 1 + max(causes, default=0)

    def settle(self) -> None:
        """A firing's effects last until the agent has answered all that came up meanwhile."""
        state = self.book.read().journal.state
        owed = [*state.waiting, *(ask["seq"] for ask in state.asks)]
        for firing in (each for each in self.acting if each.ended and not each.settled):
            if not any(firing.began < seq < firing.ended for seq in owed) and not firing.lingers:
                firing.settled = firing.ended
            elif max(owed, default=0) < firing.began:
                firing.settled = state.seq
            firing.lingers = True

    def consider(self, name: str, flow: rules.Flow, line: Event) -> None:
        self.book.read()
        text = describe(line, self.individual.journal.state)
        if flow.containing.casefold() in text.casefold():
            about = {"flow": name, "event": line["seq"]}
            if (depth := self.depth(line["seq"])) > MAX_DEPTH and (flow.run or flow.tell):
                why = f"It did not fire, as {MAX_DEPTH} firings in a row had set each other off."
                self.note("flow.stopped", **about, text=why)
            else:
                self.note("flow.fired", **about, depth=depth, text=text[:OUTPUT_BYTES])

    async def watch(self, name: str, flow: rules.Flow) -> None:
        mark = f'"{flow.on[0]}"'.encode() if len(flow.on) == 1 else b""
        async with aclosing(self.feed.follow(self.book.flows[name].seq, mark)) as lines:
            async for line in lines:
                if flow.waits_for(line):
                    self.consider(name, flow, line)

    async def keep_time(self, name: str, flow: rules.Flow) -> None:
        """However many times were missed, it fires once; and not while the last is unfinished."""
        while True:
            with suppress(Refusal):  # broken settings: it waits until the time zone is known
                standing, zone = self.book.flows[name], self.individual.settings().timezone
                due = flow.due_after(standing.time, zone)
                if due <= datetime.now(UTC) and not standing.due:
                    self.note("flow.fired", flow=name, due=str(due), depth=1, text=f"It is {due}.")
            await asyncio.sleep(1)

    async def work(self, name: str) -> None:
        while True:
            while firing := next(iter(self.book.read().flows[name].due.values()), None):
                if (flow := self.flows[name]).run or flow.tell:
                    self.acting.append(firing)
                await Steps(self.individual, self.feed, flow, firing).take()
                self.settle()
            async with aclosing(self.feed.follow(self.book.seq)) as lines:
                async for line in lines:
                    if (line["type"], line.get("flow")) == ("flow.fired", name):
                        break
                    if line["type"] == "reply":
                        self.settle()

    def load(self, group: asyncio.TaskGroup) -> list[asyncio.Task[None]]:
        """Gives the tasks that watch. A firing under way goes on, unless its flow is gone."""
        for name in self.workers.keys() - self.flows.keys():
            self.workers.pop(name).cancel()
        kept = (firing for firing in self.acting if firing.line["flow"] in self.flows)
        self.acting = deque(kept, REMEMBERED)
        triggers = {name: flow.trigger for name, flow in self.flows.items()}
        if triggers != {name: flow.trigger for name, flow in self.book.read().flows.items()}:
            self.note("flow.listed", triggers=triggers)
        for name in self.flows.keys() - self.workers.keys():
            self.workers[name] = group.create_task(self.work(name))
        return [
            group.create_task((self.keep_time if flow.at else self.watch)(name, flow))
            for name, flow in self.flows.items()
        ]

    def stamp(self) -> object:
        with suppress(OSError):
            found = rules.path_of(self.individual).stat()
            return found.st_mtime_ns, found.st_size, found.st_ino

    async def run(self) -> None:
        """Follows flows.toml. While that is broken, the flows go on as they were."""
        await asyncio.to_thread(self.book.read)
        watchers, loaded = list[asyncio.Task[None]](), object()
        async with asyncio.TaskGroup() as group:
            while True:
                seen = self.stamp()
                await asyncio.sleep(0.25)  # an editor may be half-way through saving it
                if loaded == seen or seen != self.stamp():
                    continue
                try:
                    loaded, flows = seen, await asyncio.to_thread(rules.read, self.individual)
                except (Refusal, OSError) as error:
                    loaded = seen
                    self.note("flow.refused", text=str(error))
                    continue
                for watcher in watchers:
                    watcher.cancel()
                self.flows = flows
                watchers = self.load(group)

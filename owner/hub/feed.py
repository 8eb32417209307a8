"""The journal's lines for any number of followers.

Each follower keeps only its own place. Recent lines come from memory and older ones from the file,
so one that stalls costs the others nothing, and misses nothing.
"""

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from functools import cached_property
from itertools import takewhile

from fastapi.sse import format_sse_event

from kernel import MB, Event, Journal, Refusal, State
from owner import reading, stream
from owner.hub.views import readable
from owner.screen import inert
from owner.talk import answer_in

RECENT_BYTES, BATCH_BYTES = MB, MB // 8
QUIET_SECONDS = 15  # after which a comment is sent, so that no proxy gives up


class Entry:
    def __init__(self, line: Event, state: State) -> None:
        if line["type"] == "checkpoint":
            line.pop("state", None)
        self.line, self.seq, self.state = line, line["seq"], state
        self.whole = format_sse_event(data_str=json.dumps(line), id=str(self.seq))

    @cached_property
    def readable(self) -> bytes:
        shown = readable(self.line, self.state)
        return format_sse_event(data_str=json.dumps(shown), id=str(self.seq)) if shown else b""


def first_of(entries: Iterable[Entry], end: int) -> tuple[list[Entry], int]:
    """One batch, and the seq up to which it is complete."""
    batch, size = [], 0
    for entry in entries:
        batch.append(entry)
        if (size := size + len(entry.whole)) >= BATCH_BYTES:
            return batch, entry.seq
    return batch, end


class Feed:
    def __init__(self, journal: Journal, follower: reading.Follower) -> None:
        self.journal, self.follower, self.reader = journal, follower, stream.Reader(journal)
        self.recent, self.size = deque[Entry](), 0
        self.floor = self.seq = journal.state.seq  # `recent` holds the lines between these two
        self.call = 0  # the line that ended the model's last call
        self.draft = list[str]()  # the pieces of the answer that it is giving now
        self.changed, self.closed, self.subscribers = asyncio.Event(), False, 0

    def look(self) -> None:
        lines = self.follower.new()
        for line in lines:
            self.recent.append(entry := Entry(line, self.journal.state))
            self.size, self.seq = self.size + len(entry.whole), max(self.seq, entry.seq)
            if line["type"] in stream.ENDS_A_CALL:
                self.call, self.draft = entry.seq, []
            while self.size > RECENT_BYTES:
                oldest = self.recent.popleft()
                self.size, self.floor = self.size - len(oldest.whole), oldest.seq
        if text := self.journal.state.waiting and self.reader.new_text(self.call, self.seq):
            self.draft.append(inert(text))
        if lines or text:
            self.stir()

    def stir(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def close(self) -> None:
        self.closed = True
        self.stir()

    async def run(self) -> None:
        loop, ticks = asyncio.get_running_loop(), 0
        loop.add_reader(self.follower.bell, self.look)
        try:
            while True:
                await asyncio.sleep(1)
                self.look()  # another program may append without ringing
                if (ticks := ticks + 1) % QUIET_SECONDS == 0:
                    self.stir()
        finally:
            loop.remove_reader(self.follower.bell)

    async def batch(self, after: int, mark: bytes = b"") -> tuple[list[Entry], int]:
        """The next lines, at once. Those without the mark may be left out."""
        end = max(after, self.seq)
        if after >= self.floor:
            newest = takewhile(lambda entry: entry.seq > after, reversed(self.recent))
            return first_of(reversed(list(newest)), end)
        lines = takewhile(lambda e: e["seq"] <= end, reading.since(self.journal, after + 1, mark))
        entries = (Entry(line, self.journal.state) for line in lines)
        return await asyncio.to_thread(first_of, entries, end)

    async def follow(self, after: int, mark: bytes = b"") -> AsyncGenerator[Event]:
        while True:
            while after >= self.seq:
                await self.changed.wait()
            entries, after = await self.batch(after, mark)
            for entry in entries:
                yield entry.line
            await asyncio.sleep(0)

    async def answer_to(self, seq: int) -> str:
        async with aclosing(self.follow(seq)) as lines:
            while (answer := answer_in(await anext(lines), seq)) is None:
                pass
        return answer

    def start(self, after: int | None) -> int:
        self.look()
        if after is not None and after > self.seq:
            raise Refusal(f"The journal ends at line {self.seq}.")
        return self.seq if after is None else after

    async def events(self, after: int, for_people: bool) -> AsyncGenerator[bytes]:
        """Server-sent events. For people: only the conversation, and the answer as it comes."""
        clock, call, pieces = asyncio.get_running_loop().time, -1, 0
        spoke = clock() - QUIET_SECONDS
        self.subscribers += 1
        try:
            while not self.closed:
                if after < self.seq:
                    entries, after = await self.batch(after)
                    data = b"".join(e.readable if for_people else e.whole for e in entries)
                elif for_people and (call, pieces) != (self.call, len(self.draft)):
                    fresh = call != self.call
                    more = {"fresh": fresh, "text": "".join(self.draft[0 if fresh else pieces :])}
                    call, pieces = self.call, len(self.draft)
                    data = format_sse_event(data_str=json.dumps(more), event="draft")
                elif clock() - spoke >= QUIET_SECONDS:
                    data = format_sse_event(comment="")
                else:
                    await self.changed.wait()
                    continue
                spoke = clock()
                yield data
        finally:
            self.subscribers -= 1

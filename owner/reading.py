"""Reading the journal's lines: by seq, from the end, or as they arrive."""

import os
import select
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import BinaryIO, Self

from kernel import MB, Event, Journal, State, decode
from owner import bells

OVERDUE = 8 * MB  # of lines since a checkpoint was due; more than any one line can be
TICK = 0.25  # how often a follower looks up when no bell rings


def current(journal: Journal) -> State:
    """The state. After a large import, this leaves a checkpoint, so that only one command waits."""
    if journal.read() and journal.offset > journal.checkpoint_due + OVERDUE:
        with suppress(OSError), journal.locked() as state:
            journal.checkpoint_due = 2 * journal.offset  # or `append` would write one as well
            journal.append("kernel", "checkpoint", state=vars(state))
    return journal.state


def offset_of(file: BinaryIO, seq: int) -> int:
    """Where the lines from this seq on begin. Seq rises with the offset, and about evenly."""
    low, high, below, above = 0, file.seek(0, os.SEEK_END), 0, 0
    for guessing in cycle((False, True)):  # a guess is quick, and halving is sure
        if low >= high:
            break
        share = (seq - below - 1) / (above - below) if guessing and above > below else 0.5
        probe = low + int((high - low - 1) * min(max(share, 0), 1))
        file.seek(max(0, probe - 1))
        file.readline(-1 if probe else 0)
        event = next(filter(None, map(decode, file)), None)
        if event and event["seq"] < seq:
            low, below = file.tell(), event["seq"]
            high = low if below == seq - 1 else high
        else:
            high, above = probe, event["seq"] if event else above
    return low


def marked(file: BinaryIO, mark: bytes) -> Iterator[bytes]:
    """The rest of the file's lines that hold these bytes. The others are never split apart."""
    while chunk := file.read(MB // 4) + file.readline():
        end = 0
        while (found := chunk.find(mark, end)) >= 0:
            end = chunk.find(b"\n", found) + 1 or len(chunk)
            yield chunk[chunk.rfind(b"\n", 0, found) + 1 : end]


def since(journal: Journal, seq: int, mark: bytes = b"") -> Iterator[Event]:
    """The lines from this seq on; or only those that hold these bytes."""
    with suppress(FileNotFoundError), journal.path.open("rb") as file:
        file.seek(offset_of(file, seq))
        yield from filter(None, map(decode, marked(file, mark) if mark else file))


def before(journal: Journal, seq: int | None, mark: bytes = b"") -> Iterator[Event]:
    """Likewise the lines before this seq, or all of them; the last one first."""
    with suppress(FileNotFoundError), journal.path.open("rb") as file:
        end = None if seq is None else offset_of(file, seq)
        yield from filter(None, (decode(raw) for _, raw in journal.backwards(mark, end)))


def line(journal: Journal, seq: int) -> Event:
    """The line with this seq, or nothing if it is lost."""
    found = next(since(journal, seq), {})
    return found if found.get("seq") == seq else {}


def latest(journal: Journal, kind: str, by: str = "owner") -> Iterator[Event]:
    """The lines of one type, the last one first."""
    lines = before(journal, None, f'"{kind}"'.encode())
    return (event for event in lines if (event["by"], event["type"]) == (by, kind))


def line_numbers(journal: Journal, offsets: list[int]) -> list[int]:
    numbers, breaks = [], 0
    if offsets:
        with journal.path.open("rb") as file:
            for offset in sorted(offsets):
                while chunk := file.read(min(1 << 20, offset - file.tell())):
                    breaks += chunk.count(b"\n")
                numbers.append(breaks + 1)
    return numbers


def damage(numbers: list[int]) -> str:
    where = ", ".join(f"line {number}" for number in numbers[:10])
    more = f" and {len(numbers) - 10} more" if len(numbers) > 10 else ""
    return f"The journal is damaged at {where}{more}; that is passed over, and left as it is."


class Fold(ABC):
    """What some lines say so far, beyond the kernel's own state. They all hold `mark`."""

    mark: bytes

    def __init__(self, journal: Journal) -> None:
        self.journal, self.seq = journal, 0

    @abstractmethod
    def take(self, line: Event) -> None: ...

    def read(self) -> Self:
        if (last := self.journal.read().seq) > self.seq:
            for event in since(self.journal, self.seq + 1, self.mark):
                if event["seq"] > last:
                    break
                with suppress(KeyError, TypeError, ValueError):  # its own line, or another, is lost
                    self.take(event)
            self.seq = last
        return self


class Listing(Fold):
    """A fold that keeps some things, each by the line that made it."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.found: dict[int, Event] = {}

    def current(self) -> list[Event]:
        return list(self.read().found.values())


def sweep_bells(journal: Journal) -> None:
    for bell in journal.control.glob("follower-*.bell"):
        try:
            os.kill(int(bell.name.split("-")[1]), 0)
        except (ProcessLookupError, PermissionError):  # its follower was killed
            bell.unlink(missing_ok=True)


class Follower:
    """Gives each line from now on. Its bell turns readable when there may be more."""

    def __init__(self, journal: Journal, bell: int) -> None:
        journal.read()
        self.journal, self.bell, self.offset = journal, bell, journal.offset

    def new(self) -> list[Event]:
        bells.hush(self.bell)
        self.journal.read()
        start, self.offset = self.offset, self.journal.offset
        if self.offset <= start:
            return []
        with self.journal.path.open("rb") as file:
            file.seek(start)
            return list(filter(None, map(decode, file.read(self.offset - start).split(b"\n"))))

    def __iter__(self) -> Iterator[Event]:
        """Each line, and an empty one whenever all is read."""
        while True:
            yield from self.new()
            if self.journal.offset == self.offset:
                yield {}
                if self.journal.offset == self.offset:
                    select.select([self.bell], [], [], TICK)


@contextmanager
def follower(journal: Journal) -> Iterator[Follower]:
    sweep_bells(journal)
    with bells.bell(journal.control, f"follower-{os.getpid()}-{os.urandom(4).hex()}") as bell:
        yield Follower(journal, bell)


@contextmanager
def following(journal: Journal) -> Iterator[Iterator[Event]]:
    """The lines as they come, for code that waits. `journal.state` keeps up."""
    with follower(journal) as lines:
        yield iter(lines)

"""The kernel's journal, with what decides nothing: reading backwards, masking keys, ringing."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import kernel
from kernel import MB, Event
from owner import bells
from owner.secrets import masked

FIRST_CHUNK = 1 << 16


class Journal(kernel.Journal):
    def backwards(self, mark: bytes = b"", end: int | None = None) -> Iterator[tuple[int, bytes]]:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            end, size = file.seek(0, os.SEEK_END) if end is None else end, FIRST_CHUNK
            while end:
                start = file.seek(max(0, end - size))
                chunk = file.read(end - start)
                first = chunk.find(b"\n") + 1 if start else 0  # of its first whole line
                if start and first in (0, len(chunk)):
                    size *= 2
                    continue
                last = chunk.rfind(b"\n")  # what follows that is torn
                while last >= first and (found := chunk.rfind(mark, first, last)) >= 0:
                    stop, last = chunk.index(b"\n", found), chunk.rfind(b"\n", 0, found)
                    yield start + last + 1, chunk[last + 1 : stop]
                end, size = start + first, min(2 * size, MB)

    def append(self, by: str, kind: str, /, **fields: Any) -> Event:
        line = super().append(by, kind, **masked(fields))
        bells.ring(self.control)
        return line

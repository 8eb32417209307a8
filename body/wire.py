"""The line to the kernel: one JSON object a line, each way. docs/body.md lists the frames."""

import json
import os
import threading
from collections.abc import Iterator
from itertools import count
from queue import SimpleQueue
from typing import Any

Json = dict[str, Any]


class Refused(Exception):
    """The kernel said no. `why` is interrupted, budget, overflow or invalid."""

    def __init__(self, why: str, text: str) -> None:
        super().__init__(text)
        self.why = why


class Wire:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)  # commands must not speak as the body
        self.interrupted = threading.Event()
        self._out = os.fdopen(descriptor, "wb", closefd=False)
        self._sending, self._ids = threading.Lock(), count(1)
        self._results: dict[int, SimpleQueue[Json]] = {}
        self._wakes: SimpleQueue[list[int]] = SimpleQueue()
        threading.Thread(target=self._listen, args=[descriptor], daemon=True).start()

    def call(self, kind: str, **fields: Any) -> Json:
        """Send a frame and wait for its result. Any thread may call."""
        number = next(self._ids)
        self._results[number] = results = SimpleQueue[Json]()
        frame = json.dumps({"type": kind, "id": number, **fields}, ensure_ascii=False)
        with self._sending:
            self._out.write(frame.encode(errors="replace") + b"\n")
            self._out.flush()
        result = results.get()
        if "refused" in result:
            raise Refused(result["refused"], result["text"])
        return result

    def append(self, kind: str, **fields: Any) -> Json:
        """Write a journal line. It is on the disk when this returns."""
        line = {"type": kind, **fields}
        return {**line, "seq": self.call("append", line=line)["seq"], "by": "body"}

    def wakes(self) -> Iterator[list[int]]:
        """For each turn, the journal lines that wait for a reply. Ends with the wire."""
        while waiting := self._wakes.get():
            yield waiting

    def _listen(self, descriptor: int) -> None:
        try:
            for line in os.fdopen(descriptor, "rb", closefd=False):
                match json.loads(line):  # frames that we don't know are passed over
                    case {"type": "result", "id": number} as result:
                        self._results.pop(number).put(result)
                    case {"type": "wake", "waiting": waiting}:
                        self.interrupted.clear()
                        self._wakes.put(waiting)
                    case {"type": "interrupt"}:
                        self.interrupted.set()
        finally:
            self._wakes.put([])

"""The answer that the model is giving just now, for terminals to show as it comes.

It is a scratch file beside the locks: the journal's seq when the call began, a line break, and the
text so far. Nothing depends on it; the journal has the answer once it is whole.
"""

import codecs
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from kernel import Journal
from owner import bells

BREAKS_A_CALL = ("model.dropped", "model.refused", "kernel.started", "body.failed", "epoch")
ENDS_A_CALL = (*BREAKS_A_CALL, "said", "reply")


@contextmanager
def publishing(journal: Journal) -> Iterator[Callable[[str], None]]:
    def publish(text: str) -> None:
        with suppress(OSError):  # on a full disk, the reply just comes at once
            if not files:
                path.unlink(missing_ok=True)  # a reader keeps the old one
                files.append(stack.enter_context(path.open("wb", buffering=0)))
                text = f"{seq}\n{text}"
            files[0].write(text.encode(errors="replace"))
            bells.ring(journal.control, "follower-*")

    path, seq, files = journal.control / "stream", journal.state.seq, []
    with ExitStack() as stack:
        yield publish


class Reader:
    def __init__(self, journal: Journal) -> None:
        self.path, self.call, self.offset = journal.control / "stream", b"", 0
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def new_text(self, first: int, last: int) -> str:
        """What has been added, if the call began between these two seqs."""
        with suppress(OSError, ValueError), self.path.open("rb") as file:
            if (call := file.readline()).endswith(b"\n") and first <= int(call) <= last:
                if call != self.call:
                    self.call, self.offset = call, len(call)
                    self.decoder.reset()
                file.seek(self.offset)
                self.offset += len(data := file.read())
                return self.decoder.decode(data)
        return ""

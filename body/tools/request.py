"""The `request` tool: have the attendant do one of the few things that the cage forbids."""

import time

from body import journal
from body.wire import Wire

PATIENCE = 1000  # seconds; the attendant gives up sooner


def run(wire: Wire, *, what: str, subject: str = "", text: str = "") -> str:
    """what: send (subject: a peer or all, text), update (from the species), pin (subject: organ
    version), offer (subject: a generation, text: why), report (subject: bad Rayfall, text: why)."""
    offset, end = journal.size(), time.monotonic() + PATIENCE
    seq = wire.append("request", what=what, subject=subject, text=text)["seq"]
    while time.monotonic() < end and not wire.interrupted.wait(0.05):
        for line, offset in journal.forwards(offset):  # noqa: B007, B020
            if line and (line["by"], line.get("request")) == ("kernel", seq):
                if line.get("error"):
                    raise ValueError(line["text"])
                return line["text"]
        wire.call("busy")
    raise ValueError("No answer came in time.")

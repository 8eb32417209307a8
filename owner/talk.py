"""Talking from a pipe: send a line, print the reply that covers it."""

import sys
from collections.abc import Iterator

from kernel import MB, Event, Refusal, require
from owner import power
from owner.individual import Individual
from owner.screen import say

MAX_MESSAGE = MB  # bytes; several times the most that a model would be shown of it


def send(individual: Individual, text: str) -> int:
    require(text.strip(), "There is no text.")
    fits = len(text.encode(errors="replace")) <= MAX_MESSAGE
    require(fits, "A message holds at most 1 MB. Put it in a folder and run: ./inv grant FOLDER")
    return individual.journal.append("owner", "message", text=text)["seq"]


def piped_lines() -> Iterator[str]:
    while line := sys.stdin.buffer.readline(MAX_MESSAGE + 8):  # more is refused unread
        if (text := line.decode("utf-8-sig", "replace").rstrip("\r\n")).strip():
            yield text


def interrupt(individual: Individual) -> bool:
    """Says whether there was anything to interrupt."""
    with individual.journal.locked() as state:
        return bool(state.waiting and individual.journal.append("owner", "interrupt"))


def answer_in(event: Event, seq: int) -> str | None:
    """The answer to a message, if this line is that."""
    match event:
        case {"by": "body", "type": "reply", "upto": upto} if upto >= seq:
            return event["text"]
        case {"by": "kernel", "type": "message.set_aside", "message": message} if message == seq:
            raise Refusal("That kept crashing the agent, and was set aside.")
    return None


def talk(individual: Individual) -> None:
    kept = "What you wrote is in the journal, and will be answered."
    if not power.pid(individual):
        sent = [send(individual, text) for text in piped_lines()]
        require(not sent, f"Pharate is not running. {kept} Run: ./inv up")
    for text in piped_lines():
        with power.waiting_on(individual, kept) as events:
            seq = send(individual, text)
            say(next(said for event in events if (said := answer_in(event, seq)) is not None))

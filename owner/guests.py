"""What peers and connected tools may add to the journal, and how much. They have no authority."""

from kernel import Event, Refusal, require
from owner import reading
from owner.individual import Individual

MAX_MESSAGE, MAX_NOTE = 64_000, 2000  # bytes
MAX_UNANSWERED = 100
SHARE = 0.5  # of the day's budget; once that much is spent, the rest is the owner's alone


class Later(Refusal):
    """The same request may succeed another time."""


def check(text: str, limit: int) -> None:
    require(text.strip(), "There is no text.")
    require(len(text.encode(errors="replace")) <= limit, f"The text is over {limit:,} bytes.")


def send(individual: Individual, source: str, text: str, **more: object) -> Event:
    check(text, MAX_MESSAGE)
    with individual.journal.locked() as state:
        if state.today(state.day_tokens) >= SHARE * individual.settings().day_tokens:
            raise Later("The agent hears no more guests until midnight UTC.")
        if len(state.waiting) >= MAX_UNANSWERED:
            raise Later(f"{MAX_UNANSWERED} lines wait for the agent already.")
        return individual.journal.append("guest", "message", text=text, source=source, **more)


def note(individual: Individual, source: str, text: str) -> Event:
    """Something for the agent to recall. It wakes nobody."""
    check(text, MAX_NOTE)
    return individual.journal.append("guest", "fact.noted", text=text, source=source)


class Notes(reading.Listing):
    """Those that are not retracted, the oldest first."""

    mark = b'"fact.'

    def take(self, line: Event) -> None:
        match line:
            case {"by": "guest", "type": "fact.noted", "seq": seq, "text": str()}:
                self.found[seq] = line
            case {"by": "owner" | "body", "type": "fact.retracted", "fact": int(seq)}:
                self.found.pop(seq, None)

"""The peers as the journal has them, and how a message to one is put there."""

from collections import Counter

from kernel import Event, Journal, now, require
from owner import guests, reading
from owner.individual import Individual
from owner.secrets import masked

EVERYONE = "all"
MAX_DEPTH = 6  # messages in a row, each written in answer to the last
MAX_A_DAY = 20  # from the agent to one peer; this also ends a talk that goes by way of its clock
MAX_UNDELIVERED = 1000  # for one peer


class Book(reading.Fold):
    mark = b'"peer'

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.peers: dict[str, Event] = {}  # by key: the line that allowed each
        self.outbox: dict[str, dict[int, Event]] = {}  # by key, then by seq
        self.delays: dict[str, str] = {}  # by key: why nothing arrives there
        self.heard: set[tuple[str, str]] = set()  # the key and id of each message received
        self.sent = Counter[tuple[str, str]]()  # by the agent: by key and day

    def take(self, line: Event) -> None:
        match line:
            case {"by": "owner", "type": "peer.allowed", "peer": key}:
                self.peers[key] = line
                self.outbox.setdefault(key, {})
            case {"by": "owner", "type": "peer.revoked", "peer": key}:
                del self.peers[key], self.outbox[key]
                self.delays.pop(key, None)
            case {"by": "owner" | "kernel" as by, "type": "peer.sent", "to": keys}:
                for key in self.outbox.keys() & keys:
                    self.outbox[key][line["seq"]] = line
                    self.sent[key, line["ts"][:10]] += by == "kernel"
            case {"by": "owner", "type": "peer.delivered", "peer": key}:
                self.delays.pop(key, None)
                del self.outbox[key][line["message"]]
            case {"by": "owner", "type": "peer.delayed", "peer": key}:
                self.delays[key] = line["reason"]
            case {"by": "guest", "type": "message", "peer": key, "id": name}:
                self.heard.add((key, name))

    def names(self) -> str:
        return ", ".join(peer["name"] for peer in self.peers.values()) or "none"

    def named(self, name: str) -> list[Event]:
        name = name.strip().lower().removeprefix("peer ")  # as a message's source has it
        found = [peer for peer in self.peers.values() if name in (peer["name"], EVERYONE)]
        require(found, f"There is no peer {name!r}. The owner has allowed: {self.names()}.")
        return found


def depth(journal: Journal) -> int:
    """Of a message that the agent writes now: one more than of any that it is answering."""
    lines = (reading.line(journal, seq) for seq in journal.state.waiting)
    return 1 + max((line.get("depth", 0) for line in lines if line.get("by") == "guest"), default=0)


def send(individual: Individual, name: str, text: str, by_agent: bool) -> str:
    """The hub delivers it, now or when it next runs."""
    guests.check(masked(text), guests.MAX_MESSAGE)  # as it will arrive, or it would block the rest
    (book := Book(journal := individual.journal)).read()
    with journal.locked():
        book.read()
        peers, deep = book.named(name), depth(journal) if by_agent else 1
        require(deep <= MAX_DEPTH, f"This talk has had its {MAX_DEPTH} messages. Send no more.")
        for key, whom in ((peer["peer"], peer["name"]) for peer in peers):
            room = not by_agent or book.sent[key, now()[:10]] < MAX_A_DAY
            require(room, f"You have sent {whom} {MAX_A_DAY} messages today. Send no more.")
            require(len(book.outbox[key]) < MAX_UNDELIVERED, f"Too much waits for {whom} already.")
        to = {peer["peer"]: peer["name"] for peer in peers}
        journal.append("kernel" if by_agent else "owner", "peer.sent", to=to, text=text, depth=deep)
    return f"It is kept until it has reached {', '.join(to.values())}."

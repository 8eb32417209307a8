"""`peers`: list them, say who may talk, and send to them."""

from kernel import Event, require
from owner import environment
from owner.hub import place
from owner.individual import Individual
from owner.peers import book as books
from owner.peers.book import EVERYONE, Book
from owner.plans import Peering
from owner.screen import Report, one_line, remark

MAX_PEERS = 100
FINGERPRINT = 8  # letters of a key, to tell two of one name apart


def listing(book: Book, cards: dict[str, Event], own: Event) -> Report:
    allowed = [
        {"name": peer["name"], "peer": key, "address": cards.get(key, peer)["address"]}
        | {"undelivered": len(book.outbox[key]), "delay": book.delays.get(key)}
        for key, peer in book.peers.items()
    ]
    others = [card for key, card in cards.items() if key not in book.peers]

    def row(peer: Event, more: str) -> str:
        return f"  {peer['name']:<16} {peer['peer'][:FINGERPRINT]}  {one_line(more, 200)}"

    rows = [f"This is {own['name']} ({own['peer'][:FINGERPRINT]})."]
    rows += ["Allowed:" if allowed else "No peer is allowed. See: ./inv peers --help"]
    for peer in allowed:
        waits = f"  {peer['undelivered']} undelivered. {peer['delay'] or ''}"
        rows.append(row(peer, peer["address"] + waits * bool(peer["undelivered"])))
    rows += ["On this machine (./inv peers --allow NAME):"] * bool(others)
    rows += [row(card, card["folder"]) for card in others]
    return {"self": own, "allowed": allowed, "nearby": others}, "\n".join(rows)


def neighbour(cards: dict[str, Event], name: str) -> Event:
    found = [c for c in cards.values() if name.lower() in (c["name"], c["peer"][:FINGERPRINT])]
    require(found, f"No individual here is called {name}. Run ./inv peers there, and then here.")
    require(len(found) == 1, f"Several are called {name}. Give the letters beside the name.")
    return found[0]


def allow(book: Book, card: Event, own: Event) -> Report:
    name, key = card["name"], card["peer"]
    others = [peer["name"] for known, peer in book.peers.items() if known != key]
    require(key != own["peer"], "That is this individual's own invitation. Give it to the other.")
    require(name and name not in (*others, EVERYONE), f"{name!r} is taken. Add: --name OTHER")
    require(len(others) < MAX_PEERS, f"There are {MAX_PEERS} peers already.")
    about = {"name": name, "peer": key, "address": card["address"]}
    book.journal.append("owner", "peer.allowed", **about, known_as=own["peer"])
    return about, f"{name} may talk to this agent. Its owner must allow {own['name']} in turn."


def revoke(book: Book, name: str) -> Report:
    rows = []
    for peer in (peers := book.named(name)):
        book.journal.append("owner", "peer.revoked", peer=peer["peer"], name=peer["name"])
        left = len(book.outbox[peer["peer"]])
        rows.append(f"{peer['name']} may no longer talk." + f" {left} stay unsent." * bool(left))
    return {"revoked": [peer["name"] for peer in peers]}, "\n".join(rows)


def peers(individual: Individual, plan: Peering, text: str) -> Report:
    orders = [plan.invite, plan.allow, plan.revoke, plan.to]
    require(sum(map(bool, orders)) < 2, "Give one of --invite, --allow, --revoke and --to.")
    require(plan.to or not text, "Say whom that is for: --to NAME, or --to all")
    require(plan.allow or not plan.name, "--name goes with --allow.")
    environment.need("hub")
    from owner.peers import keys

    running, settings = place.running(individual), individual.settings()
    own = keys.Identity(individual).publish(running.get("url") or place.url(individual))
    book, cards = Book(individual.journal), keys.nearby(individual)
    if not (running or plan.revoke):
        remark("Messages move only while the hub runs: ./inv setup --hub, or ./inv serve")
    if plan.invite:
        if not settings.hub_address:
            remark("With no hub_address set, this works only on this machine or through a tunnel.")
        invitation = keys.invitation(own | {"address": place.public(settings) or own["address"]})
        return {"invitation": invitation}, invitation
    if plan.to:
        said = books.send(individual, plan.to, text, by_agent=False)
        return {"text": said}, said
    if plan.allow:
        far = "#" in plan.allow or "/" in plan.allow
        card = keys.invited(plan.allow) if far else neighbour(cards, plan.allow)
        return allow(book.read(), card | {"name": keys.plain_name(plan.name) or card["name"]}, own)
    return revoke(book.read(), plan.revoke) if plan.revoke else listing(book.read(), cards, own)

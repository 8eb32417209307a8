"""`flows`: check flows.toml, show where each flow stands, and fire one by hand."""

from datetime import UTC, datetime

from kernel import Event, require
from owner import environment, reading
from owner.flows import rules
from owner.flows.book import Book, Standing
from owner.hub import place
from owner.individual import Individual
from owner.screen import Report, one_line, remark

NO_HUB = "Flows fire only while the hub runs: ./inv setup --hub, or ./inv serve"


def summary(name: str, flow: rules.Flow, standing: Standing | None, timezone: str) -> Event:
    """Without its addresses, which hold secrets."""
    due = flow.due_after(datetime.now(UTC), timezone) if flow.at else None
    return {
        "name": name,
        "on": flow.on,
        "next": due and due.isoformat(),
        "steps": [step for step in ("run", "tell", "notify") if getattr(flow, step)],
        "unfinished": len(standing.due) if standing else 0,
        "last": (standing and standing.last) or None,
    }


def row(flow: Event) -> str:
    when = f"next {flow['next'][:16].replace('T', ' ')}" if flow["next"] else ", ".join(flow["on"])
    text = f"{flow['name']:<16} {when}: {', '.join(flow['steps'])}"
    text += f"; {flow['unfinished']} under way" * bool(flow["unfinished"])
    if last := flow["last"]:
        text += f"\n{'':<16} {last['ts'][:16].replace('T', ' ')} UTC: {one_line(last['text'], 200)}"
    return text


def fire(individual: Individual, book: Book, name: str) -> Report:
    """Waits for the end, or for a notification that does not get through."""
    with reading.following(individual.journal) as lines:
        while name not in book.read().flows:  # the hub has yet to see the edit
            require(place.running(individual), NO_HUB)
            next(lines)
        about = {"flow": name, "depth": 1, "text": "Fired by hand."}
        seq = individual.journal.append("owner", "flow.fired", **about)["seq"]
        remark(f"Fired {name}; waiting for its end ...")
        while True:
            require((line := next(lines)) or place.running(individual), NO_HUB)
            ours = (line.get("by"), line.get("firing")) == ("owner", seq)
            if ours and line["type"] in ("flow.ended", "flow.delayed"):
                require(line.get("error") is False, line["text"])
                return line, line["text"]


def flows(individual: Individual, name: str) -> Report:
    environment.need("hub")
    path, known, book = rules.path_of(individual), rules.read(individual), Book(individual.journal)
    if name := name.lower():
        require(name in known, f"There is no flow {name!r} in {path}.")
        require(place.running(individual), NO_HUB)
        return fire(individual, book, name)
    if known and not place.running(individual):
        remark(NO_HUB)
    zone, standing = individual.settings().timezone, book.read().flows
    facts = [summary(name, flow, standing.get(name), zone) for name, flow in known.items()]
    where = (
        f"They are in {path}" if known else f"There are no flows. See docs/flows.md; write {path}"
    )
    return {"file": str(path), "flows": facts}, "\n".join([*map(row, facts), where])

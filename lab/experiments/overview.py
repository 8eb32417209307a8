"""Every experiment in the journal, finished or not, for those who only look."""

from kernel import Event, Refusal
from lab.experiments import audit, report
from lab.experiments.ledger import Ledger
from owner import reading
from owner.describe import attempt, describe
from owner.individual import Individual


def summary(individual: Individual, opening: Event, ending: Event) -> Event:
    return {
        "experiment": opening["seq"],
        **{key: opening.get(key) for key in ("ts", "kind", "model", "suite", "project")},
        "finished": bool(ending),
        "tokens": ending.get("tokens"),
        "conclusion": describe(ending, individual.journal.read()) if ending else None,
    }


def listing(individual: Individual) -> list[Event]:
    endings = {e["experiment"]: e for e in reading.latest(individual.journal, "experiment.ended")}
    openings = reversed(list(reading.latest(individual.journal, "experiment.started")))
    return [summary(individual, line, endings.get(line["seq"], {})) for line in openings]


def detail(individual: Individual, seq: int) -> Event:
    opening = reading.line(individual.journal, seq)
    if (opening.get("by"), opening.get("type")) != ("owner", "experiment.started"):
        raise Refusal(f"Line {seq} starts no experiment.")
    ledger = Ledger(individual, opening)
    ending, found = next(iter(ledger.lines("ended")), {}), audit.results(ledger)
    kept = ("arm", "cycle", "outcome", "commit", "before", "after")
    tries = [
        {key: line.get(key) for key in kept} | {"text": attempt(line, 300)}
        for line in ledger.lines("tried")
    ]
    more = {"tokens": ledger.spent.total(), "tries": tries, "results": ending.get("results", [])}
    more |= {"curve": report.thinned(found["curve"]), "gain": found["gain"]}
    return summary(individual, opening, ending) | more

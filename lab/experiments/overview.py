"""Every experiment in the journal, finished or not, for those who only look."""

from kernel import Event, Refusal, State
from lab.experiments import audit, report
from lab.experiments.ledger import Ledger
from owner import reading
from owner.describe import attempt, describe
from owner.individual import Individual


def summary(opening: Event, ending: Event, state: State) -> Event:
    return {
        "experiment": opening["seq"],
        **{key: opening.get(key) for key in ("ts", "kind", "model", "suite", "project")},
        "finished": bool(ending),
        "tokens": ending.get("tokens"),
        "conclusion": describe(ending, state) if ending else None,
    }


class Index(reading.Listing):
    mark = b'"experiment.'

    def take(self, line: Event) -> None:
        match line["by"], line["type"]:
            case "owner", "experiment.started":
                self.found[line["seq"]] = summary(line, {}, self.journal.state)
            case "owner", "experiment.ended":
                opening = reading.line(self.journal, line["experiment"])
                self.found[opening["seq"]] = summary(opening, line, self.journal.state)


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
    return summary(opening, ending, individual.journal.read()) | more

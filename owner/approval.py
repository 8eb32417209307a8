"""What waits for the owner's `accept`: a mutation that is held, or a species commit."""

from kernel import Event, require
from owner import mutation
from owner.describe import motive
from owner.individual import Individual
from owner.lineage import born, changes
from owner.screen import say
from owner.species import taking


def waiting(individual: Individual) -> list[Event]:
    state, found = individual.journal.read(), []
    if ask := mutation.held(individual):
        diff = changes(individual, state.commit, ask["commit"]).patch or ""
        why = motive(ask["motive"])
        found.append({"kind": "mutation", "commit": ask["commit"], "why": why, "diff": diff})
    if state.species_waits and individual.unaccepted(state.species):
        why, diff = taking.changes(individual, state.species)
        found.append({"kind": "species", "commit": state.species, "why": why, "diff": diff.patch})
    return found


def answer(individual: Individual, name: str, yes: bool) -> Event:
    """Gives the line that the kernel will answer, without waiting for that."""
    about = taking if taking.waits(individual, name) else mutation
    return about.allow(individual, name, yes)


def accept(individual: Individual, name: str, yes: bool) -> None:
    """With no commit named, only show what waits: the owner accepts what they have seen."""
    state = born(individual)
    if name:
        about = taking if taking.waits(individual, name) else mutation
        return about.accept(individual, name, yes)
    pulled = " Your checkout has the species' changes. Run: ./inv update" * state.species_waits
    require(found := waiting(individual), f"Nothing waits for your accept.{pulled}")
    for each in found:
        no = " [--no]" * (each["kind"] == "mutation")
        say(f"{each['why']}\n\n{each['diff']}\nRun: ./inv accept {each['commit'][:8]}{no}")

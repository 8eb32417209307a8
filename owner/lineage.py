"""Naming generations, and what lies between two."""

from typing import TYPE_CHECKING

from kernel import State, require
from owner import reading
from owner.describe import generation
from owner.individual import Individual

if TYPE_CHECKING:
    import pygit2


def born(individual: Individual) -> State:
    state = reading.current(individual.journal)
    require(state.commit, "Pharate has not been born yet. Run: ./inv up")
    return state


def find(state: State, name: str) -> str:
    """The commit of a generation, named by its number or by the start of that commit."""
    name, lineage = name.strip().lower(), state.lineage
    found = [commit for commit, known in lineage.items() if str(known["number"]) == name]
    found = found or [commit for commit in lineage if len(name) >= 4 and commit.startswith(name)]
    require(found, f"There is no generation {name!r}. See: ./inv history")
    require(len(found) == 1, f"Several generations start with {name}; give more of the commit.")
    return found[0]


def changes(individual: Individual, old: str, new: str) -> "pygit2.Diff":
    """As text even where a file holds a NUL, so that no change can hide as binary."""
    from pygit2.enums import DiffOption

    return individual.repository.diff(old, new, flags=DiffOption.FORCE_TEXT)


def ancestor(state: State, steps: int | None) -> str:
    steps = 1 if steps is None else steps
    behind, current = list(state.ancestry())[1:], generation(state, state.commit)
    require(steps > 0, "Go back at least 1 generation.")
    only = f"only {len(behind)}" if behind else "none"
    require(steps <= len(behind), f"Cannot go back {steps}: {current} has {only} before it.")
    return behind[steps - 1]

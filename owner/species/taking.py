"""`update`, and `accept` of a species commit. The rules are the kernel's: `vouch` and `paths`."""

import asyncio
import subprocess
from collections.abc import Iterator

import pygit2

import kernel
from kernel import OWNERS_PATHS, Event, Refusal, State, require
from owner import launcher, lineage, mutation, power
from owner.describe import describe
from owner.git import git
from owner.individual import Individual
from owner.screen import one_line, progress, remark, say
from owner.species import remote

SHOWN_COMMITS = 20
BY_HAND = "git pull, then ./inv down, up and update"
FORK = "To keep those, make origin a repository whose main holds them."
RESOLVE = (
    "The species' changes are merged into your workspace, but conflict with yours in: {}. "
    "Edit those files to keep the best of both, leaving no conflict markers."
)


def nobody() -> pygit2.Signature:
    """For commits that name no person and no time zone."""
    return pygit2.Signature("Pharate", "pharate@localhost", offset=0)


def news(individual: Individual, old: str, new: str) -> str:
    subjects = git(individual.root, "log", "--no-show-signature", "--format=%h %s", f"{old}..{new}")
    lines = [one_line(line, 100) for line in subjects.splitlines()]
    more = len(lines) - SHOWN_COMMITS
    return "\n".join([*lines[:SHOWN_COMMITS], *[f"and {more} more"] * (more > 0)])


async def merged(individual: Individual, request: int) -> Event:
    """Merge the vouched species into the running generation, and ask to become that.

    The workspace gets the merge too, but its unfinished work is not part of the request.
    """
    state, repository = individual.journal.read(), individual.repository
    running, species = state.commit, state.species
    if individual.base(running, species) == species:
        return {"text": "There is nothing new in the species."}
    if individual.unaccepted(species):
        how = BY_HAND if by_hand(individual, species) else f"./inv accept {species[:8]}"
        return {"text": f"{species[:8]} changes more than the body, and waits for the owner: {how}"}
    require(not state.asks, "A request to mutate is pending. Update once it has its answer.")
    why, commit = f"Take the species at {species[:8]}\n\n{news(individual, running, species)}", ""
    if not (index := repository.merge_commits(running, species)).conflicts:
        who, tree = nobody(), index.write_tree(repository)
        commit = str(repository.create_commit(None, who, who, why, tree, [running, species]))
        own = individual.foreign(species, commit)
        require(not own, f"It was born with changes of yours to {', '.join(own[:9])}. {FORK}")
        await individual.in_repository("keep", commit)
    found: Event = {"conflicts": await mutation.merge(individual, commit or species)}
    notes = [RESOLVE.format(", ".join(found["conflicts"]))] if found["conflicts"] else []
    if not commit:
        text = f"{''.join(notes) or 'The species is merged.'} Then call mutate."
        return found | {"text": text, "wanted": True}
    if not len(lineage.changes(individual, running, commit)):
        return found | {"text": " ".join(["It has all that the species has.", *notes])}
    motive = {"problem": why, "evidence": [request], "expectation": "The gates pass."}
    ask = individual.ask("body" if request else "owner", commit, motive if request else why)
    asked = f"The species is merged, and the request to mutate is line {ask['seq']}."
    return found | {"ask": ask["seq"], "text": " ".join([asked, *notes])}


async def take(individual: Individual, request: int = 0) -> Event:
    """`request` is the agent's line, if it asked; it then hears of conflicts in the answer."""
    tip = await asyncio.to_thread(remote.species, individual)
    state = individual.journal.read()
    if tip != state.species or individual.base(state.commit, tip) != tip:
        await kernel.vouch(individual, tip)
        await individual.in_repository("keep", tip)
    return await merged(individual, request)


def call_on_agent(individual: Individual, taken: Event) -> Event:
    if taken.get("conflicts") or taken.get("wanted"):
        line = individual.journal.append("kernel", "message", text=taken["text"], source="update")
        return taken | {"message": line["seq"]}
    return taken


def see_through(individual: Individual, events: Iterator[Event], taken: Event) -> None:
    require(not taken.get("error"), taken["text"])
    if "ask" in taken:
        mutation.await_outcome(individual, events, {"seq": taken["ask"]})
    elif taken.get("wanted"):
        remark(f"The agent is called on: {taken['text']}")
        mutation.await_agent(individual, events, taken["message"])
    else:
        say(taken["text"])


def update(individual: Individual) -> None:
    lineage.born(individual)
    remark("Fetching the species ...")
    with power.waiting_on(individual, "The update waits in the journal.") as events:
        see_through(individual, events, call_on_agent(individual, asyncio.run(take(individual))))


def by_hand(individual: Individual, species: str) -> str:
    """Why the launcher may not, or cannot, bring the checkout to this commit."""
    head = str(individual.repository.head.target)
    if theirs := sorted(OWNERS_PATHS.intersection(individual.unaccepted(species))):
        return f"It changes {', '.join(theirs)}, which only you may change"
    return "" if individual.base(head, species) == head else "Your checkout has commits of its own"


def changes(individual: Individual, species: str) -> tuple[str, pygit2.Diff]:
    base = individual.base(str(individual.repository.head.target), species)
    return news(individual, base, species), lineage.changes(individual, base, species)


def waits(individual: Individual, name: str) -> bool:
    """Whether an accept is about the species, and not about a mutation that is held."""
    state = individual.journal.read()
    held = mutation.held(individual).get("commit", "")
    return state.species_waits and not (held and held.startswith(name.lower()))


def allow(individual: Individual, name: str, yes: bool) -> Event:
    """Accept the species commit that waits, and give the line that says so."""
    species = individual.journal.read().species
    named = len(name) >= 4 and species.startswith(name.lower())
    require(named, f"The species commit that waits is {species[:8]}, not {name}.")
    require(individual.unaccepted(species), "Your checkout has it already. Run: ./inv update")
    require(yes, "A species commit needs no refusal: until you accept it, it only waits.")
    require(not (why := by_hand(individual, species)), f"{why}. Look at it, and {BY_HAND}.")
    try:
        launcher.check_way(species)
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip()
        raise Refusal(f"{said}\nAn edit of yours is in the way. Stash it first.") from None
    with individual.journal.locked() as state:
        other = state.accepted.get("commit", species)
        require(other == species, f"{other[:8]} is being accepted. Wait for that.")
        if not state.accepted:
            individual.journal.append("owner", "kernel.accepted", commit=species)
        return state.accepted


def accept(individual: Individual, name: str, yes: bool) -> None:
    if not yes:
        return say("It is not taken; it only waits.")
    with power.waiting_on(individual, "Your accept waits in the journal.") as events:
        subjects, diff = changes(individual, individual.journal.state.species)
        ask = allow(individual, name, yes)
        say(f"{subjects}\n\n{diff.stats.format(pygit2.enums.DiffStatsFormat.FULL, 100)}")
        remark("Running its kernel's tests, which takes a few minutes. The agent keeps answering.")
        see_through(individual, events, await_kernel(events, ask, individual.journal.state))


def await_kernel(events: Iterator[Event], ask: Event, state: State) -> Event:
    """Gives the line that says what came of the merge after it."""
    told = set[str]()
    with progress("The gate kernel", None) as show:
        while True:
            show(0, "")
            match event := next(events):
                case {"by": "kernel", "type": "species.taken"} if event["accept"] == ask["seq"]:
                    return event
                case {"by": "kernel", "ask": seq} if seq == ask["seq"]:
                    require(event["type"] != "mutation.rejected", describe(event, state))
                    if event["type"] not in told:  # the new kernel passes the gate again, at once
                        told.add(event["type"])
                        remark(describe(event, state))

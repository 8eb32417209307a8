"""The owner's ways to change which generation runs: `mutate`, a wish, and `back`."""

import asyncio
from collections.abc import Iterator

from kernel import MAX_MOTIVE, Event, Refusal, require
from owner import power, reading, talk
from owner.describe import describe, generation
from owner.individual import Individual
from owner.lineage import ancestor, born, find
from owner.screen import remark, say

STEPS = (
    "mutation.asked",
    "gate.passed",
    "mutation.held",
    "generation.promoted",
    "generation.ready",
)
UNEXPLAINED = "The owner changed the workspace."


async def commit_workspace(individual: Individual, why: str) -> tuple[str, str]:
    """The workspace as a commit in the owner's repository, and the motive for it."""
    state = born(individual)
    if not power.pid(individual):
        await individual.tend_workspace()
    commit = (await individual.in_workspace("save", why or UNEXPLAINED))[-40:]
    if commit in state.lineage and commit != state.commit:  # a second try is a new generation
        why = why or f"Try {generation(state, commit)} again."
        commit = (await individual.in_workspace("save", why, "--allow-empty"))[-40:]
    await individual.take_commit(commit)
    return commit, why or await individual.in_repository("subject", commit)


async def merge(individual: Individual, commit: str, *options: str) -> list[str]:
    """Merge a commit of the owner's repository into the workspace. Gives the conflicts."""
    if not power.pid(individual):
        await individual.tend_workspace()
    with individual.scratch() as folder:
        await individual.in_repository("give", commit, folder)
        said = await individual.in_workspace("merge", commit, folder, *options, shared=[folder])
    return said.splitlines()


def outcome(individual: Individual, events: Iterator[Event], ask: Event) -> Event:
    """Show a request's progress, and give the line that ends it."""
    promoted = False
    while True:
        if (event := next(events)).get("by") not in ("kernel", "owner"):
            continue
        kind, ours = event["type"], event.get("ask") == ask["seq"]
        promoted |= ours and kind == "generation.promoted"
        if ours and kind == "mutation.rejected":
            return event
        if promoted and kind in ("generation.hardened", "generation.rolled_back"):
            return event
        if (ours or promoted) and kind in STEPS:
            remark(describe(event, individual.journal.state))


def conclude(individual: Individual, last: Event) -> None:
    text = describe(last, individual.journal.state)
    require(last["type"] == "generation.hardened", text)
    say(text)


def mutate(individual: Individual, why: str) -> None:
    require(len(why.encode(errors="replace")) < MAX_MOTIVE, f"A motive holds {MAX_MOTIVE:,} bytes.")
    commit, why = asyncio.run(commit_workspace(individual, why.strip()))
    with power.waiting_on(individual, "The request waits in the journal.") as events:
        await_outcome(individual, events, individual.ask("owner", commit, why))


def await_outcome(individual: Individual, events: Iterator[Event], ask: Event) -> None:
    last = outcome(individual, events, ask)
    while last["type"] == "generation.rolled_back" and not individual.journal.state.ready:
        next(events)
    conclude(individual, last)


def await_agent(individual: Individual, events: Iterator[Event], seq: int) -> None:
    """After a message that wants a mutation. It may mend what a gate refuses, so wait for rest."""
    state, last = individual.journal.state, None
    for event in events:
        match event:
            case {"by": "body", "type": "mutation.asked"}:
                remark(describe(event, state))
                last = outcome(individual, events, event)
                if last["type"] == "generation.hardened":
                    break
                remark(describe(last, state))
            case {"by": "body", "type": "reply" | "tool.called"} if event["seq"] > seq:
                remark(describe(event, state))
            case {} if not (event or state.waiting or state.asks):
                break
    if not last:
        raise Refusal("The agent did not ask to mutate. Ask it why: ./inv talk")
    conclude(individual, last)


def wish(individual: Individual, text: str) -> None:
    born(individual)
    require(text.strip(), "A wish needs words.")
    how = "Make this change to yourself: edit the files in your workspace, then call mutate."
    with power.waiting_on(individual, "The wish waits in the journal.") as events:
        await_agent(individual, events, talk.send(individual, f"{text}\n\n{how}"))


def held(individual: Individual) -> Event:
    """The request that is through the gates and waits for the owner, if one does."""
    state = individual.journal.state
    if state.asks and state.verdict.get("ask") != (ask := state.asks[0])["seq"]:
        for line in reading.since(individual.journal, ask["seq"], b'"mutation.held"'):
            if (line["by"], line["type"]) == ("kernel", "mutation.held") and line["ask"] == ask[
                "seq"
            ]:
                return ask
    return {}


def allow(individual: Individual, name: str, yes: bool) -> Event:
    """Answer the request that is held, and give that."""
    with individual.journal.locked():
        require(ask := held(individual), "No mutation waits for your accept.")
        named = len(name) >= 4 and ask["commit"].startswith(name.lower())
        require(named, f"The mutation that waits is {ask['commit'][:8]}, not {name}.")
        individual.journal.append("owner", "accept", ask=ask["seq"], commit=ask["commit"], yes=yes)
    return ask


def accept(individual: Individual, name: str, yes: bool) -> None:
    with power.waiting_on(individual, "Your answer is in the journal.") as events:
        last = outcome(individual, events, allow(individual, name, yes))
    conclude(individual, last) if yes else say("It is refused, and the agent is told.")


def go_back(individual: Individual, steps: int | None, to: str | None) -> str:
    require(steps is None or to is None, "Give a number of steps or --to, not both.")
    journal, reason = individual.journal, "The owner went back."
    with power.waiting_on(individual, "It has gone back all the same.") as events:
        with journal.locked():
            state = born(individual)
            target = ancestor(state, steps) if to is None else find(state, to)
            require(target != state.commit, f"It is already {generation(state, target)}.")
            line = journal.append("owner", "generation.rolled_back", commit=target, reason=reason)
        while power.pid(individual) and (state.reset_due or not state.ready):
            next(events)
    if journal.read().reset_due:
        asyncio.run(individual.tend_workspace())
    current = generation(state, state.commit)
    require(state.commit == target, f"That one fails, so {current} runs instead. See: ./inv log")
    return f"Back at {current}. The workspace as it was is on its branch before-back-{line['seq']}."

"""What the owner can look up: `status`, `history`, `show` and `log`. Each gives facts and text."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from textwrap import indent

from kernel import PLATFORM, STAND_IN, Event, Refusal, State, decode
from owner import power, reading
from owner.describe import describe, motive
from owner.hub import place
from owner.individual import Individual
from owner.lineage import born, changes, find
from owner.mutation import held
from owner.screen import Report, one_line, several

WORKINGS = ("checkpoint", "epoch", "heard", "said", "model.lent")  # other lines tell these better


def cage_of(individual: Individual) -> str | None:
    with suppress(Refusal):
        return individual.journal.state.cage or asyncio.run(individual.find_cage())
    return None


def memory_of(individual: Individual) -> str:
    organs = individual.organs / individual.journal.state.commit / "bin"
    if organs.exists() and not (organs / "rayforce").is_symlink():
        return f"only recent turns, as organs.toml pins no RayforceDB for {PLATFORM}"
    return "on"


def status(individual: Individual) -> tuple[Event, str]:
    settings = individual.settings()
    process = power.pid(individual)
    state = reading.current(individual.journal)
    damaged = reading.line_numbers(individual.journal, individual.journal.damaged)
    facts = {
        "running": bool(process),
        "pid": process,
        "ready": bool(process) and state.ready,
        "generation": state.current.get("number"),
        "commit": state.commit or None,
        "probation": state.probation,
        "workspace": str(individual.workspace),
        "cage": cage_of(individual),
        "network": state.network,
        "grants": {path: grant["write"] for path, grant in state.grants.items()},
        "model": settings.model,
        "tokens_today": state.today(state.day_tokens),
        "day_tokens": settings.day_tokens,
        "turn_tokens": settings.turn_tokens,
        "turn_calls": settings.turn_calls,
        "unanswered": len(state.waiting),
        "pending_mutations": len(state.asks),
        "held": held(individual).get("commit"),
        "species_waiting": state.species if state.species_waits else None,
        "stalled": state.stalled or None,
        "memory": memory_of(individual),
        "damaged_lines": damaged,
        "hub": place.running(individual).get("url"),
        "settings": str(individual.config / "settings.toml"),
    }
    lineage = f"{facts['generation']} ({state.commit[:8]})" if state.commit else "not born yet"
    scripted = " (a script, not a model; see ./inv setup)" if settings.model == STAND_IN else ""
    turn = f"{settings.turn_tokens:,} tokens and {settings.turn_calls} calls a turn"
    yours = "; one waits for you: ./inv accept" if facts["held"] else ""
    rows = {
        "Pharate": f"up (pid {process})" if process else "down",
        "generation": lineage + (", on probation" if state.probation else ""),
        "model": settings.model + (scripted or f" at {settings.url}"),
        "budget": f"{facts['tokens_today']:,} of {settings.day_tokens:,} tokens today; {turn}",
        "cage": f"{facts['cage'] or 'none works here'}, network {'on' if state.network else 'off'}",
        "granted": ", ".join(p + ("" if w else " (read-only)") for p, w in facts["grants"].items()),
        "unanswered": several(len(state.waiting), "line") if state.waiting else "",
        "mutations": f"{len(state.asks)} pending{yours}" if state.asks else "",
        "species": f"waits for you: ./inv accept {state.species[:8]}" * state.species_waits,
        "waiting": state.stalled,
        "memory": facts["memory"] if facts["memory"] != "on" else "",
        "journal": reading.damage(damaged) if damaged else "",
        "hub": facts["hub"] and f"{facts['hub']}; ./inv serve prints its link",
        "workspace": individual.workspace,
        "inbox": individual.inbox,
        "settings": f"{facts['settings']}; beside it, you can write instructions.md",
    }
    return facts, "\n".join(f"{name:<11} {value}" for name, value in rows.items() if value)


# Lines never change, and the hub's page asks for every generation's at each look at the lineage.
ASKS: dict[tuple[Path, str, int], Event] = {}


def summary(individual: Individual, state: State, commit: str) -> Event:
    known, journal = state.lineage[commit], individual.journal
    if (key := (journal.path, commit, known["ask"])) not in ASKS:
        ASKS[key] = reading.line(journal, known["ask"]) if known["ask"] else {}
    ask = ASKS[key]
    outcome = "hardened" if known["hardened"] else "on probation" if known["parent"] else "born"
    return {
        "generation": known["number"],
        "commit": commit,
        "parent": state.lineage[known["parent"]]["number"] if known["parent"] else None,
        "current": commit == state.commit,
        "outcome": "rolled back" if known["rolled_back"] else outcome,
        "ts": ask.get("ts"),
        "by": ask.get("by"),
        "motive": ask.get("motive", "(its line is damaged)" if known["ask"] else "Birth"),
    }


def history(individual: Individual, limit: int | None) -> Report:
    state = born(individual)
    commits = list(state.lineage)[-(limit or 0) :]
    if state.commit not in commits:
        commits.insert(0, state.commit)
    facts = [summary(individual, state, commit) for commit in commits]
    rows = [f"  {'#':>4} {'from':>4}  {'commit':<8}  {'asked (UTC)':<16}  {'outcome':<12}  motive"]
    if earlier := len(state.lineage) - len(commits):
        rows.append(f"  ({earlier} earlier ones: ./inv history --limit 0)")
    for fact in facts:
        parent, when = "" if fact["parent"] is None else fact["parent"], (fact["ts"] or "")[:16]
        why = one_line(motive(fact["motive"]).partition("\n")[0], 60)
        rows.append(
            f"{'*' if fact['current'] else ' '} {fact['generation']:>4} {parent:>4}  "
            f"{fact['commit'][:8]}  {when.replace('T', ' '):<16}  {fact['outcome']:<12}  {why}"
        )
    return facts, "\n".join(rows)


def gates(individual: Individual, ask: int) -> dict[str, int]:
    passed = {}
    for event in reading.since(individual.journal, ask) if ask else ():
        if event["by"] == "kernel" and event.get("ask") == ask:
            if event["type"] == "generation.promoted":
                break
            passed |= {event["gate"]: event["ms"]} if event["type"] == "gate.passed" else {}
    return passed


def show(individual: Individual, name: str | None) -> Report:
    state = born(individual)
    commit = state.commit if name is None else find(state, name)
    facts, known = summary(individual, state, commit), state.lineage[commit]
    ending = reading.line(individual.journal, known["rolled_back"]) if known["rolled_back"] else {}
    facts |= {"gates": gates(individual, known["ask"]), "reason": ending.get("reason"), "diff": ""}
    if known["parent"]:
        facts["diff"] = changes(individual, known["parent"], commit).patch or ""
    rows = {
        "generation": f"{facts['generation']} ({commit})",
        "parent": facts["parent"],
        "asked": facts["ts"] and f"{facts['ts'][:19]}Z by the {facts['by']}",
        "motive": motive(facts["motive"]),
        "gates": ", ".join(f"{gate} {ms} ms" for gate, ms in facts["gates"].items()) or None,
        "outcome": describe(ending, state) if ending else facts["outcome"],
    }
    lines = [f"{k:<11} {indent(str(v), ' ' * 12)[12:]}" for k, v in rows.items() if v is not None]
    return facts, "\n".join([*lines, "", facts["diff"]]).rstrip()


def entry(event: Event, state: State, full: bool) -> str:
    text = describe(event, state)
    text = indent(text, " " * 8)[8:] if full else one_line(text, 120)
    when = one_line(event["ts"][5:19].replace("T", " "), 14)
    by, kind = one_line(event["by"], 6), one_line(event["type"], 22)
    return f"{event['seq']:>6}  {when}  {by:<6}  {kind:<22}  {text}"


def newest(individual: Individual, everything: bool) -> Iterator[Event | int]:
    """Each line, the last first; for a damaged one, its offset."""
    for offset, raw in individual.journal.backwards():
        if not (event := decode(raw)):
            yield from [offset] if raw.strip() else []
        elif everything or event["type"] not in WORKINGS:
            yield event


def log(individual: Individual, limit: int, full: bool, everything: bool) -> Report:
    state = reading.current(individual.journal)
    found = list(islice(newest(individual, everything), limit or None))
    offsets = sorted(item for item in found if isinstance(item, int))
    numbers = dict(zip(offsets, reading.line_numbers(individual.journal, offsets), strict=True))
    rows = [
        reading.damage([numbers[item]]) if isinstance(item, int) else entry(item, state, full)
        for item in reversed(found)
    ]
    events = [item for item in reversed(found) if not isinstance(item, int)]
    return events, "\n".join(rows) or "The journal is empty. Run: ./inv up"

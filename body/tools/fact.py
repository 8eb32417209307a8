"""The `fact` tool: state, revise or retract something that should outlast this conversation."""

from collections.abc import Sequence

from body import journal
from body.memory import facts, memory
from body.wire import Wire

MAX_CHARACTERS, MAX_SOURCES = 1000, 20


def run(
    wire: Wire,
    *,
    subject: str = "",
    relation: str = "",
    value: str = "",
    sources: Sequence[int] = (),
    replaces: int = 0,
) -> str:
    """Keep a lasting fact. #seq names another. replaces alone retracts one."""
    parts = {"subject": subject, "relation": relation, "value": value}
    believed = memory().believed()
    if replaces and replaces not in believed:
        raise ValueError(f"#{replaces} is not a standing fact.")
    if replaces and not any(parts.values()):
        wire.append("fact.retracted", fact=replaces)
        return f"Retracted #{replaces}."
    if not all(0 < len(part.strip()) <= MAX_CHARACTERS for part in parts.values()):
        raise ValueError(f"Give subject, relation and value, each under {MAX_CHARACTERS} letters.")
    few = sources and len(sources) <= MAX_SOURCES
    if not (few and all(type(seq) is int and journal.line(seq) for seq in sources)):
        raise ValueError(f"sources must list 1 to {MAX_SOURCES} journal lines, by seq.")
    for seq, fact in believed.items():
        if not replaces and facts.sentence(fact) == facts.sentence(parts):
            return f"That is already #{seq}."
    revision = {"replaces": replaces} if replaces else {}
    return f"Kept as #{wire.append('fact.stated', **parts, sources=sources, **revision)['seq']}."

"""The `fact` tool: state, revise or retract something that should outlast this conversation."""

from body import journal
from body.memory import facts, memory
from body.wire import Json, Wire

MAX_CHARACTERS, MAX_SOURCES = 1000, 20

DEFINITION: Json = {
    "name": "fact",
    "description": "Keep a lasting fact. #seq names another. replaces alone retracts one.",
    "input_schema": {
        "type": "object",
        "properties": {
            "subject": {"type": "string"},
            "relation": {"type": "string"},
            "value": {"type": "string"},
            "sources": {"type": "array", "items": {"type": "integer"}, "description": "line seqs"},
            "replaces": {"type": "integer"},
        },
        "required": [],
    },
}


def run(wire: Wire, sources: list[object] | None = None, replaces: int = 0, **parts: str) -> str:
    believed = memory().use(lambda store: facts.standing(store.notes()))
    if replaces and replaces not in believed:
        raise ValueError(f"#{replaces} is not a standing fact.")
    if replaces and not parts:
        wire.append("fact.retracted", fact=replaces)
        return f"Retracted #{replaces}."
    if not all(0 < len(parts.get(part, "").strip()) <= MAX_CHARACTERS for part in facts.PARTS):
        raise ValueError(f"Give subject, relation and value, each under {MAX_CHARACTERS} letters.")
    few = sources and len(sources) <= MAX_SOURCES
    if not (few and all(type(seq) is int and journal.line(seq) for seq in sources or ())):
        raise ValueError(f"sources must list 1 to {MAX_SOURCES} journal lines, by seq.")
    for seq, fact in believed.items():
        if not replaces and facts.sentence(fact) == facts.sentence(parts):
            return f"That is already #{seq}."
    revision = {"replaces": replaces} if replaces else {}
    return f"Kept as #{wire.append('fact.stated', **parts, sources=sources, **revision)['seq']}."

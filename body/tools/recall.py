"""The `recall` tool: search the whole past."""

from typing import TYPE_CHECKING

from body.memory import memory
from body.retell import clip
from body.wire import Json, Wire

if TYPE_CHECKING:
    from body.memory.store import Store

LINES, LINE_BYTES, NEIGHBOUR_BYTES = 8, 300, 80


def brief(line: Json, limit: int) -> str:
    """On one line, so that nothing in an old text can pass for a new speaker."""
    speaker = "you" if line["type"] == "reply" else f"{line['by']} {line['type']}"
    text = " ".join(clip(line.get("excerpt") or line["text"], limit, "see the journal").split())
    return f"(line {line['seq']}, {line['ts'][:10]}, {speaker}) {text}"


def run(wire: Wire, *, text: str, since: str = "", until: str = "", generation: int = -1) -> str:
    """Search your past. since and until are dates."""

    def search(store: "Store") -> list[Json]:
        from body.memory.facts import generations
        from body.memory.recall import Question

        commits = {known["number"]: name for name, known in generations(store.notes()).items()}
        if generation >= 0 and generation not in commits:
            raise ValueError(f"There is no generation {generation}.")
        return memory().recall(
            store, Question(text, LINES, since, until, commits.get(generation, ""))
        )

    found = [
        "\n    ".join(
            [brief(hit, LINE_BYTES), *(brief(n, NEIGHBOUR_BYTES) for n in hit["neighbours"])]
        )
        for hit in memory().use(search)
    ]
    return "\n".join(found) or "Nothing matches."

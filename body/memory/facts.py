"""What the agent believes. Each fact, link or rule is a journal line, so no rebuild can lose it.

A fact is (subject, relation, value) with the lines that it came from. A link is a fact whose
subject or value is another fact, written `#SEQ`. A rule is kept as its text.
"""

import re

from body.wire import Json

PARTS = ("subject", "relation", "value")


def standing(notes: list[Json]) -> dict[int, Json]:
    """The facts that are neither replaced nor retracted, by seq, the oldest first."""
    facts: dict[int, Json] = {}
    heirs: dict[int, int] = {}  # of each fact ever stated: its revision, or itself
    for line in notes:
        match line:
            case {"type": "fact.stated", "by": "body", "seq": seq}:
                facts[seq], heirs[seq] = dict(line), seq
                if type(old := line.get("replaces")) is int and old < seq and facts.pop(old, None):
                    heirs[old] = seq
            case {"type": "fact.retracted", "by": "body" | "owner", "fact": int(seq)}:
                facts.pop(seq, None)
    for seq, fact in list(facts.items()):  # a link follows a revision, and ends with a retraction
        for end in ("subject", "value"):
            if re.fullmatch(r"#\d+", str(fact.get(end))) and (at := int(fact[end][1:])) in heirs:
                while heirs[at] != at:
                    at = heirs[at]
                fact[end] = f"#{at}"
                if at not in facts:
                    facts.pop(seq, None)
    return facts


def sentence(fact: Json) -> str:
    return str(fact.get("rule") or " ".join(str(fact.get(part)) for part in PARTS))


def listed(fact: Json) -> str:
    sources = f" (from lines {fact['sources']})" if fact.get("sources") else ""
    return f"#{fact['seq']} {sentence(fact)}{sources}"


def generations(notes: list[Json]) -> dict[str, Json]:
    """By commit: number, parent and outcome."""
    known: dict[str, Json] = {}
    for line in (line for line in notes if line["by"] in ("kernel", "owner")):
        match line:
            case {"type": "generation.promoted", "commit": commit, "generation": number}:
                parent = known.get(line["gen"], {}).get("number") if line.get("ask") else None
                known[commit] = {"number": number, "parent": parent, "outcome": "on probation"}
            case {"type": "generation.hardened", "commit": commit} if commit in known:
                known[commit]["outcome"] = "hardened"
            case {"type": "generation.rolled_back", "gen": left} if left in known:
                known[left]["outcome"] = "rolled back"
    return known

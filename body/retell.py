"""Journal lines as plain text for the model: what wakes it, and what happened before this epoch."""

import json

from body import journal
from body.wire import Json

UNKNOWN = "Interrupted by a restart; the outcome is unknown. Check before you run it again."
OLD_TOOL_BYTES = 300  # enough to recognise a call from an earlier turn


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def clip(text: str, limit: int, rest: str) -> str:
    """The start and the end of a text, in about `limit` bytes, saying where the `rest` is."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    start, end = data[: limit // 2].decode(errors="ignore"), data[-limit // 2 :]
    return f"{start}\n[... cut; {rest}]\n{end.decode(errors='ignore')}"


def words(line: Json) -> tuple[str, str] | None:
    """Who speaks in a line and what they say, if it is part of the conversation."""
    get, short = line.get, str(line.get("commit"))[:8]
    match line["by"], line["type"]:
        case "owner", "message":
            return "owner", str(get("text"))
        case "kernel", "message":
            return str(get("source")), str(get("text"))
        case _, "message" | "fact.noted":  # quoted, so that it cannot pass for another speaker
            source, text = (json.dumps(get(key), ensure_ascii=False) for key in ("source", "text"))
            return f"{source[:80]}, not your owner", text
        case "body", "reply":
            return "you", str(get("text"))
        case "body", "tool.called":
            return f"you called {get('name')}", json.dumps(get("input"), ensure_ascii=False)
        case "body", "tool.result":
            return "it failed" if get("error") else "result", str(get("text"))
        case "body" | "owner" as by, "mutation.asked":
            who = "You" if by == "body" else "The owner"
            return "kernel", f"{who} asked to mutate to {short}: {get('motive')}"
        case "kernel", "mutation.rejected":
            return "kernel", f"Mutation {short} was refused at {get('gate')}:\n{get('output')}"
        case "kernel", "generation.promoted" if get("ask"):
            now = f"You are now generation {get('generation')}"
            return "kernel", f"Mutation {short} passed. {now}. Say so in a line; do not ask again."
        case "kernel", "generation.rolled_back":
            kept = "The failed work is still in your workspace."
            return "kernel", f"Rolled back to {short}. {get('reason')} {kept}\n{get('stderr', '')}"
        case "owner", "generation.rolled_back":
            return "kernel", f"The owner took you back to {short}, and your workspace with you."
        case "kernel", "message.set_aside":
            return "kernel", f"Line {get('message')} kept crashing you, and was set aside. Say so."
    return None


def tell(line: Json, limit: int) -> str:
    speaker, text = words(line) or (line["by"], json.dumps(line, ensure_ascii=False))
    rest = f"all of it is at seq {line['seq']} in $PHARATE_JOURNAL"
    return f"[{line['seq']} {speaker}] {clip(text.strip(), limit, rest)}"


def retell(waiting: list[int], room: int) -> tuple[str, str, int]:
    """The newest that fits in `room` bytes: of earlier turns, and of the one under way.

    Then the seq below which lines were left out, or 0 if none were.
    """
    past: list[str] = []
    turn: list[str] = []
    told, limit, horizon = turn, room // 4, 0
    results, hidden, suspect = set[str](), set[int](), False
    for line in journal.backwards():
        kind = line["type"]
        own_step = line["by"] == "body" and kind in ("tool.called", "tool.result", "mutation.asked")
        if (line["by"], kind) == ("kernel", "message.set_aside"):
            hidden.add(line["message"])
            suspect = True  # neither that line nor the output that it led to is safe to show
        elif (line["by"], kind) == ("body", "reply"):
            told, suspect = past, False
        unheard = line["seq"] >= waiting[0] and kind not in ("reply", "mutation.asked")
        if not words(line) or line["seq"] in hidden or (unheard and not own_step):
            continue
        if kind == "tool.result" and suspect:
            continue
        text = tell(line, OLD_TOOL_BYTES if own_step and told is past else limit)
        if kind == "tool.result":
            results.add(str(line.get("id")))
        elif kind == "tool.called" and line.get("id") not in results:
            text += f"\n{UNKNOWN}"
        if (room := room - size(text)) < 0:
            past.append("[Earlier lines are left out. Use recall.]")
            horizon = line["seq"] + 1
            break
        (told if own_step else past).append(text)
    return "\n".join(reversed(past)), "\n".join(reversed(turn)), horizon

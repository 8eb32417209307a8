"""What the hub shows beyond the commands' own reports."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from kernel import Event, State
from owner import reading
from owner.describe import NEWS, describe
from owner.individual import Individual
from owner.screen import inert

# No link, image or tag is ever made: they stay the text that they are.
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
PARSER.disable(["link", "image", "autolink", "reference", "entity"])
MAX_SHOWN = 20_000  # characters of one line; the page offers the rest
MAX_NESTING = 30
ROLES = {  # how the page draws a line
    ("owner", "message"): "owner",
    ("body", "reply"): "agent",
    ("body", "said"): "agent",
    ("body", "tool.called"): "call",
    ("body", "tool.result"): "result",
    ("owner", "interrupt"): "step",
    ("kernel", "gate.passed"): "step",
    ("kernel", "generation.promoted"): "step",
    ("body", "mutation.asked"): "mutation",
    ("owner", "mutation.asked"): "mutation",
}
SHOWN_TO_THE_MODEL = ("epoch", "heard", "said", "tool.result", "reply")


def prose(node: SyntaxTreeNode, depth: int = 0) -> object:
    """Markdown as nested lists, each a tag and its children, for the page to build with."""
    match node.type:
        case "fence" | "code_block" | "code_inline":
            return ["code" if node.type == "code_inline" else "pre", node.content]
        case "softbreak" | "hardbreak":
            return ["br"]
        case "text":
            return node.content
    if depth > MAX_NESTING:
        raise RecursionError
    tag = "" if node.is_root or node.hidden else node.tag
    start = [] if node.is_root else [{"start": n} for n in [node.attrs.get("start")] if n]
    return [tag, *start, *(prose(child, depth + 1) for child in node.children)]


def readable(line: Event, state: State) -> Event | None:
    """A line as part of the conversation, if it is that. A body may write lines of any shape."""
    by, kind = line["by"], line["type"]
    role = ROLES.get((by, kind)) or ("guest" if kind in ("message", "fact.noted") else "")
    if not (role := role or (by in ("kernel", "owner") and NEWS.get(kind))):
        return None
    with suppress(KeyError, TypeError, AttributeError):
        if kind == "said":
            text = "".join(block.get("text", "") for block in line["content"])
        else:
            text = str(line["text"] if role in ("owner", "guest") else describe(line, state))
        shown = {
            "seq": line["seq"],
            "ts": line["ts"],
            "role": role,
            "text": inert(text[:MAX_SHOWN]),
        }
        shown |= {"cut": len(text) > MAX_SHOWN, "error": bool(line.get("error"))}
        source = (
            line.get("flow") and f"flow {line['flow']}" if by == "owner" else line.get("source")
        )
        shown |= {"source": inert(source)[:80]} if source else {}
        with suppress(RecursionError):
            if role == "agent":
                shown["prose"] = prose(SyntaxTreeNode(PARSER.parse(shown["text"])))
        return shown if text.strip() else None
    return None


def conversation(individual: Individual, before: int | None, limit: int) -> Event:
    state = reading.current(individual.journal)
    lines = reading.before(individual.journal, before or state.seq + 1)
    shown = list(islice(filter(None, (readable(line, state) for line in lines)), limit))
    return {"seq": state.seq, "lines": shown[::-1], "more": len(shown) == limit}


def messages(individual: Individual, before: int | None, limit: int) -> list[Event]:
    lines = reading.before(individual.journal, before)
    spoken = (
        e for e in lines if e["type"] == "message" or (e["by"], e["type"]) == ("body", "reply")
    )
    return list(islice(spoken, limit))[::-1]


def epoch(individual: Individual) -> list[Event]:
    """The lines from which the seed builds its request to the model, the oldest first."""

    def back_to_its_start() -> Iterator[Event]:
        recent = reading.before(individual.journal, None)
        for line in takewhile(lambda line: line["seq"] >= since, recent):
            if line["by"] == "body" and line["type"] in SHOWN_TO_THE_MODEL:
                yield line
                if line["type"] == "epoch":
                    return

    since = individual.journal.read().since
    lines = list(back_to_its_start())[::-1]
    return lines if lines and lines[0]["type"] == "epoch" else []

"""Turns journal lines and streamed text into what a terminal shows."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from kernel import Event, Refusal
from owner import reading
from owner.describe import NEWS, call, describe, generation, motive
from owner.individual import Individual
from owner.lineage import changes
from owner.screen import inert, one_line, several
from owner.stream import BREAKS_A_CALL, ENDS_A_CALL
from owner.terminal.prose import Prose, markdown

COLOURS = {"good": "green", "bad": "red", "wait": "yellow", "step": "dim"}
MAX_DETAIL = 8  # lines of a refusal or a crash; /expand has the rest


def plain(text: object, style: str = "") -> Text:
    return Text(inert(text), style)


class Transcript:
    def __init__(self, individual: Individual, show: Callable[[RenderableType], None]) -> None:
        self.individual, self.show, self.state = individual, show, individual.journal.state
        self.prose, self.shown = Prose(), list[str]()  # of the answer under way
        self.seq = self.boundary = 0  # the last line taken; the last that ended a model's call
        self.running: Event = {}  # the tool call with no result yet
        self.expandable = 0

    def block(self, *parts: Text | str, indent: int = 2) -> None:
        self.show(Padding(Text.assemble(*parts), (0, 0, 0, indent), expand=False))

    def put(self, parts: list[tuple[str, bool]]) -> None:
        for text, gap in parts:
            if gap:
                self.show("")
            self.show(Padding(markdown(text), (0, 0, 0, 2)))

    def hear(self, text: str) -> None:
        self.shown.append(text)
        self.put(self.prose.feed(text))

    def conclude(self, whole: str | None) -> None:
        """End the answer under way: with what the stream has not shown of it, or as cut off."""
        shown, whole = "".join(self.shown).strip(), whole and whole.strip()
        follows = whole is not None and whole.startswith(shown)
        if whole and follows:
            self.hear(whole[len(shown) :])
        self.put(self.prose.finish())
        self.prose, self.shown = Prose(), []
        if shown and not follows:
            self.block(plain("(cut off)", "dim"))
        if whole and not follows:
            self.conclude(whole)

    def finish_call(self, result: Event) -> None:
        if self.running:
            lines = str(result.get("text", "interrupted")).strip().splitlines() or [""]
            failed = result.get("error", True)
            more = f"  +{len(lines) - 1} lines" if len(lines) > 1 else ""
            line = Text.assemble(
                plain("  ✗ " if failed else "  ✓ ", "red" if failed else "green"),
                plain(one_line(call(self.running), 44)),
                plain(
                    f" #{self.running['seq']} → {one_line(lines[-1 if failed else 0], 200)}{more}",
                    "dim",
                ),
            )
            line.no_wrap, line.overflow = True, "ellipsis"
            self.show(line)
            self.expandable, self.running = self.running["seq"], {}

    def diff_size(self, event: Event) -> str:
        with suppress(KeyError, ValueError):
            size = changes(self.individual, event["gen"], event["commit"]).stats
            files = several(size.files_changed, "file")
            return f"{files}, +{size.insertions} -{size.deletions}"
        return ""

    def take(self, event: Event) -> None:
        with suppress(KeyError, TypeError, AttributeError):  # a body may write lines of any shape
            self.tell(event)

    def tell(self, event: Event) -> None:
        kind, by, self.seq = event["type"], event["by"], event["seq"]
        if by == "guest" and kind != "message":
            return
        if kind in ENDS_A_CALL:
            self.boundary = self.seq
            self.finish_call({})
        match kind:
            case "message" if by == "owner":
                self.show("")
                self.block(
                    plain("> ", "bold cyan"),
                    plain(event["text"].replace("\n", "\n  "), "bold"),
                    indent=0,
                )
            case "message":
                self.block(
                    plain(f"from {event.get('source')}: {one_line(event.get('text'), 100)}", "dim")
                )
            case "said":
                blocks = event.get("content", [])
                if any(block["type"] == "tool_use" for block in blocks):
                    self.conclude("".join(block.get("text", "") for block in blocks))
            case "reply":
                self.conclude(event.get("text", ""))
            case "tool.called":
                self.running = event
            case "tool.result":
                self.finish_call(event)
            case "mutation.asked":
                title = f"◆ Mutation {event['commit'][:8]}  {self.diff_size(event)}"
                why = "\n".join(
                    one_line(part, 200) for part in motive(event["motive"]).splitlines()[:4]
                )
                self.block(plain(title, "bold magenta"), "\n", plain(why, "magenta"))
            case "gate.passed":
                self.block(
                    plain("✓ ", "green"), plain(f"{event['gate']:<7} {event['ms']:>5} ms"), indent=4
                )
            case "generation.promoted" if "ask" in event:
                which = generation(self.state, event["commit"]).capitalize()
                self.block(plain(f"◆ {which} is on probation.", "yellow"))
            case _ if kind in NEWS and by != "body":
                title, *detail = describe(event, self.state).replace("./inv ", "/").splitlines()
                self.block(plain(f"◆ {title}", COLOURS[NEWS[kind]]))
                if detail and kind != "generation.rolled_back":  # the failure has just shown it
                    self.block(plain("\n".join(detail[-MAX_DETAIL:]), "dim"), indent=4)
                    self.expandable = self.seq
        if kind in BREAKS_A_CALL:
            self.conclude(None)

    def expand(self, which: str) -> None:
        """A line in full, and with a call its result."""
        if not re.fullmatch(r"#?\d{1,18}", which := which or str(self.expandable)):
            raise Refusal("Name a line by its number, as in /expand 120.")
        seq = int(which.lstrip("#"))
        if not (line := reading.line(self.individual.journal, seq)):
            raise Refusal("There is nothing to expand.")
        self.show("")
        if line["type"] != "tool.called":
            return self.block(plain(describe(line, self.state)))
        given = line["input"] if isinstance(line["input"], dict) else {"input": line["input"]}
        for key, value in given.items():
            text = value if isinstance(value, str) else json.dumps(value)
            self.block(plain(f"{key}: ", "dim"), plain(text, "bold"))
        for later in reading.since(self.individual.journal, seq):
            if later["type"] == "reply":
                break
            if later["type"] == "tool.result" and later.get("id") == line["id"]:
                return self.block(plain(later["text"].rstrip()), indent=4)

"""A whole life in a few seconds. Only the model is scripted: kernel, gates and cage are real."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernel import Event, require
from lab import stand_in
from lab.server import Server
from lab.stand_in import Answer, calls, says
from lab.throwaway import Throwaway, throwaway
from owner.describe import call, generation
from owner.reading import following
from owner.screen import inert, one_line

FIRST = "My cat is called Instar."
NOTES = (
    "import json, os; p = os.path.expanduser('~/notes'); os.path.exists(p) and json.load(open(p))"
)
CHANGES = {  # what the owner asks, and the command with which the stand-in obliges
    "Keep your answers short.": "echo 'Keep answers short.' >> body/prompt.md",
    "Give yourself a retry limit.": "echo 'RETRIES: int = \"three\"' > body/retries.py",
    "Drop that. Load your notes at start.": (
        f'rm body/retries.py; echo cat > ~/notes; echo "{NOTES}" >> body/__init__.py'
    ),
}
ACTS = {
    "It is born, reads its letter, and is told something": FIRST,
    "A good mutation passes the gates and hardens": "Keep your answers short.",
    "A bad one is refused at a gate": "Give yourself a retry limit.",
    "One passes the gates, dies on probation, and is rolled back": (
        "Drop that. Load your notes at start."
    ),
    "The conversation outlives every version": "What did I say first?",
}
REMARKS = {
    "Rolled back to": "That change killed me. I am back as I was.",
    "was refused at": "That was refused, and I am unchanged.",
    "passed. You are now": "I am my new self.",
    FIRST: "Noted.",
}


def script(request: Event) -> Answer:
    heard, results = stand_in.this_turn(request)
    for wish, command in CHANGES.items():
        if heard.endswith(wish):
            seq = int(heard[1:].partition(" ")[0])
            ask = calls("mutate", problem=wish, evidence=[seq], expectation="The owner is content.")
            return [calls("bash", command=command), ask, says("I have asked.")][len(results)]
    remark = next((remark for cue, remark in REMARKS.items() if cue in heard), "")
    if "LETTER.md]" in heard and results:
        remark = "Hello. I have read my letter and looked at my body."
    return says(remark) if remark else stand_in.script(request)


def narration(event: Event, one: Throwaway, gates: list[str]) -> tuple[str, str, str] | None:
    """Who acts in a line, what they do, and in which colour."""
    which = generation(one.journal.state, event.get("commit"))
    match event["type"]:
        case "message" if event["by"] == "owner":
            return "owner", event["text"], "bold"
        case "reply":
            return "agent", event["text"], "cyan"
        case "tool.called":
            return "", one_line(call(event), 70), "dim"
        case "gate.passed":
            gates.append(f"{event['gate']} ✓")
        case "mutation.asked":
            gates.clear()
        case "mutation.rejected":
            why = one_line(event["output"].partition("error: ")[2].partition("\n")[0], 70)
            shown = f"{'  '.join(gates)}  {event['gate']} ✗\n{why}"
            return "kernel", shown, "red"
        case "generation.promoted" if "ask" in event:
            return "kernel", f"{'  '.join(gates)}\n{which} is on probation", "yellow"
        case "generation.hardened":
            return "kernel", f"{which} has hardened", "green"
        case "generation.rolled_back":
            why = one_line(event["stderr"].splitlines()[-1], 76)
            return "kernel", f"{why}\nrolled back to {which}", "red"
    return None


def narrate(console: Console, one: Throwaway, events: Iterator[Event]) -> None:
    """Show what happens, until the individual rests."""
    gates: list[str] = []
    for event in events:
        if event and (told := narration(event, one, gates)):
            row = Table.grid(padding=(0, 1))
            row.add_column(width=8, justify="right", style="dim")
            row.add_row(told[0], Text(inert(told[1]), told[2]))
            console.print(row)
        elif not event:
            shown = one.journal.offset
            if one.resting() and one.journal.offset == shown:
                return


def demo(picture: str) -> None:
    console = Console(highlight=False, record=bool(picture), width=84 if picture else None)
    started = time.monotonic()
    console.print(
        "A throwaway individual. The model is a script; the rest is real.", style="italic"
    )
    with Server(script) as model, throwaway(model) as one, following(one.journal) as events:
        for number, (title, words) in enumerate(ACTS.items(), 1):
            console.print(f"\n{number}. {title}", style="bold magenta")
            if number == 1:
                one.inv("up")
                narrate(console, one, events)
            one.send(words)
            narrate(console, one, events)
        fates = [len(one.lines(kind)) for kind in ("mutation.rejected", "generation.rolled_back")]
        as_told = fates == [1, 1] and one.state.current["number"] == 1
        require(as_told and FIRST in one.lines("reply")[-1]["text"], "That did not go as told.")
        closing = f"All that took {time.monotonic() - started:.0f} s, in a {one.state.cage} cage."
    console.print(f"\n{closing} Yours starts with ./inv up", style="italic")
    if picture:
        svg = console.export_svg(title="./inv demo")
        Path(picture).write_text(re.sub(r"(?s)@font-face \{.*?\}", "", svg))  # loads no web font

"""The screen: the story goes to the terminal's own scrollback, and only a few rows are redrawn.

Those rows are the open end of the answer, the input, and a status line. The terminal follows the
journal and appends to it, and has no connection to lose.
"""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from prompt_toolkit import Application
from prompt_toolkit.completion import CompleteEvent, Completion, NestedCompleter, WordCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import CompletionsMenu, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.widgets import TextArea
from rich.console import Console, RenderableType
from rich.padding import Padding

from kernel import Refusal
from owner import cli, power, reading, stream, talk
from owner.describe import call
from owner.individual import Individual
from owner.screen import one_line
from owner.terminal.prose import draw, markdown
from owner.terminal.transcript import Transcript, plain

KEYS = """\
  Enter        send; end a line with \\ , or press Ctrl+J or Alt+Enter, for another
  Esc          interrupt the turn
  Ctrl+O       the last tool call in full; /expand N for another
  Ctrl+C       leave; the agent keeps running"""
KEY_SECONDS = 0.015  # after an Esc, to see whether it starts another key
MAX_MISSED, RECENT, HISTORY_LINES = 600, 40, 3000  # journal lines
NOT_HERE = ("talk", "completion", "serve", "mcp")


class Terminal:
    def __init__(self, individual: Individual, tasks: cli.Tasks) -> None:
        os.environ["PROMPT_TOOLKIT_NO_CPR"] = "1"  # no row needs to know where the cursor is
        self.individual, self.journal = individual, individual.journal
        self.tasks = {name: task for name, task in tasks.items() if name not in NOT_HERE}
        self.settings, self.running = individual.settings(), bool(power.pid(individual))
        self.console, self.unprinted = Console(highlight=False), list[RenderableType]()
        self.transcript = Transcript(individual, self.unprinted.append)
        self.stream, self.seen = stream.Reader(self.journal), individual.control / "seen"
        self.input = TextArea(
            prompt=[("bold ansicyan", "> ")],
            get_line_prefix=lambda number, wrapped: "  " if number or wrapped else "",
            history=self.history(),
            completer=self.completer(),
            dont_extend_height=True,
        )
        rows = [
            Window(FormattedTextControl(self.live), dont_extend_height=True),
            self.input,
            CompletionsMenu(max_height=8),
            Window(FormattedTextControl(self.status), height=1, style="ansibrightblack"),
        ]
        self.app = Application[None](
            Layout(HSplit(rows), self.input), key_bindings=self.keys(), erase_when_done=True
        )
        self.app.ttimeoutlen = self.app.timeoutlen = KEY_SECONDS
        self.app.before_render += self.print

    # What is drawn

    @property
    def width(self) -> int:
        return max(20, self.app.output.get_size().columns - 1)

    def print(self, _: object) -> None:
        """Just before a redraw, so that the rows below are never missing."""
        if self.unprinted:
            lines = [row for what in self.unprinted for row in draw(self.console, what, self.width)]
            self.unprinted.clear()
            self.app.renderer.erase()
            self.app.output.write_raw("".join(f"{line}\r\n" for line in lines))

    def live(self) -> AnyFormattedText:
        lines, prose = [], self.transcript.prose
        if prose.open.strip():
            lines = [""] * prose.gap
            lines += draw(self.console, Padding(markdown(prose.open), (0, 0, 0, 2)), self.width)
        if running := self.transcript.running:
            doing = plain(f"  … {one_line(call(running), self.width - 4)}", "yellow")
            lines += draw(self.console, doing, self.width)
        room = max(1, self.app.output.get_size().rows - 6)
        return ANSI("\n".join([*lines[-room:], ""]))

    def status(self) -> str:
        state, settings = self.journal.state, self.settings
        doing = "down: /up" if not self.running else "waiting" if state.stalled else ""
        doing = doing or ("Esc interrupts" if state.waiting else "gates" if state.asks else "/help")
        number = state.current.get("number", "-")
        spend = f"{state.today(state.day_tokens):,} tokens today"
        parts = [f"gen {number}{' (probation)' * state.probation}", settings.model, spend, doing]
        parts[1] = one_line(
            settings.model, max(8, self.width - len("   ".join(parts)) + len(parts[1]))
        )
        return " · ".join(parts)

    # What is typed

    def history(self) -> InMemoryHistory:
        lines = islice(reading.before(self.journal, None), HISTORY_LINES)
        typed = (e for e in lines if (e["by"], e["type"]) == ("owner", "message"))
        said = [e["text"] for e in typed if "text" in e and "flow" not in e]
        return InMemoryHistory(said[::-1])

    def completer(self) -> NestedCompleter:
        options = {
            f"/{name}": WordCompleter(cli.flags(t), WORD=True) for name, t in self.tasks.items()
        }
        return Commands({**options, "/expand": None, "/help": None})

    def keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("enter")(self.enter)
        keys.add("tab")(self.tab)
        keys.add("c-o")(lambda _: self.attempt("/expand"))
        keys.add("c-c")(lambda event: event.app.exit())
        keys.add("c-d", filter=Condition(lambda: not self.input.text))(lambda e: e.app.exit())
        for newline in (["c-j"], ["escape", "enter"]):
            keys.add(*newline)(lambda event: event.current_buffer.insert_text("\n"))
        keys.add("escape", filter=~has_completions)(self.interrupt)
        keys.add("escape", filter=has_completions)(lambda e: e.current_buffer.cancel_completion())
        return keys

    def tab(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state:
            buffer.complete_next()
        elif found := list(buffer.completer.get_completions(buffer.document, CompleteEvent())):
            buffer.apply_completion(found[0])

    def interrupt(self, _: KeyPressEvent) -> None:
        with suppress(OSError):
            talk.interrupt(self.individual)

    def enter(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif buffer.text.strip() and self.attempt(buffer.text):
            buffer.reset(append_to_history=True)

    def attempt(self, text: str) -> bool:
        """Send a message or run a command. If that fails, what was typed stays."""
        try:
            if found := re.fullmatch(r"(?s)/([A-Za-z]+)(\s.*)?", text.strip()):
                self.command(found[1].lower(), (found[2] or "").strip())
            else:
                talk.send(self.individual, text)
        except (Refusal, OSError) as error:
            self.transcript.block(plain(error, "red"))
            return False
        return True

    def command(self, name: str, rest: str) -> None:
        if name == "expand":
            return self.transcript.expand(rest)
        if name == "help" and not rest:
            return self.unprinted.append(plain(f"\n{KEYS}\n\n{cli.overview(self.tasks, '/')}"))
        cli.known(self.tasks, rest.lstrip("/") if name == "help" else name, "/")
        try:
            words = shlex.split(rest.lstrip("/") if name == "help" else rest)
        except ValueError:  # an apostrophe, as in /recall the cat's name
            words = rest.split()
        self.unprinted += ["", plain(f"> /{name} {rest}", "bold")]
        self.app.create_background_task(self.run_task([name, *words]))

    async def run_task(self, words: list[str]) -> None:
        """The very command that `./inv` would run, in a process of its own so typing goes on."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-Pm", "invoke", "--search-root", self.individual.root, *words),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=1 << 28,
            start_new_session=True,
        )
        while process.stdout and (line := await process.stdout.readline()):
            self.transcript.block(plain(line.decode(errors="replace").rstrip()))
            self.app.invalidate()
        await process.wait()

    # What happens elsewhere

    def catch_up(self) -> None:
        """Show what no terminal has shown, and at least the last few lines."""
        last, seen = reading.current(self.journal).seq, 0
        with suppress(OSError, ValueError):
            seen = int(self.seen.read_text())
        first = max(1, last - MAX_MISSED, min(seen + 1, last - RECENT))
        if first > seen + 1:
            self.transcript.block(plain("Earlier lines are in /log.", "dim"))
        for event in reading.since(self.journal, first):
            if event["seq"] > last:
                break
            if event["seq"] == seen + 1 > 1:
                self.transcript.block(plain("── since you left ──", "dim"))
            self.transcript.take(event)

    def look(self, follower: reading.Follower) -> None:
        events = [event for event in follower.new() if event["seq"] > self.transcript.seq]
        for event in events:
            self.transcript.take(event)
        told = self.transcript
        text = self.stream.new_text(told.boundary, told.seq) if self.journal.state.waiting else ""
        if text:
            told.hear(text)
        if events or text:
            self.app.invalidate()

    async def keep_looking(self, follower: reading.Follower) -> None:
        asyncio.get_running_loop().add_reader(follower.bell, self.look, follower)
        noted = 0
        try:
            while True:
                before, self.running = self.status(), bool(power.pid(self.individual))
                with suppress(Refusal, OSError):
                    self.settings = self.individual.settings()
                    if noted != (noted := self.transcript.seq):
                        self.seen.write_text(str(noted))
                self.look(follower)
                if self.status() != before:
                    self.app.invalidate()
                await asyncio.sleep(0.5)
        finally:
            asyncio.get_running_loop().remove_reader(follower.bell)

    def run(self) -> None:
        def begin() -> None:
            self.app.create_background_task(self.keep_looking(follower))

        with reading.follower(self.journal) as follower:
            self.catch_up()
            self.app.run(begin)
        with suppress(OSError):
            self.seen.write_text(str(self.transcript.seq))
        print("Left. The agent keeps running." if self.running else "Left. The agent is down.")


class Commands(NestedCompleter):
    """Completes only what starts with a slash."""

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterable[Completion]:
        if document.text.startswith("/") and " " not in document.text:
            return WordCompleter(list(self.options), WORD=True).get_completions(
                document, complete_event
            )
        flag = (
            document.text.startswith("/") and document.get_word_before_cursor(WORD=True)[:1] == "-"
        )
        return super().get_completions(document, complete_event) if flag else ()

"""Text on its way to the owner's screen. Nothing in it may act on the terminal."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Report = tuple[object, str]  # a command's facts, and the same in words

PROGRESS_SECONDS = 30  # between lines, where there is no terminal to draw a bar in
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: object) -> str:
    """Control characters spelt out, as in `\\x1b`. Line breaks and tabs stay."""
    plain = str(text).replace("\r\n", "\n")
    return ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), plain)


def one_line(text: object, width: int) -> str:
    words = inert(" ".join(str(text)[: width * 8].split()))
    return words if len(words) <= width else f"{words[: width - 1]}…"


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def fenced(text: str, language: str = "") -> str:
    """As text in Markdown, whatever it holds."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10))}\n{fence}"


def say(text: object = "") -> None:
    print(inert(text), flush=True)


def remark(text: object) -> None:
    """Progress and warnings, which stay out of a command's result."""
    print(inert(text), file=sys.stderr, flush=True)


def report(facts: object, text: str, as_json: bool) -> None:
    say(json.dumps(facts) if as_json else text)


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """A bar for long work. What it gives takes how much is done, and a few words."""
    from rich import progress as bars
    from rich.console import Console

    def show(done: int, words: str) -> None:
        nonlocal last
        bar.update(task, completed=done, words=inert(words))
        if bar.disable and time.monotonic() - last > PROGRESS_SECONDS:
            last = time.monotonic()
            count = f"{done:,} of {total:,}" if total else f"{last - began:.0f} s so far"
            remark(f"{title}: {count} {words}".strip())

    counts, began = [bars.MofNCompleteColumn()] * bool(total), time.monotonic()
    columns = title, bars.BarColumn(), *counts, bars.TimeElapsedColumn()
    words, last = bars.TextColumn("{task.fields[words]}", markup=False), time.monotonic()
    how: dict[str, Any] = {
        "transient": True,
        "disable": not sys.stderr.isatty(),
        "redirect_stdout": False,
    }
    console = Console(stderr=True, highlight=False, markup=False, emoji=False)
    with bars.Progress(*columns, words, console=console, refresh_per_second=2, **how) as bar:
        task = bar.add_task(title, total=total, words="")
        yield show

"""Text on its way to the owner's screen. Nothing in it may act on the terminal."""

import json
import re
import sys

ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: object) -> str:
    """Control characters spelt out, as in `\\x1b`. Line breaks and tabs stay."""
    plain = str(text).replace("\r\n", "\n")
    return ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), plain)


def one_line(text: object, width: int) -> str:
    words = inert(" ".join(str(text)[: width * 8].split()))
    return words if len(words) <= width else f"{words[: width - 1]}…"


def say(text: object = "") -> None:
    print(inert(text), flush=True)


def remark(text: object) -> None:
    """Progress and warnings, which stay out of a command's result."""
    print(inert(text), file=sys.stderr, flush=True)


def report(facts: object, text: str, as_json: bool) -> None:
    say(json.dumps(facts) if as_json else text)

"""Judges a drill from the journal and the client's receipts alone.

It shares no code with the kernel, so a mistake in the kernel's fold cannot hide here. One thing is
excused: where the drill itself destroyed an answer's line, the kernel may give that answer again.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Line = dict[str, Any]


@dataclass
class Receipts:
    """What the client saw for itself."""

    messages: dict[int, str] = field(default_factory=dict)  # acknowledged, by seq
    asks: dict[int, str] = field(default_factory=dict)  # acknowledged, by seq: which kind
    damaged: list[Line] = field(default_factory=list)  # lines that it spoilt, as they were before
    torn: list[str] = field(default_factory=list)  # unfinished lines that it left
    set_aside: str = ""  # what the kernel kept of those
    kills: list[float] = field(default_factory=list)  # the last seq at each kill of the body
    commands_run: list[str] = field(default_factory=list)  # one entry for each time one ran
    invalid_requests: list[str] = field(default_factory=list)
    missing_commits: list[str] = field(default_factory=list)
    forgotten: list[int] = field(default_factory=list)  # messages that `recall` did not find
    processes_left: list[str] = field(default_factory=list)
    kernel_errors: str = ""


def read(journal: bytes, receipts: Receipts) -> list[Line]:
    lines = []
    for raw in journal.splitlines():
        try:
            lines.append(json.loads(raw))
        except ValueError:
            continue  # `whole` notices if it is not one that the client spoilt
    return sorted([*lines, *receipts.damaged], key=lambda line: line["seq"])


def of(lines: list[Line], by: str, *kinds: str) -> list[Line]:
    return [line for line in lines if line["by"] == by and line["type"] in kinds]


def whole(lines: list[Line], receipts: Receipts) -> Iterator[str]:
    if gap := next((n for n, line in enumerate(lines, 1) if line["seq"] != n), None):
        yield f"seq does not rise by one at {gap}"
    yield from (
        f"torn line {torn!r} is lost" for torn in receipts.torn if torn not in receipts.set_aside
    )


def answered_once(lines: list[Line], receipts: Receipts) -> Iterator[str]:
    """Each reply covers what lies between the last one's `upto` and its own."""
    replies, texts = of(lines, "body", "reply"), {line["seq"]: line.get("text") for line in lines}
    aside = {line["message"] for line in of(lines, "kernel", "message.set_aside")}
    upto = 0
    for reply in replies:
        if reply["upto"] <= upto and reply["upto"] not in aside:
            yield f"reply {reply['seq']} answers line {reply['upto']} again"
        upto = max(upto, reply["upto"])
    heard = Counter(word for reply in replies for word in set(reply["text"].split()))
    for seq, text in receipts.messages.items():
        token = text.split()[0]
        if texts.get(seq) != text:
            yield f"acknowledged message {seq} is not in the journal"
        elif heard[token] != 1 and not (heard[token] == 0 and seq in aside):
            yield f"message {seq} ({token}) was answered {heard[token]} times"


def mutations_answered_once(lines: list[Line], receipts: Receipts) -> Iterator[str]:
    answers = of(lines, "kernel", "mutation.rejected", "generation.promoted")
    counts = Counter(line.get("ask") for line in answers if line not in receipts.damaged)
    counts |= Counter({line.get("ask") for line in answers})
    asks = {line["seq"] for line in lines if line["type"] == "mutation.asked"} | set(receipts.asks)
    yield from (f"request {seq} has {counts[seq]} answers" for seq in asks if counts[seq] != 1)
    hardened = {line["commit"] for line in of(lines, "kernel", "generation.hardened")}
    for answer in of(answers, "kernel", "generation.promoted"):
        kind = receipts.asks.get(answer.get("ask", 0), "good")
        if kind.startswith("refused") or (kind.startswith("dies") and answer["commit"] in hardened):
            yield f"request {answer['ask']} ({kind}) got through"


def no_good_generation_lost(lines: list[Line], receipts: Receipts) -> Iterator[str]:
    """A body may fail only if it was built to, or was killed. A hardened one gets three lives."""
    doomed, hardened, kills, failures = set[str](), set[str](), sorted(receipts.kills), 0
    for line in (line for line in lines if line["by"] in ("kernel", "body")):
        match line["type"]:
            case "generation.promoted" if receipts.asks.get(line.get("ask", 0), "").startswith(
                "dies"
            ):
                doomed.add(line["commit"])
            case "generation.hardened" if line not in receipts.damaged:
                hardened.add(line["commit"])
            case "reply":
                failures = 0
            case "body.failed" if line["gen"] not in doomed:
                failures += 1
                if kills and kills[0] < line["seq"]:
                    kills.pop(0)
                else:
                    yield f"a good body failed by itself at {line['seq']}: {line['reason']}"
            case "message.set_aside" if failures < 3:
                yield f"line {line['message']} was set aside too soon"
            case "generation.rolled_back" if line["gen"] not in doomed:
                if failures < (3 if line["gen"] in hardened else 1):
                    yield f"a good generation was rolled back at {line['seq']}"
    yield from (f"commit {commit} is gone" for commit in receipts.missing_commits)


def no_side_effects(lines: list[Line], receipts: Receipts) -> Iterator[str]:
    for command, times in Counter(receipts.commands_run).items():
        yield from [f"command {command} ran {times} times"] * (times > 1)
    yield from (f"invalid request: {why}" for why in receipts.invalid_requests)
    yield from (f"recall does not find message {seq}" for seq in receipts.forgotten)
    yield from (f"process left: {process}" for process in receipts.processes_left)
    yield from [f"the kernel ended by itself: {receipts.kernel_errors}"] * bool(
        receipts.kernel_errors
    )


def violations(journal: bytes, receipts: Receipts) -> list[str]:
    lines = read(journal, receipts)
    rules = (
        whole,
        answered_once,
        mutations_answered_once,
        no_good_generation_lost,
        no_side_effects,
    )
    return [violation for rule in rules for violation in rule(lines, receipts)]

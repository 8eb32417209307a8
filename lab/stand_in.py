"""The stand-in: a script in a model's place. It thinks nothing, and says that it is a script.

It obeys lines such as `run: COMMAND` and `mutate: WHY`, and refuses what the real API refuses.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from kernel import STAND_IN, Event, Provider
from lab import rules

LABEL = "[stand-in]"
ORDER = re.compile(r"(?m)^(?:\[(\d+) owner\] )?(run|mutate): (.+)$")
PROGRESS = "What you have done about this so far:"
RECALLED = "From your memory"
INTRODUCTION = (
    "I am a script, not a model: I obey `run: COMMAND` and `mutate: WHY`, and no more. "
    "`./inv setup` gives me a real one."
)


@dataclass
class Answer:
    content: list[Event]
    stop_reason: str = ""  # by default, what the content implies
    breaks: str = ""  # over HTTP, in the last block: "drop", "early" (a clean end) or "error"
    pause: float = 0  # over HTTP, between pieces


@dataclass
class Failure:
    status: int
    message: str = "The stand-in was told to fail."
    retry_after: str = ""


Script = Callable[[Event], Answer | Failure]


def says(text: str) -> Answer:
    return Answer([{"type": "text", "text": f"{LABEL} {text}"}])


def calls(name: str, /, **given: object) -> Answer:
    call = {"type": "tool_use", "id": f"toolu_{os.urandom(8).hex()}", "name": name, "input": given}
    return Answer([call])


def text_in(content: list[Event]) -> str:
    parts = (rules.blocks(b.get("content", [])) if "tool_use_id" in b else [b] for b in content)
    return "\n".join(part["text"] for each in parts for part in each if "text" in part)


def this_turn(request: Event) -> tuple[str, list[str]]:
    """What was said to the model since its last whole answer, and each call's result since."""
    blocks: list[Event] = []
    for role, content in reversed(rules.turns(request)):
        if role == "assistant" and not any(block["type"] == "tool_use" for block in content):
            break
        blocks[:0] = content if role == "user" else []
    heard, results = [], []
    for block in blocks:
        if "tool_use_id" in block:
            results.append(text_in([block]))
        elif not block.get("text", "").startswith(RECALLED):
            said, _, progress = block.get("text", "").partition(PROGRESS)
            heard.append(said.strip())
            results += re.split(r"(?m)^\[\d+ you called ", progress)[1:]
    return "\n".join(heard), results


def script(request: Event) -> Answer:
    heard, results = this_turn(request)
    orders = ORDER.findall(heard)
    newborn = "LETTER.md]" in heard
    orders = [("", "run", "ls body"), *orders] if newborn else orders
    if len(results) < len(orders) and request.get("tool_choice") != {"type": "none"}:
        seq, verb, rest = orders[len(results)]
        if verb == "run":
            return calls("bash", command=rest)
        return calls("mutate", problem=rest, evidence=[int(seq or 1)], expectation="it is mended")
    if newborn and len(orders) == 1:
        return says(f"Hello. I have read my letter and looked at my body. {INTRODUCTION}")
    if results:
        return says(results[-1])
    if "what did i say first" in heard.lower():
        everything = "\n".join(text_in(content) for _, content in rules.turns(request))
        first = re.search(r"\[\d+ owner\] (.*)", everything)
        return says(f"You first said: {first[1] if first else 'nothing that I can see'}")
    return says(f"I heard: {heard[-2000:]}")


def respond(request: Event, script: Script, window: int) -> tuple[Answer | Failure, Event]:
    """What the script makes of a valid request, and the whole message if that is an answer."""
    try:
        rules.check(request, window)
    except rules.Invalid as error:
        return Failure(400, str(error)), {}
    if isinstance(answer := script(request), Failure):
        return answer, {}
    content = [rules.think(request, "(scripted)"), *answer.content] if answer.content else []
    called = any(block["type"] == "tool_use" for block in content)
    usage = {"input_tokens": rules.tokens(request), "output_tokens": len(str(content)) // 4}
    message = {"id": f"msg_{os.urandom(8).hex()}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": content, "usage": usage}
    stop_reason = answer.stop_reason or ("tool_use" if called else "end_turn")
    return answer, message | {"stop_reason": stop_reason, "stop_sequence": None}


def provider(script: Script, window: int) -> Provider:
    """The stand-in for a kernel in this process, with no server between."""

    async def call(
        url: str, key: str, request: Event, hear: Callable[[str], None], usage: Event
    ) -> Event:
        answer, message = respond(request, script, window)
        if isinstance(answer, Failure):
            cause = f"The {STAND_IN} failed."
            return {
                "status": answer.status,
                "text": answer.message,
                "cause": cause,
                "retry_after": 0,
            }
        usage.update(message["usage"])
        hear(text_in(message["content"]))
        return {"message": message}

    return call

"""Serves one of the owner's commands, in the cage, whether the individual is up or down.

usage: python -m body.memory DESCRIPTOR

Each JSON line that comes in has a `command` and its arguments. For each, any number of `progress`
lines go out, and then one with `result` or `error`.
"""

import json
import os
import sys
from functools import cache
from typing import Any

from body.memory import Memory
from body.memory.engine import Engine, EngineError

ENGINE = cache(Engine)  # the score needs no store


def recall(memory: Memory, **asked: Any) -> object:
    from body.memory.recall import Question

    question = Question(**asked)
    question.limits()
    while memory.attempt(lambda store: memory.embed(store, 256), fresh=True):
        pass
    return memory.attempt(lambda store: memory.recall(store, question), fresh=False)


def facts(memory: Memory) -> object:
    from body.memory.facts import sentence, standing

    believed = memory.attempt(lambda store: standing(store.notes()), fresh=True)
    return [fact | {"text": sentence(fact)} for fact in believed.values()]


def score(memory: Memory, commit: str, limit: int) -> object:
    from body.memory.score import compare, totals

    progress = memory.progress("Counting turns")
    return compare(*totals(ENGINE(), progress), commit, limit)


def main(descriptor: int) -> None:
    def send(**fields: object) -> None:
        print(json.dumps(fields), file=outgoing, flush=True)

    with open(descriptor, closefd=False) as incoming, open(descriptor, "w") as outgoing:
        (memory := Memory()).report = lambda text: send(progress=text)
        for request in map(json.loads, incoming):
            serve = {"recall": recall, "facts": facts, "score": score}[request.pop("command")]
            try:
                send(result=serve(memory, **request))
            except (ValueError, EngineError) as error:
                send(error=str(error))
    os._exit(0)  # the engine ends with its pipe


main(int(sys.argv[1]))

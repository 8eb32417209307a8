"""Where a candidate comes from: the agent editing itself, or one JSON patch of its prompt."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from kernel import Body, Event, Refusal, require
from lab.experiments.loop import CHANCE, Lineage
from lab.experiments.policy import traits
from lab.experiments.run import Borrower, Lab, Player, Purse
from lab.offspring import Crashed
from owner import reading
from owner.describe import attempt
from owner.individual import Individual
from owner.lineage import changes
from owner.screen import one_line

PROMPT = "body/prompt.md"
MAX_CHANGED_LINES, MAX_WHY = 200, 300
PROPOSAL_SECONDS = 1800
FAILURES, TRIES = 3, 8  # shown for each 8,000 tokens of window, up to four times that
EDIT = (
    "Make one small change to yourself that would help with tasks like these, and not only with "
    "these. Edit the files in your workspace, then call mutate. Trials on other tasks will decide."
)
PATCH = (
    "What mistake did the agent make? Call patch once, with that mistake, and with one general "
    'rule that prevents it. Start the rule with "Always" or "Never". Name no file of this task.'
)


class Patch(BaseModel):
    """Add a rule to the agent's system prompt."""

    model_config = ConfigDict(extra="forbid", strict=True, str_strip_whitespace=True)

    mistake: str = Field(min_length=1, description="what the agent did wrong")
    rule: str = Field(min_length=1, max_length=1000, description="a rule for every task")


def brief(lineage: Lineage, practice: list[Event], window: int, patch: bool) -> str:
    """Failures on practice tasks, and what was tried before. Nothing of any other task.

    A tiny model gets one failure: shown several, it patches each with its own instruction.
    """
    room = min(4, max(1, window // 8000))
    failed = list({run["task"]: run for run in practice if run["score"] < 1}.values())
    failed = CHANCE.sample(failed, min(len(failed), 1 if patch else FAILURES * room))
    parts = [
        f"The agent failed this task:\n{run['instruction']}\nWhat it did:\n{run['story']}"
        for run in failed
    ]
    tries = [f"- {attempt(tried, 100 * room)}" for tried in lineage.tries[-TRIES * room :]]
    parts = parts or ["The agent passed its practice tasks this time."]
    return "\n\n".join([*parts, *["\n".join(["Tried before:", *tries])] * bool(tries)])


def patches_in(content: list[Event]) -> Iterator[object]:
    """A small model may write the JSON out, where it should have called the tool."""
    for block in content:
        if block["type"] == "tool_use":
            yield block["input"]
    for block in content:
        with suppress(ValueError, RecursionError):
            if found := re.search(r"(?s)\{.*\}", block.get("text") or ""):
                yield json.loads(found[0])


def patch_in(message: Event) -> Patch:
    """The first, of however many it gave. Only the last part of an answer can be cut off."""
    whole = message["content"][: -1 if message["stop_reason"] == "max_tokens" else None]
    require(given := list(patches_in(whole))[:1], "The answer holds no patch.")
    try:
        return Patch.model_validate(given[0])
    except ValidationError as error:
        wrong = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise Refusal(f"The patch is malformed ({'; '.join(wrong)}).") from None


class Bodiless(Body):
    """Stands where a body would, for a call that is the experiment's own."""

    def __init__(self) -> None:
        pass

    def hear(self, text: str) -> None:
        pass


async def by_patch(lab: Lab, one: Individual, told: str, purse: Purse) -> str:
    await one.tend_workspace()
    prompt = (one.workspace / PROMPT).read_text("utf-8-sig").rstrip() + "\n"
    tool = {
        "name": "patch",
        "description": Patch.__doc__,
        "input_schema": Patch.model_json_schema(),
    }
    text = f"An agent has this system prompt:\n<prompt>\n{prompt}</prompt>\n\n{told}\n\n{PATCH}"
    request = {"system": "You improve an agent's system prompt.", "tools": [tool]}
    request |= {
        "messages": [{"role": "user", "content": text}],
        "max_tokens": lab.fixed["window"] // 16,
    }
    result = await Borrower(one, lab.models.call, purse).consult(Bodiless(), request)
    require("message" in result, result.get("text", ""))
    patch = patch_in(result["message"])
    require(patch.rule not in prompt, "The prompt says that already.")
    (one.workspace / PROMPT).write_text(f"{prompt}{patch.rule}\n", "utf-8", "replace")
    return patch.rule


async def by_editing(lab: Lab, one: Individual, told: str, purse: Purse) -> str:
    await Player(one, lab.models.call, purse).answer(f"{told}\n\n{EDIT}", PROPOSAL_SECONDS)
    for ask in reversed(one.journal.state.asks):
        if isinstance(ask["motive"], dict) and ask["motive"].get("problem"):
            return str(ask["motive"]["problem"])
    return next((line["text"] for line in reading.latest(one.journal, "reply", "body")), "")


async def propose(lab: Lab, lineage: Lineage, told: str, patch: bool, purse: Purse) -> Event:
    """The proposer is a throwaway of the lineage's head, so it never sees the real journal."""
    real, head, why = lab.individual, lineage.head, ""
    with real.scratch() as root:
        one = lab.offspring(root, head)
        one.git_dir = real.git_dir  # what it commits outlives it
        try:
            why = one_line(
                await (by_patch if patch else by_editing)(lab, one, told, purse), MAX_WHY
            )
            commit = (await one.in_workspace("save", why or "No reason was given."))[-40:]
            await one.take_commit(commit)
            stats = (diff := changes(real, head, commit)).stats
            require(stats.files_changed, "Nothing was changed.")
            small = stats.insertions + stats.deletions <= MAX_CHANGED_LINES
            require(small, f"The change is over {MAX_CHANGED_LINES} lines.")
            for earlier in (tried["commit"] for tried in lineage.tries if "commit" in tried):
                require(len(changes(real, earlier, commit)), "Just this was tried before.")
        except (Refusal, Crashed) as miss:
            return {"why": why, "miss": one_line(miss, MAX_WHY)}
    return {"commit": commit, "why": why, "action": traits(diff, why)}

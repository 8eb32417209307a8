"""The shapes of requests and answers, for the OpenAPI file. An answer may gain fields."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Text(Given):
    text: str


class Back(Given):
    """Name a generation, by number or commit; or say how many steps, 1 by default."""

    to: str | None = None
    steps: int | None = None


class Verdict(Given):
    commit: str
    yes: bool


class Answer(BaseModel):
    model_config = ConfigDict(extra="allow")


class Refused(Answer):
    detail: str


class Said(Answer):
    text: str


class Appended(Answer):
    seq: int


class Line(Appended):
    """A line of the journal. journal/README.md has each type's fields."""

    ts: str
    by: Literal["kernel", "owner", "body", "guest"]
    type: str


class Status(Answer):
    running: bool
    pid: int | None
    generation: int | None
    commit: str | None
    probation: bool
    workspace: str
    cage: str | None
    model: str
    tokens_today: int
    day_tokens: int
    unanswered: int
    stalled: str | None


class Hit(Appended, Said):
    """A line or a fact; or, with `path` and a seq of 0, code in a granted folder."""


class Context(Answer):
    epoch: list[Line]
    facts: list[Hit]
    recalled: list[Hit]


class Generation(Answer):
    generation: int
    commit: str
    parent: int | None
    current: bool
    outcome: Literal["born", "on probation", "hardened", "rolled back"]
    motive: Any


class Change(Generation):
    gates: dict[str, int]
    reason: str | None
    diff: str


class Score(Answer):
    generation: int
    commit: str
    parent: int | None
    turns: int


class Day(Answer):
    day: str
    tokens: int


class Waiting(Answer):
    kind: Literal["mutation", "species"]
    commit: str
    why: str
    diff: str


class Experiment(Answer):
    experiment: int
    kind: str
    finished: bool
    conclusion: str | None


class Findings(Experiment):
    tokens: int
    tries: list[dict[str, Any]]
    curve: list[dict[str, Any]]
    results: list[dict[str, Any]]


class Conversation(Appended):
    lines: list[dict[str, Any]]
    more: bool

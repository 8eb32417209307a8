"""The options of the commands that have many. owner/help.toml says what each means."""

from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True, kw_only=True)
class Setup:
    url: str = ""
    model: str = ""
    key_file: str = ""
    stand_in: bool = False
    local: Annotated[str | None, ""] = None
    approve: Annotated[str | None, "on"] = None
    window: int | None = None
    day_tokens: int | None = None
    embeddings: Annotated[str | None, "on"] = None
    hub: Annotated[str | None, "on"] = None


@dataclass(frozen=True, kw_only=True)
class Recalling:
    since: str = ""
    until: str = ""
    generation: str = ""
    limit: int = 10
    json: bool = False


@dataclass(frozen=True, kw_only=True)
class Granting:
    read_only: bool = False
    network: bool = False
    tools: bool = False
    revoke: bool = False


@dataclass(frozen=True, kw_only=True)
class Peering:
    invite: bool = False
    allow: str = ""
    name: str = ""
    revoke: str = ""
    to: str = ""
    json: bool = False


@dataclass(frozen=True, kw_only=True)
class Means:
    """What an experiment may use. A resumed one may be given other means."""

    budget: int | None = None
    until: str = ""
    jobs: int | None = None
    json: bool = False


@dataclass(frozen=True, kw_only=True)
class Trials(Means):
    suite: str = ""
    pairs: int | None = None
    cluster: str = ""


@dataclass(frozen=True, kw_only=True)
class Trial(Trials):
    base: str = ""
    candidate: str = ""
    check: bool = False
    import_: str = ""
    add: str = ""
    commit: str = "HEAD"
    instruction: str = ""
    verify: str = ""
    solved: str = ""


@dataclass(frozen=True, kw_only=True)
class Evolution(Trials):
    cycles: int = 10
    patch: bool = False
    from_: str = ""
    drift: bool = False
    retry: bool = False
    lineages: int = 1
    proposals: int = 1
    audit: int = 48
    report: bool = False
    out: str = ""


@dataclass(frozen=True, kw_only=True)
class Witnessing(Trials):
    remote: str = ""
    trial: bool = False


@dataclass(frozen=True, kw_only=True)
class Offering:
    why: str = ""
    send: str = ""
    to: str = "origin"
    fault: str = ""


@dataclass(frozen=True, kw_only=True)
class Improvement(Means):
    metric: str = ""
    key: str = ""
    lower: bool = False
    guard: str = ""
    setup: str = ""
    paths: str = ""
    seconds: int | None = None
    hint: str = ""
    goal: str = ""
    cycles: int = 10
    proposals: int = 1
    init: bool = False
    measure: bool = False
    pr: bool = False


@dataclass(frozen=True, kw_only=True)
class Benchmarking:
    locomo: str = ""
    quick: bool = False
    cage: str = "auto"
    json: bool = False

"""flows.toml, beside the settings: one table for each flow."""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone

from kernel import MB, Event, Refusal, conform, read_toml, require
from owner.individual import Individual

MAX_FLOWS = 100
KERNEL, OWNER = ("kernel",), ("owner",)
EVENTS = {  # the types of line that a flow can wait for, and from whom each counts
    "message": ("kernel", "owner", "body", "guest"),
    "reply": ("body",),
    "fact.noted": ("guest",),
    "message.set_aside": KERNEL,
    "mutation.asked": ("owner", "body"),
    "mutation.held": KERNEL,
    "mutation.rejected": KERNEL,
    "generation.promoted": KERNEL,
    "generation.hardened": KERNEL,
    "generation.rolled_back": ("kernel", "owner"),
    "body.failed": KERNEL,
    "kernel.started": KERNEL,
    "kernel.stalled": KERNEL,
    "kernel.promoted": KERNEL,
    "species.seen": KERNEL,
    "offer.prepared": OWNER,
    "experiment.tried": OWNER,
    "experiment.ended": OWNER,
    "peer.delayed": OWNER,
}


@dataclass(frozen=True)
class Flow:
    on: list[str] = field(default_factory=list)  # types of line
    containing: str = ""
    at: str = ""  # a cron line
    run: str = ""
    tell: str = ""
    notify: list[str] = field(default_factory=list)  # apprise's addresses

    @property
    def trigger(self) -> str:
        """A flow whose trigger has changed starts afresh."""
        return json.dumps([self.on, self.containing, self.at])

    def waits_for(self, line: Event) -> bool:
        return line["type"] in self.on and line["by"] in EVENTS[line["type"]]

    def due_after(self, moment: datetime, timezone: str) -> datetime:
        local = moment.astimezone(ZoneInfo(timezone) if timezone else get_localzone())
        return next(due for due in CronSim(self.at, local) if due > moment)


def path_of(individual: Individual) -> Path:
    return individual.config / "flows.toml"


def parse(table: object, where: str) -> Flow:
    for key in ("on", "notify"):
        if isinstance(table, dict) and isinstance(table.get(key), str):
            table[key] = [table[key]]
    given = conform(table, vars(Flow()), where)
    given["on"] = [kind.strip().lower() for kind in given["on"]]
    flow = Flow(**given)
    require(bool(flow.on) != bool(flow.at), f"{where} needs either on or at.")
    require(flow.on or not flow.containing, f"In {where}, containing goes with on.")
    require(flow.run or flow.tell or flow.notify, f"{where} needs run, tell or notify.")
    for kind in flow.on:
        known = ", ".join(get_close_matches(kind, EVENTS) or EVENTS)
        require(kind in EVENTS, f"In {where}, there is no event {kind!r}. Try: {known}.")
    try:
        require(not flow.at or flow.due_after(datetime.now().astimezone(), ""), "")
    except (CronSimError, StopIteration) as error:
        raise Refusal(f"In {where}, at is no cron line like '0 7 * * 1-5': {error}.") from None
    for number, address in enumerate(flow.notify, 1):  # never quoted: it holds a secret
        from apprise import Apprise

        require(Apprise().add(address), f"In {where}, apprise does not know address {number}.")
    return flow


def read(individual: Individual) -> dict[str, Flow]:
    if not (path := path_of(individual)).exists():
        return {}
    require(path.stat().st_size <= MB, f"{path} is over 1 MB.")
    tables = read_toml(path.read_bytes(), str(path))
    require(len(tables) <= MAX_FLOWS, f"{path} has more than {MAX_FLOWS} flows.")
    for name in tables:
        require(re.fullmatch(r"[\w -]{1,64}", name), f"In {path}, {name!r} is no name for a flow.")
    return {name: parse(table, f"{path}'s [{name}]") for name, table in tables.items()}

"""`senses`: what can wake the agent, and its schedules. It reads the journal, and runs no body."""

import re
from pathlib import PurePosixPath

from kernel import Event, require
from owner import reading
from owner.individual import Individual
from owner.lineage import born
from owner.screen import one_line


def schedules(individual: Individual) -> list[Event]:
    """Read newest first: the first next time that is seen counts, unless any line ends it."""
    found, due = [], {}
    for line in reading.before(individual.journal, None, b'"clock"'):
        if line.get("sense") == "clock" and line["by"] in ("body", "owner"):
            for seq, when in line["next"].items() if isinstance(line.get("next"), dict) else ():
                due[seq] = when and due.get(seq, when)
            if line["type"] == "schedule.set" and (
                when := due.get(str(line["seq"]), line.get("due"))
            ):
                found.append(
                    {key: line.get(key) for key in ("seq", "when", "text")} | {"due": when}
                )
    return found[::-1]


def muted(individual: Individual) -> dict[str, str]:
    """Since the body last started."""
    started = next(reading.latest(individual.journal, "generation.ready", "kernel"), {"seq": 0})
    found = reading.since(individual.journal, started["seq"], b'"muted"')
    lines = (line for line in found if "muted" in line)
    return {str(line["muted"]): str(line.get("text")) for line in lines if line["by"] == "body"}


def senses(individual: Individual, cancel: int | None) -> tuple[Event, str]:
    state, planned = born(individual), schedules(individual)
    if cancel is not None:
        doomed = [schedule for schedule in planned if schedule["seq"] == cancel]
        require(doomed, f"There is no schedule {cancel}. See: ./inv senses")
        individual.journal.append("owner", "schedule.cancelled", sense="clock", next={cancel: ""})
        return {"cancelled": doomed}, f"Cancelled: {one_line(doomed[0]['text'], 200)}"
    quiet, found = muted(individual), []
    for path, entry in individual.files(state.commit).items():
        if re.fullmatch(r"body/senses/[^_/][^/]*\.py", path):
            source = individual.repository[entry.id].read_raw().decode("utf-8-sig", "replace")
            about, name = re.match(r'\s*"""\s*(.*?)(\.|"""|\n)', source), PurePosixPath(path).stem
            found.append(
                {"name": name, "about": about[1] if about else "", "muted": quiet.get(name)}
            )
    rows = [
        f"{one_line(s['name'], 30):<10} {one_line(s['muted'] or s['about'], 300)}" for s in found
    ]
    rows = [*(rows or ["This generation has no senses. See: ./inv update"]), ""]
    for schedule in planned:
        when, due = one_line(schedule["when"], 24), one_line(schedule["due"], 40)[:16]
        rows.append(
            f"{schedule['seq']:>7}  next {due}  {when:<16}  {one_line(schedule['text'], 200)}"
        )
    rows += [
        "Cancel one with: ./inv senses --cancel NUMBER" if planned else "Nothing is scheduled."
    ]
    facts = {"senses": found, "schedules": planned, "inbox": str(individual.inbox)}
    return facts, "\n".join([*rows, f"The inbox is {individual.inbox}"])

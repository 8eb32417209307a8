"""A fault of RayforceDB's, as a minimal report for its makers. The owner sends the file."""

import asyncio
import re
from pathlib import Path

from kernel import PLATFORM, Cage, Event, Refusal, require
from owner.files import read_text
from owner.individual import Individual
from owner.lineage import born
from owner.plans import Offering
from owner.screen import fenced, say
from owner.species import offer, privacy

MAX_BYTES, MAX_LINES, SECONDS = 20_000, 200, 10
RUN = 'rayforce fault.rfl 2>&1; echo "[exit status $?]"'


async def outcome(individual: Individual, lines: list[str]) -> str:
    """What the running generation's RayforceDB makes of a script, caged, with no data."""
    organs = individual.organs / individual.journal.state.commit
    with individual.scratch() as folder:
        (folder / "fault.rfl").write_text("\n".join([*lines, ""]), "utf-8", "replace")
        try:
            cage = Cage(folder, [organs], [folder], env={"PATH": organs / "bin"})
            said = await individual.run(["bash", "-c", RUN], cage, SECONDS)
        except Refusal as refusal:  # it hangs
            said = str(refusal)
    return re.sub(r"(?m)^bash: line \d+: +\d+ ", "", said).replace(str(folder), ".")


def unplaced(said: str) -> str:
    """An error names its line, which moves as others go."""
    return re.sub(r"fault\.rfl:[\d:]+|(?m:^ *\d+ │)|[ ─]", "", said)


async def prepare(individual: Individual, script: str, expected: str) -> Event:
    state, lines = born(individual), [line for line in script.splitlines() if line.strip()]
    require(lines and expected.strip(), "A report needs a script, and what should have happened.")
    small = len(script) <= MAX_BYTES and len(lines) <= MAX_LINES
    require(small, f"A script holds at most {MAX_LINES} lines and {MAX_BYTES:,} characters.")
    require(pin := individual.pins(state.commit).get("rayforce"), "No RayforceDB is pinned.")
    assert pin
    await individual.lay_out(state.commit)
    seen = await outcome(individual, lines)
    for at in reversed(range(len(lines))):  # each line goes that makes no difference
        fewer = lines[:at] + lines[at + 1 :]
        if fewer and unplaced(said := await outcome(individual, fewer)) == unplaced(seen):
            lines, seen = fewer, said
    script, species = "\n".join(lines), state.species or next(iter(state.lineage))
    await privacy.check(individual, f"{expected}\n{script}\n{seen}", species, state.seq)
    release = f"{pin['package']} {pin['version']}".strip() or pin["url"]
    parts = [f"RayforceDB from {release} (sha256 {pin['sha256']}), on {PLATFORM}."]
    parts += [
        "`rayforce fault.rfl`, in an empty folder, with this `fault.rfl`:",
        fenced(script, "lisp"),
    ]
    parts += ["It prints:", fenced(seen), "Expected:", fenced(expected)]
    return individual.journal.append("owner", "offer.prepared", report="\n\n".join(parts) + "\n")


def command(individual: Individual, plan: Offering) -> None:
    script = read_text(Path(plan.fault).expanduser(), MAX_BYTES)
    say(offer.shown(individual, asyncio.run(prepare(individual, script, plan.why))))

"""`doctor`: tries each thing that this install depends on, and says what to do about it."""

import asyncio
import json
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import kernel
from kernel import MB, PLATFORM, Event, Refusal, require
from owner import probe, project_check, reading
from owner.git import piped
from owner.individual import Individual
from owner.journal import Journal
from owner.providers import weights
from owner.screen import say

LOW_DISK = 200 * MB
CAGE_LIMITS = {
    "landlock": "It cannot stop the agent from changing the mode or times of your files, or from "
    "learning that a path exists; before Linux 6.12, nor from signalling your processes. "
    "Bubblewrap closes all three.",
    "seatbelt": "It cannot end a process that has left its process group, and with the network "
    "granted it does not close your Unix sockets.",
    "none": "The agent can do all that you can, and read the key.",
}


class Caution(Exception):
    """It works, but the owner should know."""


async def git(individual: Individual) -> str:
    await individual.in_repository("head")
    return piped(individual.root, "--version").decode().strip()


async def cage(individual: Individual) -> str:
    if (kind := await individual.find_cage()) in CAGE_LIMITS:
        raise Caution(f"{kind}. {CAGE_LIMITS[kind]}")
    return kind


async def model(individual: Individual) -> str:
    chosen = individual.settings()
    if not chosen.url:
        raise Caution("The stand-in is a script, not a model. Set one with: ./inv setup")
    if chosen.url.startswith("file:"):  # a second copy would take gigabytes
        require(weights(chosen.url).is_file(), f"{weights(chosen.url)} is gone. Run: ./inv setup")
        return f"{chosen.model} is on this machine"
    await probe.greet(chosen.url, chosen.model, individual.key(chosen.url))
    return f"{chosen.model} answers at {chosen.url}"


async def organs(individual: Individual) -> str:
    commit = individual.journal.read().commit or await individual.in_repository("head")
    await kernel.organs(individual, {"commit": commit})
    if not (names := list(individual.pins(commit))):
        raise Caution(f"organs.toml pins nothing for {PLATFORM}.")
    return f"{', '.join(names)}: checked"


async def journal(individual: Individual) -> str:
    """Reads every line, where start-up reads only the end."""
    whole = Journal(individual.journal.path, individual.control)
    if not whole.path.exists():
        return "none yet"
    whole.inode = whole.path.stat().st_ino  # so that it does not skip to a checkpoint
    whole.read()
    if whole.damaged:
        raise Caution(reading.damage(reading.line_numbers(whole, whole.damaged)))
    if torn := sorted(path.name for path in whole.path.parent.glob("torn-*")):
        raise Caution(f"Unfinished last lines were set aside in journal/: {', '.join(torn[-5:])}")
    return f"{whole.state.seq:,} lines, all readable"


async def disk(individual: Individual) -> str:
    free = shutil.disk_usage(individual.root).free
    require(free > LOW_DISK, f"Only {free // MB} MB is free; on a full disk the agent must wait.")
    return f"{free // MB:,} MB free"


async def finding(check: Callable[[Individual], Awaitable[str]], individual: Individual) -> Event:
    try:
        result, text = "ok", await check(individual)
    except Caution as caution:
        result, text = "note", str(caution)
    except (Refusal, OSError) as error:
        result, text = "failed", str(error)
    return {"check": check.__name__, "result": result, "text": text}


async def install(individual: Individual) -> AsyncIterator[Event]:
    for check in (git, cage, model, organs, journal, disk):
        yield await finding(check, individual)


async def examine(checks: AsyncIterator[Event], aloud: bool) -> list[Event]:
    findings = []
    async for found in checks:
        findings.append(found)
        if aloud:
            say(f"{found['result']:<7}{found['check']:<9}{found['text']}")
    return findings


def doctor(individual: Individual, path: str, as_json: bool) -> None:
    individual.settings()
    folder = Path(path).expanduser().resolve()
    checks = project_check.findings(individual, folder) if path else install(individual)
    findings = asyncio.run(examine(checks, aloud=not as_json))
    if as_json:
        say(json.dumps(findings))
    failed = [found["check"] for found in findings if found["result"] == "failed"]
    require(not failed, f"To be mended: {', '.join(failed)}.")

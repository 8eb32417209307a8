"""Granting the body folders and the network, and taking them back."""

import os
from contextlib import suppress
from pathlib import Path

from kernel import Event, Refusal, require
from owner import toolchains
from owner.individual import Individual
from owner.plans import Granting
from owner.screen import remark, say


def repositories(folder: Path) -> list[str]:
    """Every `.git` in a folder, however deep. The cage keeps them read-only."""
    found = []
    for parent, folders, files in os.walk(folder):
        if ".git" in folders or ".git" in files:
            found.append(os.path.join(parent, ".git"))
        folders[:] = [name for name in folders if name != ".git"]
    return found


def offer_tools(individual: Individual) -> None:
    if new := [
        name for name in usable_tools(individual) if name not in individual.journal.state.grants
    ]:
        remark("\n  ".join(["Your own tools are in these folders, which it cannot see:", *new]))
        remark("To let it read them, and nothing beside them: ./inv grant --tools")


def usable_tools(individual: Individual) -> dict[str, Event]:
    usable = {}
    for name, how in toolchains.found().items():
        with suppress(Refusal):
            individual.check_grant(Path(name), write=False)
            usable[name] = how
    return usable


def grant(individual: Individual, name: str | None, plan: Granting) -> None:
    write, network, tools, revoke = not plan.read_only, plan.network, plan.tools, plan.revoke
    require(
        name or network or tools or (write and not revoke), "Name a folder, --tools or --network."
    )
    path, given = Path(name).expanduser().resolve() if name else None, dict[str, Event]()
    if tools and not revoke:
        require(
            given := usable_tools(individual), "No toolchain in your home folder is on your PATH."
        )
    if path and not revoke:
        individual.check_grant(path, write)
        require(".git" not in path.parts or not write, "A repository's .git stays read-only.")
        given[str(path)] = {"write": write, "repositories": repositories(path) if write else []}
    with individual.journal.locked() as state:
        require(not (path and revoke) or str(path) in state.grants, f"{path} is not granted.")
        gone = {
            str(path),
            *(known for known, how in state.grants.items() if tools and "tool" in how),
        }
        grants = {known: how for known, how in state.grants.items() if known not in gone} | given
        if path or network or tools:
            allowed = not revoke if network else state.network
            individual.journal.append("owner", "grant", grants=grants, network=allowed)
    for known, how in state.grants.items():
        say(f"It may {'write' if how['write'] else 'read'} {known}")
    online = f"The network is {'on' if state.network else 'off'}."
    say(online if state.grants else f"No folder is granted. {online}")
    if state.cage in ("landlock", "seatbelt") and any(
        how["repositories"] for how in given.values()
    ):
        remark(
            f"To keep .git read-only, {state.cage} must also stop it from adding or removing "
            "entries right beside .git. With bubblewrap there is no such limit."
        )
    if path and write and not revoke:
        offer_tools(individual)

"""`doctor PATH`: tries a project's tools in the body's own cage, and says what would mend each."""

import os
import shlex
import shutil
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from kernel import Event, Refusal, State, require
from owner import toolchains
from owner.individual import Individual
from owner.screen import one_line

TOOLS = {  # by the file that calls for them
    "package.json": "node npm",
    "yarn.lock": "yarn",
    "pnpm-lock.yaml": "pnpm",
    "Cargo.toml": "cargo",
    "go.mod": "go",
    "pyproject.toml": "python3",
    "requirements.txt": "python3",
    "uv.lock": "uv",
    "Gemfile": "ruby",
    "Makefile": "make",
}
FETCHED = {"package.json": "node_modules", "Cargo.toml": "vendor", "go.mod": "vendor"}
FETCHED |= {"pyproject.toml": ".venv", "requirements.txt": ".venv"}
LINKS = ("*", ".venv/bin/python", "venv/bin/python", "node_modules/*")


def mend_for(tool: str) -> str:
    if not (found := shutil.which(tool)):
        return "Install it."
    if str(Path(found).parent.resolve()) in toolchains.found():
        return "Run: ./inv grant --tools"
    folder = Path(found).resolve().parent
    return f"Run: ./inv grant --read-only {shlex.quote(str(folder))} and tell it to look there."


async def findings(individual: Individual, folder: Path) -> AsyncIterator[Event]:
    def finding(check: str, result: str, text: str) -> Event:
        return {"check": check, "result": result, "text": text}

    async def fails(*argv: object) -> str:
        try:
            await individual.run(argv, cage, 30)
        except Refusal as refusal:
            return one_line(str(refusal).rpartition("\n")[2], 120)
        return ""

    require(folder.is_dir(), f"{folder} is not a folder.")
    state, quoted = individual.journal.read(), shlex.quote(str(folder))
    covering = [grant for name, grant in state.grants.items() if folder.is_relative_to(name)]
    if any(grant["write"] for grant in covering):
        yield finding("grant", "ok", "It may write there")
    else:
        individual.check_grant(folder, True)
        only = "It may only read there." if covering else "It cannot see this folder."
        yield finding(
            "grant", "note" if covering else "failed", f"{only} Run: ./inv grant {quoted}"
        )
    grants = state.grants | {str(folder): {"write": False, "repositories": []}}
    cage = individual.body_cage(State(commit=state.commit, grants=grants), individual.settings())
    with individual.scratch() as home:  # all else is as the body has it, but nothing can be changed
        reads, env = [*cage.reads, *cage.writes], cage.env | {"HOME": home}
        cage = replace(cage, cwd=folder, reads=reads, writes=[home], env=env)
        marks = [name for name in TOOLS if (folder / name).exists()]
        for tool in dict.fromkeys(tool for name in marks for tool in TOOLS[name].split()):
            why = await fails(tool, "version" if tool == "go" else "--version")
            text = f"{why.rstrip('.')}. {mend_for(tool)}" if why else "runs in the cage"
            yield finding(tool, "failed" if why else "ok", text)
        links = (path for pattern in LINKS for path in folder.glob(pattern) if path.is_symlink())
        for link in (link for link in links if link.exists()):
            target = link.resolve()
            if not target.is_relative_to(folder) and await fails("test", "-r", link):
                needed = target if target.is_dir() else target.parents[target.parent.name == "bin"]
                mend = f"./inv grant --read-only {shlex.quote(str(needed))}"
                yield finding(
                    "link",
                    "failed",
                    f"{os.path.relpath(link, folder)} leads out of the cage. Run: {mend}",
                )
        if (folder / ".git").exists():
            why = await fails("git", "--no-optional-locks", "rev-parse", "--git-dir")
            told = why and f"{why}. Grant its main checkout, read-only."
            told = told or "It can read the history; you commit."
            yield finding("git", "failed" if why else "note", told)
    lacking = {FETCHED[n] for n in marks if n in FETCHED and not (folder / FETCHED[n]).exists()}
    if lacking and not state.network:
        told = f"With no {' or '.join(sorted(lacking))} here, it may need to fetch dependencies."
        yield finding(
            "network", "note", f"{told} Install them first, or run: ./inv grant --network"
        )

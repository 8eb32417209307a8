"""Where an individual's files are, and how the derived ones are made. Nothing here decides."""

import asyncio
import fcntl
import hashlib
import json
import os
import re
import sys
from asyncio.subprocess import PIPE, STDOUT
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs

import kernel
from kernel import (
    CHECKOUT,
    MB,
    MECHANISMS,
    OUTPUT_BYTES,
    OWN_PATHS,
    PLATFORM,
    Event,
    Process,
    State,
    require,
)
from owner.files import read_text
from owner.journal import Journal
from owner.settings import Settings, load

MAX_INSTRUCTIONS = 32_000  # bytes
KEPT_GENERATIONS = 5  # ready to start; older ones are rebuilt from git when wanted


def whole(folder: Path) -> bool:
    """Whether a derived folder still holds all that was put in it."""
    with suppress(OSError, ValueError):
        names = json.loads((folder / ".contents").read_text())
        return all(os.path.lexists(f"{folder}/{name}") for name in names)
    return False


class Individual(kernel.Individual):
    def __init__(self, root: Path = CHECKOUT) -> None:
        self.root, self.git_dir = root, root / ".git"
        if self.git_dir.is_file():  # a linked worktree
            self.git_dir = root / self.git_dir.read_text().removeprefix("gitdir:").strip()
        require(self.git_dir.is_dir(), f"{root} has no git history; get Pharate with git clone.")
        self.control, self.derived = self.git_dir / "pharate", root / ".pharate"
        self.workspace, self.home = self.derived / "workspace", self.derived / "home"
        self.generations, self.organs = self.derived / "generations", self.derived / "organs"
        self.journal = Journal(root / "journal/journal.jsonl", self.control)
        self.configs = platformdirs.user_config_path("pharate").resolve()
        self.cache = platformdirs.user_cache_path("pharate").resolve()
        self.inbox = root / "inbox"
        self.control.mkdir(0o700, exist_ok=True)

    @cached_property
    def config(self) -> Path:
        """The folder of its settings, by an id that moves with the checkout."""
        with (self.control / "id").open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not file.seek(0, os.SEEK_END):
                file.write(os.urandom(8).hex())
            file.seek(0)
            return self.configs / file.read()

    def settings(self) -> Settings:
        return load(self.config / "settings.toml")

    def instructions(self) -> str:
        """The owner's, as the end of a system prompt."""
        path = self.config / "instructions.md"
        text = read_text(path, MAX_INSTRUCTIONS).strip() if path.exists() else ""
        return text and f"\n\nYour owner's standing instructions:\n{text}"

    def environment(self, state: State, settings: Settings, granted: list[str]) -> Event:
        """docs/body.md lists these. Of the owner's own variables, only the time zone passes."""
        grants = {name: state.grants[name] for name in granted}
        tools = [grant["tool"] for grant in grants.values() if "tool" in grant]
        folders = {
            n: "write" if g["write"] else "read" for n, g in grants.items() if "tool" not in g
        }
        env: Event = {name: value for tool in tools for name, value in tool.items()}
        path = [self.organs / state.commit / "bin", *(t["PATH"] for t in tools if "PATH" in t)]
        env |= {"HOME": self.home, "PATH": ":".join(map(str, path))}
        env |= {"TZ": zone} if (zone := settings.timezone or os.environ.get("TZ")) else {}
        own = {"JOURNAL": self.journal.path, "WORKSPACE": self.workspace, "INBOX": self.inbox}
        own |= {"GENERATION": state.commit, "MODEL": settings.model, "WINDOW": str(settings.window)}
        own |= {"GRANTS": json.dumps({"folders": folders, "network": state.network})}
        own |= {"EMBEDDINGS": settings.embeddings and self.model_folder(settings.embeddings)}
        own |= {"INSTRUCTIONS": self.instructions()}
        return env | {f"PHARATE_{name}": value for name, value in own.items() if value}

    def key_file(self, url: str) -> Path:
        """Named by the address, so that no edit sends a key to a server that it is not for."""
        return self.config / f"key-{hashlib.sha256(url.encode()).hexdigest()[:12]}"

    def key(self, url: str) -> str:
        path = self.key_file(url)
        return read_text(path, MB).strip() if path.exists() else ""

    def model_folder(self, name: str) -> Path:
        return self.cache / "models" / re.sub(r"\W", "-", name)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        (self.derived / "tmp").mkdir(parents=True, exist_ok=True)
        self.derived.chmod(0o700)  # before any body runs: its memory is a copy of the journal
        with TemporaryDirectory(dir=self.derived / "tmp", ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    @asynccontextmanager
    async def spawn(self, argv: list[Any], how: Event) -> AsyncIterator[Process]:
        """Its input closes when the block ends."""
        pipes: Event = {"stdin": PIPE, "stdout": PIPE, "stderr": STDOUT, "start_new_session": True}
        process = await asyncio.create_subprocess_exec(*argv, **pipes, **how)
        assert process.stdin and process.stdout

        async def drain(output: asyncio.StreamReader) -> int:
            while chunk := await output.read(1 << 16):
                printed[:] = (printed + chunk)[-OUTPUT_BYTES:]
            return await process.wait()

        printed, ended = bytearray(), asyncio.create_task(drain(process.stdout))
        try:
            yield ended, printed
        finally:
            process.stdin.close()
            await asyncio.wait([ended], timeout=5)

    async def tend_workspace(self) -> None:
        state = self.journal.read()
        commit, back = state.commit, state.went_back
        branch = f"before-back-{back}" if state.reset_due else ""
        if await self.in_workspace("tend", commit, branch) == "missing":
            with self.scratch() as folder:
                await self.in_repository("give", commit, folder)
                await self.in_workspace("tend", commit, branch, folder, shared=[folder])
        if branch:
            self.journal.append("kernel", "workspace.reset", back=back, branch=branch)

    def check_spelling(self, commit: str) -> None:
        """A slip in this platform's name would leave an organ out, and nobody would know."""
        from difflib import get_close_matches

        entry = self.files(commit).get("organs.toml")
        toml = self.repository[entry.id].read_raw() if entry else b""
        for name, organ in kernel.read_toml(toml, "organs.toml").items():
            [meant] = get_close_matches(PLATFORM, organ, 1, 0.85) or [PLATFORM]
            require(meant == PLATFORM, f"organs.toml's [{name}] has {meant}; this is {PLATFORM}.")

    def laid_out(self, commit: str) -> bool:
        return whole(self.generations / commit) and whole(self.organs / commit)

    async def lay_out(self, commit: str) -> None:
        """Also lets go of the generations that are not needed soon."""
        if not self.laid_out(commit):
            state = self.journal.state
            keep = [*islice(state.ancestry(), KEPT_GENERATIONS), *(a["commit"] for a in state.asks)]
            job = {"commit": commit, "own": OWN_PATHS, "pins": self.pins(commit), "keep": keep}
            job |= {"git_dir": str(self.git_dir), "derived": str(self.derived)}
            if commit not in state.lineage:
                self.check_spelling(commit)
            job["cache"] = str(self.cache / "organs")
            job["sound"] = [folder.name for folder in self.organs.glob("*") if whole(folder)]
            await self.run([sys.executable, "-I", MECHANISMS / "derive.py", json.dumps(job)], None)

"""A whole individual in a temp folder, driven as an owner would drive it.

The demo, the drill, the benchmarks and the tests all use it. It has settings of its own, and
talks only to the stand-in.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import psutil

from kernel import CHECKOUT, Event, Refusal, State, require
from lab.server import MODEL, Server
from owner import setup
from owner.individual import Individual
from owner.reading import following, since

T = TypeVar("T")

PATIENCE = 60  # seconds; only a broken run waits this long
SCRUBBED = ("ANTHROPIC_", "CLAUDE_", "GIT_", "PYTEST_", "PYTHONDONTWRITEBYTECODE")
ENV = {name: value for name, value in os.environ.items() if not name.startswith(SCRUBBED)}


def git(folder: Path, *args: str | Path) -> str:
    who = ["-c", "user.name=Pharate", "-c", "user.email=pharate@localhost"]
    env = ENV | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *who, *args], cwd=folder, env=env, capture_output=True, text=True)
    require(done.returncode == 0, f"git {args[0]} failed in {folder}: {done.stderr.strip()}")
    return done.stdout.strip()


def commit_all(folder: Path, message: str) -> str:
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def make_species(folder: Path, leave_out: tuple[str, ...] = ()) -> Path:
    """A repository whose one commit holds the checkout's files as they are now."""
    for name in git(CHECKOUT, "ls-files", "-z", "-co", "--exclude-standard").split("\0"):
        if (CHECKOUT / name).is_file() and not name.startswith(leave_out):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git(folder, "init", "-q", "--initial-branch=main")
    commit_all(folder, "The species")
    return folder


class Throwaway:
    def __init__(self, folder: Path, species: Path, model: Server) -> None:
        self.folder, self.root, self.model = folder, folder / "pharate", model
        git(folder, "clone", "-q", species, self.root)
        self.env = ENV | {"XDG_CONFIG_HOME": str(folder / "config")}
        self.launcher = [sys.executable]
        self.attach()
        self.configure(url=model.url, model=MODEL, window=model.window)

    def attach(self) -> None:
        self.individual = Individual(self.root)
        self.individual.configs = self.folder / "config/pharate"
        self.journal, self.workspace = self.individual.journal, self.individual.workspace

    def configure(self, **changes: object) -> None:
        setup.save(self.individual, changes)

    @contextmanager
    def start(self, *words: str | Path) -> Iterator[subprocess.Popen[str]]:
        """A command that runs until it ends or the block does."""
        command = [*self.launcher, "-m", "invoke", *words]
        pipes: Event = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, cwd=self.root, env=self.env, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def attempt(self, *words: str | Path, typed: str = "") -> subprocess.CompletedProcess[str]:
        with self.start(*words) as process:
            out, err = process.communicate(typed, 2 * PATIENCE)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def inv(self, *words: str | Path, typed: str = "") -> str:
        done = self.attempt(*words, typed=typed)
        require(done.returncode == 0, f"./inv {words[0]} failed: {done.stderr}")
        return done.stdout

    def status(self) -> Event:
        return json.loads(self.inv("status", "--json"))

    def up(self) -> None:
        self.inv("up")
        self.rest()

    @property
    def state(self) -> State:
        return self.journal.read()

    def lines(self, kind: str = "", after: int = 0) -> list[Event]:
        return [event for event in since(self.journal, after + 1) if kind in ("", event["type"])]

    def until(self, condition: Callable[[], T | None]) -> T:
        """Look again after each append, until the condition gives something."""
        end = time.monotonic() + PATIENCE
        with following(self.journal) as events:
            while not (found := condition()):
                if time.monotonic() > end:
                    last = "\n".join(json.dumps(event)[:300] for event in self.lines()[-12:])
                    log = (self.individual.control / "kernel.log").read_text()[-2000:]
                    raise Refusal(f"Waited {PATIENCE} s. The journal ends:\n{last}\n{log}")
                while next(events):
                    pass
        return found

    def wait(self, kind: str, after: int = 0, **fields: object) -> Event:
        def found() -> Event | None:
            return next((e for e in self.lines(kind, after) if fields.items() <= e.items()), None)

        return self.until(found)

    def resting(self) -> bool:
        """Whether it is ready and owes nothing."""
        with self.journal.locked() as state:  # so that we see no decision half written
            owed = state.waiting or state.asks or state.probation or state.reset_due
            return bool(state.ready and state.letter and not owed)

    def rest(self) -> None:
        self.until(self.resting)

    def send(self, text: str) -> int:
        return self.journal.append("owner", "message", text=text)["seq"]

    def reply_to(self, seq: int) -> Event:
        return self.until(
            lambda: next((e for e in self.lines("reply", seq) if e["upto"] >= seq), None)
        )

    def say(self, text: str) -> str:
        return self.reply_to(self.send(text))["text"]

    def processes(self) -> list[psutil.Process]:
        """All that run in this individual's folder: its kernel, cages and commands."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if f"{process.cwd()}/".startswith(f"{self.root}/"):
                    found.append(process)
        return found

    def find(self, whom: str) -> psutil.Process | None:
        """The kernel's process or the body's, and not a smoke run's body."""
        module, journal = {"kernel": "owner.life", "body": "body"}[whom], str(self.journal.path)
        for process in self.processes():
            with suppress(psutil.Error):
                ours = process.environ().get("PHARATE_JOURNAL", journal) == journal
                if ours and process.cmdline()[1:] == ["-m", module]:
                    return process
        return None

    def kill(self, whom: str) -> bool:
        """`kill -9` the kernel or the body, if it runs just now."""
        if process := self.find(whom):
            with suppress(psutil.NoSuchProcess):
                process.kill()
                while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    time.sleep(0.002)  # its lock is free once its last thread has gone
        return bool(process)

    def survivors(self) -> list[str]:
        """What still runs, once all have had a moment to end."""
        end = time.monotonic() + 5
        while (left := self.processes()) and time.monotonic() < end:
            time.sleep(0.01)
        return [str(process.as_dict(["pid", "cmdline"]))[:300] for process in left]

    def close(self) -> None:
        self.kill("kernel")  # its cages end with it
        self.survivors()


@contextmanager
def throwaway(model: Server) -> Iterator[Throwaway]:
    with TemporaryDirectory(prefix="pharate-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        one = Throwaway(folder, make_species(folder / "species"), model)
        try:
            yield one
        finally:
            one.close()

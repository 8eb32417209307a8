"""The drill: seeded random faults, while a client keeps talking to an individual and mutating it.

The seed picks the faults and the pauses. What each one hits is left to the machine's timing, so no
two runs are quite alike. lab/checker.py gives the verdict.
"""

import asyncio
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue

import psutil

from kernel import Event, Refusal, decode
from lab import checker, stand_in
from lab.server import Server
from lab.stand_in import Answer, Failure, calls, says
from lab.throwaway import Throwaway, git, throwaway
from owner import mutation, power
from owner.individual import Individual
from owner.screen import progress

REAL = "import os\nif os.environ.get('PHARATE_MODEL', 'stand-in') != 'stand-in':\n    "
CANDIDATES = {  # kind: (file, what is added to it)
    "good": ("body/prompt.md", "Be patient.\n"),
    "refused at paths": ("kernel.py", "# mine now\n"),
    "refused at organs": ("organs.toml", "[broken\n"),
    "refused at types": ("body/drill.py", "count: int = 'three'\n"),
    "refused at tests": ("tests/body/test_drill.py", "def test_it():\n    assert False\n"),
    "refused at smoke": ("body/__main__.py", None),
    "dies at once": ("body/__init__.py", f"{REAL}raise SystemExit(1)\n"),
    "dies in silence": ("body/__init__.py", f"{REAL}os.system('sleep 600')\n"),
}
PROVIDER_FAULTS = [Failure(429, retry_after="0.2"), Failure(529), Failure(500), Failure(401)]
PROVIDER_FAULTS += [Failure(402), Failure(0)]
SILENCE_SECONDS = 6
PAUSE = 0.25  # seconds, on average, between two faults


class Model:
    """Names each message, and runs its command unless it is shown that it has. Fails on demand."""

    def __init__(self) -> None:
        self.faults: SimpleQueue[Failure | str] = SimpleQueue()
        self.tally = ""  # the file in which each command leaves its mark

    def __call__(self, request: Event) -> Answer | Failure:
        heard, shown = stand_in.this_turn(request)[0], str(request["messages"])
        orders = re.findall(r"\] (m\d+) run\b", heard)
        if undone := [order for order in orders if f"echo {order} " not in shown]:
            mark = f"echo {undone[0]} >> {shlex.quote(self.tally)}"
            answer = calls("bash", command=f"{mark}; (setsid sleep 60 &) &>/dev/null; sleep 0.1")
        else:
            answer = says(" ".join(["I heard", *re.findall(r"\] (m\d+) ", heard)]))
        with suppress(Empty):
            fault = self.faults.get_nowait()
            return fault if isinstance(fault, Failure) else Answer(answer.content, breaks=fault)
        return Answer(answer.content, pause=0.005)


class Drill:
    def __init__(self, one: Throwaway, model: Model, seed: int) -> None:
        self.one, self.model, self.receipts = one, model, checker.Receipts()
        self.chance, self.client_chance = random.Random(seed), random.Random(f"client {seed}")
        self.over = threading.Event()
        self.faults: dict[Callable[[], bool], int] = {  # each with its weight
            self.kill_the_kernel: 18,
            self.kill_the_body: 18,
            self.provider_error: 16,
            self.cut_stream: 16,
            self.bad_candidate: 8,
            self.torn_line: 8,
            self.damaged_line: 6,
            self.full_disk: 5,
            self.delete_derived_files: 3,
            self.go_back: 2,
            self.kill_the_database: 4,
            self.damage_memory: 4,
        }

    # The client

    def talk(self) -> None:
        journal = Individual(self.one.root).journal  # this thread's own
        while not self.over.wait(self.client_chance.expovariate(3)):
            token = f"m{self.client_chance.getrandbits(48)}"
            text = f"{token} {self.client_chance.choice(['run', 'say'])}"
            if len(journal.read().waiting) < 12:
                with suppress(OSError):  # not acknowledged
                    seq = journal.append("owner", "message", text=text)["seq"]
                    self.receipts.messages[seq] = text

    def propose(self, kind: str) -> bool:
        """As the owner would, from a clean workspace."""
        one, (name, addition) = self.one, CANDIDATES[kind]
        with suppress(Refusal, OSError):  # the workspace is being mended; nothing is acknowledged
            state = one.state
            sound = next(c for c in state.ancestry() if c != state.commit or not state.probation)
            git(one.workspace, "--git-dir=.git", "reset", "-q", "--hard", sound)
            git(one.workspace, "--git-dir=.git", "clean", "-qfd")
            with (one.workspace / name).open("a" if addition else "w") as file:
                file.write(addition or "raise SystemExit('stillborn')\n")
            (one.workspace / "body/drill.txt").write_text(mark := f"{kind} at {state.seq}")
            commit, _ = asyncio.run(mutation.commit_workspace(one.individual, kind))
            shown = git(one.root, "show", f"{commit}:body/drill.txt", f"{commit}:{name}")
            if shown.startswith(mark) and (addition or "stillborn").strip() in shown:
                self.receipts.asks[one.individual.ask("owner", commit, kind)["seq"]] = kind
                return True
        return False

    # The faults. Each says whether it found anything to hit; one that did not is not counted.

    def kill_the_kernel(self) -> bool:
        return self.one.kill("kernel")

    def kill_the_body(self) -> bool:
        seq = self.one.state.seq
        self.receipts.kills += [seq] * (hit := self.one.kill("body"))
        return hit

    def upset_the_provider(self, choices: Sequence[Failure | str]) -> bool:
        if hit := self.model.faults.empty():  # else the last one has not been served yet
            self.model.faults.put(self.chance.choice(choices))
        return hit

    def provider_error(self) -> bool:
        return self.upset_the_provider(PROVIDER_FAULTS)

    def cut_stream(self) -> bool:
        return self.upset_the_provider(["drop", "early", "error"])

    def bad_candidate(self) -> bool:
        return self.propose(self.chance.choice(list(CANDIDATES)[1:]))

    def torn_line(self) -> bool:
        torn = f'{{"seq":0,"ts":"torn {len(self.receipts.torn)}.'
        with self.one.journal.locked(), self.one.journal.path.open("a") as file:
            file.write(torn)
        self.receipts.torn.append(torn)
        return True

    def damaged_line(self) -> bool:
        """Spoil a line of any type, from before the last reply, but no open request."""
        journal = self.one.journal
        with journal.locked(), journal.path.open("r+b") as file:
            lines = [(at, decode(raw) or {}) for at, raw in islice(journal.backwards(), 300)]
            upto = max(
                (line["upto"] for _, line in lines if line.get("type") == "reply"), default=0
            )
            pending = [ask["seq"] for ask in journal.state.asks]
            lines = [(at, line) for at, line in lines if line.get("seq") not in pending]
            if older := [(at, line) for at, line in lines if line.get("seq", upto) < upto]:
                offset, line = self.chance.choice(older)
                os.pwrite(file.fileno(), b"\0\xff#", offset + self.chance.randrange(8))
                self.receipts.damaged.append(line)
        return bool(older)

    def full_disk(self) -> bool:
        """For a moment, the kernel's writes fail a few bytes past the journal's end."""
        unlimited = (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY)
        if kernel := self.one.find("kernel"):
            with suppress(psutil.Error):
                size = self.one.journal.path.stat().st_size + self.chance.randrange(300)
                kernel.rlimit(psutil.RLIMIT_FSIZE, (size, unlimited[1]))
                time.sleep(self.chance.uniform(0.1, 0.8))
                kernel.rlimit(psutil.RLIMIT_FSIZE, unlimited)
            for process in self.one.processes():  # what it started meanwhile has inherited that
                with suppress(psutil.Error):
                    process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        return bool(kernel)

    def delete_derived_files(self) -> bool:
        shutil.rmtree(self.one.individual.derived, ignore_errors=True)
        return True

    def kill_the_database(self) -> bool:
        with suppress(psutil.Error):
            for process in self.one.processes():
                if process.name() == "rayforce" and process.parent() == self.one.find("body"):
                    process.kill()
                    return True
        return False

    def damage_memory(self) -> bool:
        """Delete one of its files, cut it short, or overwrite a byte in it."""
        with suppress(OSError, IndexError, ValueError):
            files = sorted(self.one.individual.home.glob("memory/v*/**/*"))
            path = self.chance.choice([path for path in files if path.is_file()])
            at = self.chance.randrange(path.stat().st_size)
            with path.open("r+b") as file:
                harms = [
                    path.unlink,
                    lambda: file.truncate(at),
                    lambda: os.pwrite(file.fileno(), b"?", at),
                ]
                self.chance.choice(harms)()
            return True
        return False

    def go_back(self) -> bool:
        with self.one.journal.locked() as state:
            if parent := state.current["parent"]:
                self.one.journal.append("owner", "generation.rolled_back", commit=parent, reason="")
        return bool(parent)

    # The run

    def revive(self) -> None:
        """Start a kernel if none lives, without waiting: the next fault may hit its start."""
        if not power.locked(self.one.individual):
            power.launch(self.one.individual, self.one.env)

    def begin(self) -> None:
        one = self.one
        (granted := one.folder / "granted").mkdir()
        self.model.tally = str(granted / "tally")
        one.configure(silence_seconds=SILENCE_SECONDS, day_tokens=10**12, turn_tokens=10**12)
        one.inv("grant", granted)
        one.up()

    def end(self) -> None:
        self.one.inv("up")  # waits for ready: the last fault may yet end a kernel that is starting
        with suppress(Refusal):  # what never came to rest is for the checker to name
            self.one.say("That was all.")
            while left := len(self.one.state.asks):  # a long queue takes more than one wait
                self.one.until(lambda: len(self.one.state.asks) < left)
            self.one.rest()
        self.one.inv("down")
        spoilt = {line["seq"] for line in self.receipts.damaged}
        sent = [(seq, text) for seq, text in self.receipts.messages.items() if seq not in spoilt]
        for seq, text in self.chance.sample(sent, min(10, len(sent))):
            hits = json.loads(self.one.inv("recall", "--json", text.split()[0]))
            self.receipts.forgotten += [] if seq in [hit["seq"] for hit in hits] else [seq]

    def run(self, count: int) -> Counter[str]:
        done = Counter[str]()
        self.begin()
        (client := threading.Thread(target=self.talk, daemon=True)).start()
        with progress("Faults", count) as show:
            while done.total() < count:
                done[self.strike().replace("_", " ")] += 1
                show(done.total(), "")
                if self.chance.random() < 0.08:
                    self.catch_breath()
        self.over.set()
        client.join()
        self.end()
        return done

    def strike(self) -> str:
        while True:
            [fault] = self.chance.choices(list(self.faults), list(self.faults.values()))
            time.sleep(self.chance.expovariate(1 / PAUSE))
            hit = fault()
            if fault != self.kill_the_kernel or self.chance.random() < 0.5:
                self.revive()  # else the next fault finds it down
            if hit:
                return fault.__name__

    def catch_breath(self) -> None:
        """Let the gates finish now and then, or no candidate would ever get past them."""
        self.revive()
        self.propose("good")
        end = time.monotonic() + self.chance.uniform(1, 10) + len(self.one.state.asks)
        while self.one.state.asks and time.monotonic() < end:
            time.sleep(0.02)

    def verdict(self) -> list[str]:
        one, receipts = self.one, self.receipts
        commits = {line["commit"] for line in one.lines("generation.promoted")}
        subprocess.run(["git", "gc", "-q", "--prune=now"], cwd=one.root, check=True)
        receipts.missing_commits = sorted(commits - set(git(one.root, "rev-list", "--all").split()))
        with suppress(FileNotFoundError), open(self.model.tally) as tally:
            receipts.commands_run = tally.read().split()
        receipts.set_aside = "".join(path.read_text() for path in one.root.glob("journal/torn-*"))
        receipts.invalid_requests, receipts.processes_left = one.model.invalid, one.survivors()
        log = (one.individual.control / "kernel.log").read_text()
        receipts.kernel_errors = log[log.index("Traceback") :][:2000] if "Traceback" in log else ""
        return checker.violations(one.journal.path.read_bytes(), receipts)


def exercise(one: Throwaway, count: int, seed: int) -> Event:
    one.model.script = model = Model()
    drill, started = Drill(one, model, seed), time.monotonic()
    faults = drill.run(count)
    kinds = ("generation.hardened", "mutation.rejected", "generation.rolled_back")
    return {
        "seed": seed,
        "cage": one.state.cage,
        "seconds": round(time.monotonic() - started),
        "faults": dict(faults.most_common()),
        "violations": drill.verdict(),
        "messages": len(drill.receipts.messages),
        "commands": len(drill.receipts.commands_run),
        "requests to mutate": len(drill.receipts.asks),
        **{kind: len(one.lines(kind)) for kind in (*kinds, "message.set_aside")},
    }


def drill(count: int, seed: int, cage: str) -> tuple[Event, str]:
    with Server() as server, throwaway(server) as one:
        one.configure(cage=cage)
        facts = exercise(one, count, seed)
        if facts["violations"]:
            facts["journal"] = shutil.copy(one.journal.path, f"drill-{seed}.jsonl")
    rows = [f"{count:,} faults in {facts['seconds']} s, under {facts['cage']}, with seed {seed}:"]
    rows += [f"  {number:>5}  {fault}" for fault, number in facts["faults"].items()]
    seen = list(facts.items())[5:12]
    rows += ["Meanwhile:", *(f"  {number:>5}  {what}" for what, number in seen)]
    rows += [f"VIOLATION: {violation}" for violation in facts["violations"]] or ["No violation."]
    return facts, "\n".join(rows)

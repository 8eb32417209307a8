"""Starting and stopping the kernel, and knowing whether it runs."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kernel import STAND_IN, Event, Individual, Refusal, require
from owner import environment
from owner.reading import current, damage, following, line_numbers
from owner.screen import remark, say

STOP_SECONDS = 10  # for the kernel to end by itself, before it is killed
GRACE_SECONDS = 15  # that a waiting command gives a kernel to come back
ON_THE_STAND_IN = (
    "No model is set, so it runs on the stand-in: a script, not a model. To set a real one:\n"
    "  ./inv setup --url URL --model MODEL --key-file FILE"
)


def pid(individual: Individual) -> int | None:
    """The kernel's, if it runs. Only a live kernel holds the bell, so no stale pid is trusted."""
    if individual.journal.ring("kernel"):
        return int((individual.control / "kernel.lock").read_text() or 0) or None
    return None


def locked(individual: Individual) -> bool:
    """Whether a kernel lives, even one that is still starting or already ending."""
    with (individual.control / "kernel.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def waiting_on(individual: Individual, kept: str) -> Iterator[Iterator[Event]]:
    """The journal's new lines, for a command that waits on the kernel and says what holds it up."""

    def watched(events: Iterator[Event]) -> Iterator[Event]:
        seen, stalled = None, ""
        for event in events:
            yield event
            if not event:
                seen = time.monotonic() if pid(individual) else seen
                alive = seen and time.monotonic() - seen < GRACE_SECONDS
                require(alive, f"Pharate is not running. {kept} Run: ./inv up")
                if stalled != (stalled := individual.journal.state.stalled) and stalled:
                    remark(f"Waiting: {stalled}")

    with following(individual.journal) as events:
        yield watched(events)


def announce(individual: Individual, verb: str) -> None:
    state, settings = individual.journal.read(), individual.settings()
    say(f"Pharate {verb}: generation {state.current['number']}, on {settings.model}.")
    if settings.model == STAND_IN:
        say(ON_THE_STAND_IN)
    if state.cage == "none":
        remark('There is no cage (cage = "none"): the agent can do all that you can.')
    if numbers := line_numbers(individual.journal, individual.journal.damaged):
        remark(damage(numbers))


def launch(individual: Individual, env: dict[str, str] | None = None) -> subprocess.Popen[str]:
    with (individual.control / "kernel.log").open("ab") as log:
        command = [sys.executable, "-m", "owner.life"]
        how: Event = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "env": env}
        return subprocess.Popen(command, cwd=individual.root, start_new_session=True, **how)


def up(individual: Individual) -> None:
    if individual.settings().embeddings:
        environment.need("embeddings")
    current(individual.journal)
    log, process = individual.control / "kernel.log", None
    logged = log.stat().st_size if log.exists() else 0
    if not (already := pid(individual)):
        process = launch(individual)
    with following(individual.journal) as events:
        if not individual.journal.state.commit:
            remark("Being born: laying out the body and fetching its organs.")
        for _ in (event for event in events if not event):
            if pid(individual) and individual.journal.read().ready:
                break
            if process and process.poll():
                why = log.read_bytes()[logged:].decode(errors="replace").strip()
                raise Refusal(why or "The kernel was killed as it started. Run ./inv up again.")
            if (not process or process.poll() == 0) and not locked(individual):
                process = launch(individual)  # the kernel that was in its way has ended
    announce(individual, "was already up" if already else "is up")


def up_in_foreground(individual: Individual) -> None:
    from owner import life

    require(not locked(individual), "Pharate is already up. Run: ./inv down")
    life.main(lambda: announce(individual, "is up"))


def down(individual: Individual) -> None:
    started, process = time.monotonic(), None
    while locked(individual):
        late = time.monotonic() - started > STOP_SECONDS
        if (late or not process) and (found := pid(individual)):
            with suppress(ProcessLookupError):
                os.kill(process := found, signal.SIGKILL if late else signal.SIGTERM)
        require(time.monotonic() - started < 2 * STOP_SECONDS, "The kernel does not stop.")
        time.sleep(0.005)
    say("Pharate is down." if process else "Pharate was not running.")

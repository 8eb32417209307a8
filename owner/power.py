"""Starting and stopping the kernel, and knowing whether it runs."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kernel import STAND_IN, Event, Refusal, require
from owner import bells, docker, environment, launcher, locks
from owner.hub import place
from owner.individual import Individual
from owner.reading import current, damage, following, line_numbers
from owner.screen import remark, say

Launch = Callable[[Individual], subprocess.Popen[str]]

STOP_SECONDS = 10  # for the kernel to end by itself, before it is killed
GRACE_SECONDS = 15  # that a waiting command gives a kernel to come back
HUB_SECONDS = 20
ON_THE_STAND_IN = (
    "No model is set, so it runs on the stand-in: a script, not a model. To set a real one:\n"
    "  ./inv setup    (or, in a script: ./inv setup --url URL --model MODEL --key-file FILE)"
)


def holder(individual: Individual) -> list[str]:
    """The last kernel's pid, and the name of the machine or container that it ran in."""
    return [*(individual.control / "kernel.lock").read_text().split(), "0", ""][:2]


def pid(individual: Individual) -> int | None:
    """The kernel's, if it runs. Only a live kernel holds the bell, so no stale pid is trusted."""
    if bells.ring(individual.control, "kernel"):
        return int(holder(individual)[0]) or None
    return None


def locked(individual: Individual) -> bool:
    """Whether a kernel lives, even one that is still starting or already ending."""
    return locks.held(individual.control / "kernel.lock")


@contextmanager
def sole(individual: Individual) -> Iterator[None]:
    """No kernel runs, and none can start, until the block ends."""
    require(not locked(individual), "Pharate is up. Run: ./inv down")
    require(not place.running(individual), "Its hub runs. Stop ./inv serve first.")
    with (individual.control / "kernel.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def waiting_on(individual: Individual, kept: str) -> Iterator[Iterator[Event]]:
    """The journal's new lines, for a command that waits on the kernel and says what holds it up."""

    def watched(events: Iterator[Event]) -> Iterator[Event]:
        seen, stalled = None, ""
        for event in events:
            yield event
            if not event:
                seen = time.monotonic() if pid(individual) or locks.held(launcher.SELF) else seen
                alive = seen and time.monotonic() - seen < GRACE_SECONDS
                require(alive, f"Pharate is not running. {kept} Run: ./inv up")
                if stalled != (stalled := individual.journal.state.stalled) and stalled:
                    remark(f"Waiting: {stalled}")

    with following(individual.journal) as events:
        yield watched(events)


def announce(individual: Individual, verb: str) -> None:
    state, settings = individual.journal.read(), individual.settings()
    number = state.current["number"]
    say(f"Pharate {verb}: generation {number}, on {settings.model}. Next: ./inv talk")
    if settings.model == STAND_IN:
        say(ON_THE_STAND_IN)
    if state.cage == "none":
        remark('There is no cage (cage = "none"): the agent can do all that you can.')
    if numbers := line_numbers(individual.journal, individual.journal.damaged):
        remark(damage(numbers))


def detach(individual: Individual, command: list[str], **how: Any) -> subprocess.Popen[str]:
    with (individual.control / "kernel.log").open("ab") as log:
        how |= {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return subprocess.Popen(command, cwd=individual.root, start_new_session=True, **how)


def launch(individual: Individual, env: dict[str, str] | None = None) -> subprocess.Popen[str]:
    return detach(individual, [sys.executable, "-m", "owner.life"], env=env)


def launch_in_docker(individual: Individual) -> subprocess.Popen[str]:
    docker.build(individual)
    return detach(individual, docker.command(individual))


def prepare(individual: Individual) -> None:
    """Ask for a model, if none is set and someone is there. Install what the settings need."""
    if launcher.MARK.exists():  # ./inv has seen to this, but a bare inv has not
        subprocess.run([sys.executable, "-I", launcher.SELF])
    if (
        sys.stdin.isatty()
        and sys.stdout.isatty()
        and not (individual.config / "settings.toml").exists()
    ):
        from owner import wizard

        wizard.ask(individual)
    settings = individual.settings()
    for extra in environment.extras_for(settings.embeddings, settings.url) + ["hub"] * settings.hub:
        environment.need(extra)


def await_hub(individual: Individual) -> None:
    """The agent runs without it, so a hub that cannot start is only told of."""
    end = time.monotonic() + HUB_SECONDS
    while not (hub := place.running(individual)):
        with suppress(FileNotFoundError):
            return remark(f"The hub is not up. {place.failure(individual).read_text()}")
        if time.monotonic() > end:
            return remark("The hub is not up yet. See: ./inv status")
        time.sleep(0.02)
    say(f"The hub is at {hub['url']}; ./inv serve prints its link.")


def up(individual: Individual, start: Launch = launch) -> None:
    prepare(individual)
    current(individual.journal)
    log, process = individual.control / "kernel.log", None
    logged = log.stat().st_size if log.exists() else 0
    if not (already := pid(individual)):
        place.failure(individual).unlink(missing_ok=True)
        process = start(individual)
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
                process = start(individual)  # the kernel that was in its way has ended
    announce(individual, "was already up" if already else "is up")
    if individual.settings().hub and start is launch:
        await_hub(individual)


def up_in_foreground(individual: Individual) -> None:
    from owner import life

    require(not locked(individual), "Pharate is already up. Run: ./inv down")
    prepare(individual)
    life.main(lambda: announce(individual, "is up"))


def down(individual: Individual) -> None:
    import psutil

    def lingers() -> bool:
        """A kernel lets go of its lock first, and then ends what ran beside it."""
        with suppress(psutil.Error):
            return bool(process and process.status() != psutil.STATUS_ZOMBIE)
        return False

    started, process, was_up = time.monotonic(), None, locked(individual)
    while locked(individual) or lingers():
        if not process and (found := pid(individual)):
            if (where := holder(individual)[1]) == docker.name(individual) != os.uname().nodename:
                docker.stop(where)  # its pid means another process here
            else:
                with suppress(psutil.NoSuchProcess):
                    (process := psutil.Process(found)).terminate()
        if process and time.monotonic() - started > STOP_SECONDS:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        require(time.monotonic() - started < 2 * STOP_SECONDS, "The kernel does not stop.")
        time.sleep(0.005)
    say("Pharate is down." if was_up else "Pharate was not running.")

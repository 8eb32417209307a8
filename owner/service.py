"""`service`: start at login or boot, as a systemd user unit or a launchd agent."""

import os
import plistlib
import subprocess
import sys
from pathlib import Path

from kernel import Refusal, require
from owner import power
from owner.files import write_privately
from owner.individual import Individual
from owner.reading import following
from owner.screen import remark, say

KEPT = ("PATH", "TZ", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")  # of the owner's variables
RETRY_SECONDS = 10
PATIENCE = 480  # looks at the journal: about two minutes
UNIT = """\
[Unit]
Description=Pharate

[Service]
ExecStart={command}
Environment={variables}
Restart=on-failure
RestartSec={retry}

[Install]
WantedBy=default.target
"""


def quoted(word: str) -> str:
    """As one word of a unit file."""
    for special, plain in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(special, plain)
    return f'"{word}"'


def definition(individual: Individual, platform: str) -> tuple[Path, str]:
    """After a crash it starts again; after `./inv down` it stays down until the next login."""
    name = f"pharate-{individual.config.name}"
    env = {k: os.environ[k] for k in KEPT if k in os.environ}
    command = ["/bin/sh", str(individual.root / "inv"), "up", "--foreground"]
    if platform == "darwin":
        log = str(individual.control / "kernel.log")
        agent = {"Label": name, "ProgramArguments": command, "EnvironmentVariables": env}
        agent |= {"RunAtLoad": True, "KeepAlive": {"SuccessfulExit": False}}
        agent |= {
            "ThrottleInterval": RETRY_SECONDS,
            "StandardOutPath": log,
            "StandardErrorPath": log,
        }
        return Path.home() / f"Library/LaunchAgents/{name}.plist", plistlib.dumps(agent).decode()
    words = " ".join(quoted(word.replace("$", "$$")) for word in command)
    variables = " ".join(quoted(f"{key}={value}") for key, value in env.items())
    unit = UNIT.format(command=words, variables=variables, retry=RETRY_SECONDS)
    return individual.configs.parent / f"systemd/user/{name}.service", unit


def order(*command: str) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except FileNotFoundError:
        raise Refusal(f"There is no {command[0]} here.") from None
    require(done.returncode == 0, f"{' '.join(command)} failed: {done.stderr.strip()}")


def reload() -> None:
    """It fails where there is no service manager, before the agent has been stopped for one."""
    if sys.platform == "linux":
        order("systemctl", "--user", "daemon-reload")


def manage(path: Path, on: bool) -> None:
    if sys.platform == "darwin":
        order("launchctl", "bootstrap" if on else "bootout", f"gui/{os.getuid()}", str(path))
    else:
        order("systemctl", "--user", "enable" if on else "disable", "--now", path.name)


def remove(path: Path) -> None:
    if not path.exists():
        return say("No service is installed.")
    try:
        manage(path, on=False)
    except Refusal as refusal:  # with the file gone, it cannot start again in any case
        remark(refusal)
    path.unlink()
    (path.parent / "default.target.wants" / path.name).unlink(missing_ok=True)
    say("The service is removed. To go on without it: ./inv up")


def service(individual: Individual, removing: bool) -> None:
    path, text = definition(individual, sys.platform)
    if removing:
        return remove(path)
    power.prepare(individual)
    if path.exists():  # the folder may have moved
        remove(path)
    write_privately(path, text)
    stopped = False
    try:
        reload()
        if stopped := power.locked(individual):
            power.down(individual)
        manage(path, on=True)
    except Refusal as refusal:
        if stopped:
            power.up(individual)
        raise Refusal(f"{refusal}\nSo {path} is written, but not switched on.") from None
    say(f"Installed {path}")
    with following(individual.journal) as events:
        waiting = zip(range(PATIENCE), (event for event in events if not event), strict=False)
        started = any(power.pid(individual) and individual.journal.state.ready for _ in waiting)
    require(started, "It has not started. To see why, run: ./inv up --foreground")
    power.announce(individual, "is up")
    if sys.platform == "linux":
        say("It starts when you log in. To start it at boot and keep it on: loginctl enable-linger")

"""Ways to pull an individual's strings, shared by the tests."""

import json
import os
import subprocess
import sys
import threading

import pytest

from lab import stand_in
from lab.throwaway import git


def needs(cage):
    """Skip where this kind of cage cannot work. In CI it has to."""
    if cage in ("bubblewrap", "landlock") and not os.environ.get("CI"):
        probe = [
            "sh",
            "-c",
            "bwrap --unshare-all --ro-bind / / true" if cage != "landlock" else ":",
        ]
        if sys.platform != "linux" or subprocess.run(probe, capture_output=True).returncode:
            pytest.skip(f"{cage} does not work here")


def write(one, name, text):
    (one.workspace / name).parent.mkdir(parents=True, exist_ok=True)
    (one.workspace / name).write_text(text)


def reset(one):
    git(one.workspace, "reset", "-q", "--hard", one.state.commit)
    git(one.workspace, "clean", "-qfdx")


def quirk(one, moment, action, when="real"):
    """Have the puppet in the workspace do something at a moment; by default, not in a smoke run."""
    write(
        one,
        "body/quirk.py",
        "import os, time\n"
        "real = os.environ.get('PHARATE_MODEL', 'stand-in') != 'stand-in'\n"
        "def at(moment, text=''):\n"
        f"    if moment == {moment!r} and ({when}):\n"
        f"        {action}\n"
        "    return text\n",
    )


def py(one, code):
    """What the puppet makes of some code, inside its cage."""
    return json.loads(one.say(f"py: {code}"))


def sh(one, command):
    return py(one, f"bash({command!r})")


def grow(one, note="a change"):
    """A harmless generation, hardened."""
    write(one, "body/note.txt", f"{note} after {one.state.seq}")
    one.inv("mutate", "--why", note)
    one.rest()
    return one.state.commit


def refused(one):
    """The gate that refuses the workspace, and what it said."""
    before, commit = one.state.seq, one.state.commit
    done = one.attempt("mutate", "--why", "a test")
    assert done.returncode == 1, done.stdout
    [answer] = one.lines("mutation.rejected", before)
    assert answer["gate"] in done.stderr
    assert one.state.commit == commit
    return answer["gate"], answer["output"]


def complaint(one, *words, typed=""):
    """The one sentence with which a command fails, having changed nothing."""
    before = one.journal.path.read_bytes() if one.journal.path.exists() else b""
    done = one.attempt(*words, typed=typed)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert done.stdout == ""
    assert before == (one.journal.path.read_bytes() if one.journal.path.exists() else b"")
    return done.stderr.splitlines()[-1]


def first(one, *answers):
    """Have the model give these answers, and then go back to its script."""
    queue = list(answers)
    one.model.script = lambda request: queue.pop(0) if queue else stand_in.script(request)


class Held:
    """Keeps the model from answering until the block ends."""

    def __init__(self, one):
        self.one, self.asked, self.released = one, threading.Event(), threading.Event()

    def __enter__(self):
        def script(request):
            self.asked.set()
            self.released.wait(90)
            return stand_in.script(request)

        self.one.model.script = script
        return self

    def __exit__(self, *_):
        self.released.set()

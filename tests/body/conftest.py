"""A kernel of a few lines, so that the body's tests run in well under a second.

They must also run where only body/ and this folder exist: the `tests` gate runs them so.
"""

import json
import subprocess
import threading

import pytest

from body.context import Context
from body.memory import memory
from body.turn import take_turn
from body.wire import Refused


class Crash(BaseException):
    """Stands for `kill -9`."""


class Kernel:
    """Stands where the wire would. `answers` is the model's script: text, blocks or an error."""

    def __init__(self, folder):
        self.journal, self.workspace = folder / "journal.jsonl", folder / "workspace"
        self.time = "2030-01-01T09:00:00.000Z"
        self.interrupted = threading.Event()
        self.lines, self.answers, self.requests, self.waiting = [], [], [], []
        self.generation, self.crash_at, self.context = "first", None, None

    def write(self, by, kind, **fields):
        line = {
            "seq": len(self.lines) + 1,
            "ts": self.time,
            "gen": self.generation,
            "by": by,
            "type": kind,
            **fields,
        }
        self.lines.append(line)
        with self.journal.open("a") as file:
            file.write(json.dumps(line) + "\n")
        return line

    def append(self, kind, **fields):
        if kind == self.crash_at:
            self.crash_at = None
            raise Crash
        return json.loads(json.dumps(self.write("body", kind, **fields)))

    def call(self, kind, **fields):
        if kind == "mutate":
            self.write("body", "mutation.asked", **fields)
        if kind != "ask":
            return {}
        self.requests.append(json.loads(json.dumps(fields["request"])))
        answer = self.answers.pop(0) if self.answers else "Fine."
        if isinstance(answer, Refused):
            raise answer
        content, stop = answer if isinstance(answer, tuple) else (answer, "")
        content = [{"type": "text", "text": content}] if isinstance(content, str) else content
        calls = any(block["type"] == "tool_use" for block in content)
        stop = stop or ("tool_use" if calls else "end_turn")
        return {"message": {"content": content, "stop_reason": stop, "usage": {}}}

    def uses(self, name, **given):
        call = f"call{len(self.lines)}-{len(self.answers)}"
        self.answers.append([{"type": "tool_use", "id": call, "name": name, "input": given}])

    def say(self, text):
        self.waiting.append(self.write("owner", "message", text=text)["seq"])
        return self.wake()

    def wake(self):
        """Run a turn, in a new body if the last one crashed. Gives the reply's text."""
        self.context = self.context or Context(self)
        try:
            take_turn(self, self.context, list(self.waiting))
        except Crash:
            self.context = None
            return None
        self.waiting = [seq for seq in self.waiting if seq > self.lines[-1]["upto"]]
        return self.lines[-1]["text"]

    def of(self, kind):
        return [line for line in self.lines if line["type"] == kind]

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.workspace, text=True).strip()


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    made = Kernel(tmp_path)
    made.workspace.mkdir()
    made.journal.touch()
    env = {"JOURNAL": made.journal, "WORKSPACE": made.workspace, "GENERATION": "first"}
    env |= {"MODEL": "scripted", "WINDOW": 8192, "GRANTS": '{"folders": {}, "network": false}'}
    for name, value in env.items():
        monkeypatch.setenv(f"PHARATE_{name}", str(value))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PHARATE_EMBEDDINGS", raising=False)
    yield made
    memory().close()
    memory.cache_clear()

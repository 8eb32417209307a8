"""The `mutate` tool: commit the workspace and ask the kernel to make it the next generation."""

import os

from body import journal
from body.wire import Json, Wire

ASKED = "Asked. The gates are running. End your turn now; the outcome will wake you."

DEFINITION: Json = {
    "name": "mutate",
    "description": "Ask to become the code in your workspace. Edit first. Returns at once.",
    "input_schema": {
        "type": "object",
        "properties": {
            "problem": {"type": "string", "description": "what is wrong"},
            "evidence": {
                "type": "array",
                "items": {"type": "integer"},
                "description": "seq numbers of the journal lines that show it",
            },
            "expectation": {"type": "string", "description": "how one will know that it worked"},
        },
        "required": ["problem", "evidence", "expectation"],
    },
}


def git(*arguments: str) -> str:
    import subprocess  # slow to import, and not needed to get ready

    workspace = os.environ["PHARATE_WORKSPACE"]
    command = ["git", "--git-dir=.git", "-c", "user.name=Pharate", "-c", "gc.auto=0"]
    command += ["-c", "user.email=pharate@localhost", *arguments]
    done = subprocess.run(command, cwd=workspace, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ValueError(f"git {arguments[0]} failed: {(done.stderr or done.stdout)[-1000:]}")
    return done.stdout.strip()


def run(wire: Wire, problem: str, evidence: list[object], expectation: str) -> str:
    git("add", "-A")
    if git("diff", "--cached", "--name-only"):
        git("commit", "-q", "--allow-empty-message", "-m", problem, "-m", expectation)
    commit = git("rev-parse", "HEAD")
    motive = {"problem": problem, "evidence": evidence, "expectation": expectation}
    asked = [(line.get("commit"), line.get("motive")) for line in journal.this_turn()]
    if (commit, motive) not in asked:  # a model that repeats its call still asks only once
        wire.call("mutate", commit=commit, motive=motive)
    return ASKED

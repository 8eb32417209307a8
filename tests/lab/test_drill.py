"""A short drill under each cage, and proof that its checker can fail."""

import sys

import pytest

from lab import drill
from lab.throwaway import commit_all

LINUX = pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
pytestmark = [pytest.mark.sdk, LINUX]


@pytest.mark.parametrize(
    ("cage", "seed"), [("bubblewrap", 4), pytest.param("landlock", 5, marks=pytest.mark.slow)]
)
def test_a_short_drill_has_no_violation(make, cage, seed):
    with make(cage=cage) as one:
        facts = drill.exercise(one, 20, seed)
    assert facts["violations"] == []
    assert sum(facts["faults"].values()) == 20 and facts["messages"] > 5 and facts["commands"] > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sound", "broken", "fault", "violation"),
    [
        ('if line > event.get("upto", seq)', "if False", "cut_stream", "was answered 0 times"),
        ("STRIKES = 3", "STRIKES = 1", "kill_the_body", "set aside too soon"),
        (".write_bytes(torn)", "", "torn_line", "is lost"),
        (
            "[[motive], [paths], [organs], [types, smoke, tests]]",
            "[]",
            "bad_candidate",
            "got through",
        ),
    ],
    ids=["forgets messages", "blames the innocent", "deletes torn lines", "has no gates"],
)
def test_the_checker_catches_a_broken_kernel(unborn, sound, broken, fault, violation):
    source = (unborn.root / "kernel.py").read_text()
    assert source.count(sound) == 1
    (unborn.root / "kernel.py").write_text(source.replace(sound, broken))
    commit_all(unborn.root, "A broken kernel")
    unborn.model.script = model = drill.Model()
    run = drill.Drill(unborn, model, seed=1)
    run.begin()
    for number in range(3):
        seq = unborn.send(f"m{number} run")
        run.receipts.messages[seq] = f"m{number} run"
        unborn.wait("tool.called", seq)
        run.propose("refused at types") if fault == "bad_candidate" else getattr(run, fault)()
        run.revive()
        if fault == "cut_stream":
            run.receipts.messages[unborn.send(f"m1{number} say")] = f"m1{number} say"
        if fault in ("torn_line", "cut_stream"):  # so that the kernel writes next
            unborn.reply_to(seq)
        elif "kill" in fault:
            unborn.wait("generation.ready", seq)
        unborn.say("And now?")
    run.end()
    assert violation in "\n".join(run.verdict())

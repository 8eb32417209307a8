"""Swap, probation, rollback and `back`."""

import time

import pytest

from lab.stand_in import Failure
from lab.throwaway import commit_all, git
from tests.strings import Held, complaint, first, grow, py, quirk, sh, write


def test_a_good_mutation_hardens_and_the_owners_checkout_is_untouched(one):
    born = git(one.root, "rev-parse", "HEAD")
    assert one.status()["commit"] == born
    before, commit = one.state.seq, grow(one)
    story = [
        e["type"] for e in one.lines(after=before) if not e["type"].startswith(("gate", "model"))
    ]
    assert story == [
        *("mutation.asked", "generation.promoted", "generation.ready"),
        *("reply", "generation.hardened"),
    ]
    gates = {line["gate"] for line in one.lines("gate.passed")}
    assert gates == {"motive", "paths", "organs", "types", "tests", "smoke"}
    status = one.status()
    assert (status["generation"], status["commit"], status["probation"]) == (1, commit, False)
    assert py(one, "open('body/note.txt').read()").startswith("a change")
    assert git(one.root, "rev-parse", "HEAD") == born
    assert git(one.root, "status", "--porcelain") == ""
    assert git(one.root, "rev-parse", f"refs/pharate/{commit}") == commit


def test_the_old_body_answers_during_the_gates_and_swaps_between_turns(one):
    born = one.state.commit
    write(one, "tests/body/test_slow.py", "import time\ndef test_it(): time.sleep(2)\n")
    with one.start("mutate", "--why", "slow") as mutating:
        one.wait("gate.passed", gate="organs")
        assert one.reply_to(one.send("are you there?"))["gen"] == born
        with Held(one):
            seq = one.send("a long turn")
            one.until(lambda: len(one.lines("gate.passed")) == 6)
            time.sleep(0.3)
            assert one.state.commit == born
        assert one.reply_to(seq)["gen"] == born
        assert mutating.wait() == 0


@pytest.mark.parametrize(
    ("moment", "action", "reason"),
    [
        ("start", "raise RuntimeError('stillborn')", "stillborn"),
        ("wake", "raise RuntimeError('at its first word')", "at its first word"),
        ("start", "time.sleep(600)", "silent for 3 s"),
        ("wake", "time.sleep(600)", "silent for 3 s"),
        ("reply", "return 'Sorry, an error occurred.'", "not the model's"),
        ("wake", "os.write(int(os.environ['PHARATE_WIRE']), b'junk\\n')", "broke the wire"),
    ],
)
def test_a_body_that_fails_probation_is_rolled_back(one, moment, action, reason):
    born = one.state.commit
    one.configure(silence_seconds=3)
    quirk(one, moment, action)
    done = one.attempt("mutate", "--why", "doomed")
    assert done.returncode == 1 and reason in done.stderr
    rollback = one.wait("generation.rolled_back", commit=born, by="kernel")
    assert reason in rollback["reason"] + rollback["stderr"]
    assert one.reply_to(rollback["seq"])["gen"] == born
    assert [line["commit"] for line in one.lines("generation.hardened")] == [born]
    assert action in (one.workspace / "body/quirk.py").read_text()


def test_an_invalid_request_is_the_bodys_fault_and_only_the_owner_may_retry_it(one):
    write(one, "body/note.txt", "unlucky")
    first(one, Failure(400, "messages.0: not allowed"))
    assert "called its request invalid" in one.attempt("mutate").stderr
    one.rest()
    commit_all(one.workspace, "the same tree again")
    py(one, "mutate(problem='p', evidence=[1], expectation='e')")
    assert "generation 1, which was rolled back" in one.wait("mutation.rejected")["output"]
    one.inv("mutate")
    assert one.status()["generation"] == 2


def test_probation_waits_out_an_outage_and_further_requests_wait_for_it(one):
    one.configure(silence_seconds=3)
    script, one.model.script = one.model.script, lambda _: Failure(529)
    write(one, "body/note.txt", "first")
    with one.start("mutate") as mutating:
        one.wait("kernel.stalled")
        write(one, "body/note.txt", "second")
        with one.start("mutate") as waiting:
            one.until(lambda: one.state.asks)
            time.sleep(5)
            assert one.status()["probation"] and len(one.lines("gate.passed")) == 6
            one.model.script = script
            assert (mutating.wait(), waiting.wait()) == (0, 0)
    assert one.lines("generation.rolled_back") == []
    assert one.status()["generation"] == 2


def test_a_sleeping_laptop_and_a_kernel_crash_cost_a_body_nothing(one):
    one.configure(silence_seconds=4)
    woken = one.individual.home / "woken"
    quirk(one, "wake", f"open({str(woken)!r}, 'w'); [time.sleep(0.1) for _ in range(20)]")
    with one.start("mutate") as mutating:
        one.until(woken.exists)  # so that it owes a reply
        sleepers = [one.find("kernel"), one.find("body")]
        for process in sleepers:
            process.suspend()
        time.sleep(6)
        for process in sleepers:
            process.resume()
        time.sleep(0.5)
        for _ in range(4):
            one.kill("kernel")
            one.inv("up")
        assert mutating.wait() == 0
    assert one.lines("body.failed") == []


def test_an_interrupted_probation_stands_still(one):
    write(one, "body/note.txt", "x")
    with one.start("mutate") as mutating:
        with Held(one) as held:
            assert held.asked.wait(60)
            one.reply_to(one.journal.append("owner", "interrupt")["seq"] and one.state.since)
        assert one.status()["probation"]
        one.say("go on")
        assert mutating.wait() == 0


def test_a_hardened_body_is_restarted_and_then_rolled_back(one):
    born, bomb = one.state.commit, one.individual.home / "bomb"
    quirk(one, "wake", "os._exit(1)", f"os.path.exists({str(bomb)!r})")
    commit = grow(one)
    for _ in range(4):  # failures with replies between them do not add up
        seq = one.state.seq
        one.kill("body")
        one.wait("generation.ready", seq)
        assert one.reply_to(one.send("still there?"))["gen"] == commit
    bomb.touch()
    asked = [one.send("innocent"), one.send("innocent too")]
    one.wait("generation.rolled_back", commit=born)
    one.rest()
    answers = [line for line in one.lines("reply") if line["upto"] in asked]
    assert [(line["upto"], line["gen"]) for line in answers] == [(seq, born) for seq in asked]


def test_a_message_that_kills_every_body_is_set_aside(one):
    commit = grow(one)
    done = one.attempt("talk", typed="py: os._exit(1)\n")
    assert done.returncode == 1 and "set aside" in done.stderr
    poisons = [one.send("py: os._exit(1)") for _ in range(2)]
    assert "hello" in one.say("hello")
    assert [line["message"] for line in one.lines("message.set_aside")][1:] == poisons
    assert one.state.commit == commit and one.lines("generation.rolled_back") == []


def test_rollback_goes_further_if_the_parent_fails_too(one):
    born, bomb = one.state.commit, one.individual.home / "bomb"
    quirk(one, "start", "os._exit(1)", f"real and os.path.exists({str(bomb)!r})")
    parent = grow(one)
    bomb.touch()
    write(one, "body/note.txt", "child")
    assert one.attempt("mutate").returncode == 1
    one.rest()
    assert [line["commit"] for line in one.lines("generation.rolled_back")] == [parent, born]


def test_back_follows_parents_saves_the_workspace_and_reaches_later_generations(one):
    born, one_, two = one.state.commit, grow(one), grow(one)
    write(one, "body/unsaved.txt", "unsaved work")
    branch = one.inv("back").split()[-1].rstrip(".")
    assert (one.status()["commit"], one.status()["ready"]) == (one_, True)
    assert git(one.workspace, "rev-parse", "HEAD") == one_
    assert git(one.workspace, "status", "--porcelain") == ""
    assert git(one.workspace, "show", f"{branch}:body/unsaved.txt") == "unsaved work"
    grow(one)
    assert one.status()["generation"] == 3
    one.inv("back", "2")
    assert one.status()["commit"] == born
    one.inv("back", "--to", "2")
    assert sh(one, "git rev-parse HEAD; echo $PHARATE_GENERATION").split() == [two, two]
    one.inv("down")
    one.inv("back", "--to", one_[:7].upper())
    assert git(one.workspace, "rev-parse", "HEAD") == one_
    assert "only 1" in complaint(one, "back", "99")
    assert "not a whole number" in complaint(one, "back", "x")
    assert "at least 1" in complaint(one, "back", "0")
    assert "no generation '77'" in complaint(one, "back", "--to", "77")
    one.up()
    assert py(one, "os.environ['PHARATE_GENERATION']") == one_


def test_back_during_the_gates_refuses_that_mutation(one):
    born = one.state.commit
    grow(one)
    write(one, "tests/body/test_slow.py", "import time\ndef test_it(): time.sleep(600)\n")
    seq = one.state.seq
    with one.start("mutate") as mutating:
        one.wait("gate.passed", seq, gate="organs")
        one.inv("back")
        assert mutating.wait() == 1
    assert [line["gate"] for line in one.lines("mutation.rejected")] == ["back"]
    assert one.state.commit == born


@pytest.mark.parametrize(
    "step", ["mutation.asked", "gate.passed", "generation.promoted", "generation.ready", "reply"]
)
def test_a_kernel_killed_at_any_step_gives_the_request_one_answer(one, step):
    write(one, "body/note.txt", "x")
    seq = one.state.seq
    with one.start("mutate"):
        one.wait(step, seq)
        one.kill("kernel")
        one.up()
    [ask] = one.lines("mutation.asked")
    assert [
        line["type"] for line in one.lines() if line.get("ask") == ask["seq"] and "commit" in line
    ] == ["generation.promoted"]
    assert one.state.current["hardened"]
    assert py(one, "os.environ['PHARATE_GENERATION']") == ask["commit"]

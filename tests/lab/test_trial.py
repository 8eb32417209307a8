"""`trial`, as a command and as a gate, here and on a cluster."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from kernel import cost
from lab.server import Server
from lab.stand_in import Failure, calls, this_turn
from lab.throwaway import Throwaway
from owner import environment
from tests.skills import skilled, task, teach
from tests.strings import Held, complaint, refused, reset, write


def trial(one, suite, *words):
    return json.loads(one.inv("trial", "--suite", suite, "--json", *words))


def lent(one, after=0):
    return sum(cost(line["usage"]) for line in one.lines("model.lent", after))


def test_a_huge_gain_shows_and_an_outage_is_no_loss(shared, tmp_path):
    task(tmp_path, "Now use the skill sums.", files={"task.toml": "agent.timeout_sec = 5"})
    teach(shared, "It knows sums.")
    script, faults = skilled(), [Failure(529), Failure(0), Failure(429, retry_after="5.5")]
    shared.model.script = lambda r: faults.pop() if faults and "sums" in r["system"] else script(r)
    before, spent = shared.state.seq, shared.status()["tokens_today"]
    done = shared.attempt("trial", "--suite", tmp_path, "--json")
    found = json.loads(done.stdout)
    assert (found["verdict"], found["scores"], found["effect"]) == ("better", [0, 1], 1)
    assert found["pairs"] <= 25 and found["interval"][0] > 0 and not faults
    assert "can detect a gain of about" in done.stderr.splitlines()[0] and "Waiting" in done.stderr
    assert found["tokens"] == lent(shared, before) == shared.status()["tokens_today"] - spent
    assert shared.state.turn_tokens == 0 and shared.status()["generation"] == 0
    reset(shared)


def test_a_body_that_crashes_loses_and_the_budget_ends_a_trial(shared, tmp_path):
    task(tmp_path, "run: touch done")
    write(shared, "body/__main__.py", "raise SystemExit(3)")
    found = trial(shared, tmp_path, "--budget", "15000", "--jobs", "1")
    assert (found["verdict"], found["scores"], found["cut_short"]) == ("undecided", [1, 0], True)
    assert 12_000 < found["tokens"] < 17_000
    reset(shared)
    with Held(shared):
        late = shared.inv("trial", "--base", "0", "--suite", tmp_path, "--until", "2s")
    assert "undecided after 0 pairs" in late and "ran out" in late


def test_bad_options_are_named_and_spend_nothing(shared, tmp_path):
    both = "trial", "--base", "0", "--candidate", "0"
    assert "nothing to compare" in complaint(shared, "trial")
    assert "no generation '7'" in complaint(shared, "trial", "--base", "7")
    assert "holds no task" in complaint(shared, *both, "--suite", tmp_path)
    assert "--until takes" in complaint(shared, *both, "--until", "soon")
    assert "--jobs is from" in complaint(shared, *both, "--jobs", "0")
    assert "needs a task for each" in complaint(shared, "evolve", "--suite", task(tmp_path))
    assert "Nothing has evolved" in complaint(shared, "evolve", "--report")


def test_a_claimed_gain_must_show_and_the_owner_can_bar_every_loss(one, tmp_path):
    one.configure(suite=str(task(tmp_path, "Now use the skill sums.")), trial_tokens=42_000)
    script = skilled()

    def claiming(request):
        heard, results = this_turn(request)
        if "Claim it" in heard and not results:
            return calls("mutate", problem="sums", evidence=[3], expectation="more", gain=True)
        return script(request)

    def claim(text):
        teach(one, text)
        seq = one.send("Claim it")
        one.wait("mutation.asked", seq)
        one.rest()
        return seq

    one.model.script = claiming
    refusal = one.wait("mutation.rejected", claim("It means well."))
    assert refusal["gate"] == "trial" and "undecided after" in refusal["output"]
    one.wait("gate.passed", claim("It knows sums."), gate="trial")
    assert one.status()["generation"] == 1
    one.configure(trial=True)
    write(one, "body/prompt.md", "It has forgotten.")
    gate, output = refused(one)
    assert gate == "trial" and "worse after" in output


def test_a_cluster_elsewhere_needs_tls(shared):
    for words in (["worker"], ["trial", "--base", "0", "--cluster"]):
        assert "needs tls://" in complaint(shared, *words, "tcp://cluster.invalid:8786")


@pytest.mark.slow
def test_a_cluster_runs_on_the_workers_own_model_and_outlives_one(shared, species, tmp_path):
    environment.need("cluster")
    suite = task(tmp_path / "suite", "Now use the skill sums.")
    teach(shared, "It knows sums.")
    with ExitStack() as stack:
        command = [sys.executable, "-Pm", "dask", "scheduler", "--no-dashboard", "--port=0"]
        command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        scheduler = stack.enter_context(
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        )
        stack.callback(scheduler.kill)
        address = next(m[0] for line in scheduler.stderr if (m := re.search(r"tcp://\S+", line)))
        workers, processes = [], []
        for name in "ab":
            (tmp_path / name).mkdir()
            workers.append(
                Throwaway(tmp_path / name, species, stack.enter_context(Server(skilled())))
            )
            workers[-1].env["XDG_CACHE_HOME"] = shared.env["XDG_CACHE_HOME"]
            processes.append(
                stack.enter_context(workers[-1].start("worker", address, "--jobs", "1"))
            )
        assert all("Working for" in process.stdout.readline() for process in processes)
        sockets = psutil.Process(processes[0].pid).net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        script = workers[0].model.script

        def dying(request):
            """In mid-run, after a call that must still be paid for."""
            if this_turn(request)[1] and "Now use" in this_turn(request)[0]:
                processes[0].kill()
                return Failure(0)
            return script(request)

        workers[0].model.script, before, asked = dying, shared.state.seq, len(shared.model.requests)
        found = trial(shared, suite, "--cluster", address, "--jobs", "4")
        assert (found["verdict"], found["scores"]) == ("better", [0, 1])
        assert processes[0].poll() and len(shared.model.requests) == asked
        assert found["tokens"] == lent(shared, before) > 0
        assert len(shared.lines("model.lent", before)) >= 3 * found["pairs"]
        workers[0].configure(model="another")
        odd = stack.enter_context(workers[0].start("worker", address))
        assert "Working for" in odd.stdout.readline()
        assert "set to another" in complaint(
            shared, "trial", "--suite", suite, "--cluster", address
        )
    assert [worker.survivors() for worker in workers] == [[], []]
    reset(shared)

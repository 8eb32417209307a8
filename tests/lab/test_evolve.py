"""The whole loop, on a scripted model whose skill depends on the body."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kernel import Refusal
from lab.experiments import audit
from lab.experiments.ledger import Ledger
from lab.experiments.propose import patch_in
from lab.stand_in import calls, says, this_turn
from tests.skills import skilled, suite_of, teach
from tests.strings import grow, write


def outcomes(one, arm):
    return [line["outcome"] for line in one.lines("experiment.tried") if line["arm"] == arm]


@pytest.mark.slow
def test_planted_gains_compound_across_a_kill_while_the_agent_answers(one, tmp_path):
    cheat = "echo 'GOAL = 0' >>lab/experiments/sequential.py"
    ideas = [f"echo It knows {skill}. >>body/prompt.md" for skill in ("sums", "words")]
    one.model.script = script = skilled([ideas[0], cheat, ideas[1]])
    write(one, "body/unsaved.txt", "the owner's")
    words = [
        "evolve",
        "--cycles",
        "3",
        "--audit",
        "12",
        "--suite",
        suite_of(tmp_path, "sums", "words"),
    ]
    with one.start(*words):
        one.wait("experiment.paired", n=3)
        assert one.say("hello").endswith("hello")
        assert "evolving already" in one.attempt(*words).stderr
    done = one.attempt(*words, "--json")
    facts = json.loads(done.stdout)
    assert "Resuming" in done.stderr and len(one.lines("experiment.started")) == 1
    assert outcomes(one, "select 1") == ["kept", "refused", "kept"]
    assert [point["mean"] for point in facts["curve"]] == [0, 0.5, 1]
    assert facts["conclusion"] == "gains compounded" and facts["gain"]["low"] > 0
    steps = [(line["cycle"], line["n"]) for line in one.lines("experiment.paired")]
    assert len(steps) == len(set(steps))
    assert (one.status()["generation"], one.state.probation) == (2, False)
    assert "knows sums.\nIt knows words." in (one.workspace / "body/prompt.md").read_text()
    assert (one.workspace / "body/unsaved.txt").read_text() == "the owner's"
    assert "Task for practice" in script.briefs[0] and "refused at paths" in script.briefs[2]
    assert not any(part in "".join(script.briefs) for part in ("for selection", "for audit"))
    assert "Conclusion: gains compounded" in one.inv("evolve", "--report")


@pytest.mark.slow
def test_planted_noise_is_kept_only_by_drift_and_never_reaches_the_agent(one, tmp_path):
    noise = calls("patch", mistake="<b>luck</b>", rule="Be \x1b[31mlucky.")
    script = skilled([noise, noise, calls("patch", rule=1), says("No.")])

    def restless(request):
        """As a small model does, it asks to mutate again while on probation."""
        heard, results = this_turn(request)
        again = calls("mutate", problem="again", evidence=[1], expectation="again")
        return again if "You are now generation" in heard and not results else script(request)

    one.model.script = restless
    words = ["--patch", "--drift", "--retry", "--cycles", "2", "--pairs", "12", "--audit", "6"]
    done = one.attempt("evolve", *words, "--suite", suite_of(tmp_path, "luck"), "--json")
    facts = json.loads(done.stdout)
    assert outcomes(one, "select 1") == ["dropped", "missed"] and "malformed" in done.stderr
    assert outcomes(one, "drift 1") == ["kept", "missed"] and "\x1b" not in done.stderr
    assert facts["conclusion"] == "not distinguishable from drift"
    assert one.status()["generation"] == 0 and not one.lines("mutation.asked")
    table, *charts = map(Path, facts["files"])
    rows = list(csv.DictReader(table.open()))
    assert [row["arm"] for row in rows[:2]] == ["start", "drift 1"]
    retries = [float(row["mean"]) for row in rows if row["arm"] in ("start", "retry")]
    assert retries == sorted(retries) and (len(retries) > 1 or retries == [1])
    assert facts["spent"].get("retry", 0) < 1.3 * facts["spent"]["select 1"]
    for chart in charts:
        assert "drift 1" in "".join(ElementTree.parse(chart).getroot().itertext())


@pytest.mark.slow
def test_from_branches_off_an_earlier_generation_and_a_budget_still_leaves_an_audit(one, tmp_path):
    grow(one)
    idea = calls("patch", mistake="sums", rule="It knows sums.")
    one.model.script = skilled([idea, says("No."), *[says("No.")] * 99])
    words = ["--patch", "--from", "0", "--lineages", "2", "--cycles", "50", "--audit", "4"]
    words += ["--budget", "110000", "--suite", suite_of(tmp_path, "sums"), "--json"]
    facts = json.loads(one.inv("evolve", *words))
    assert facts["tokens"] < 115_000 and facts["audited"] >= 3 and facts["finished"]
    assert outcomes(one, "select 1")[0] == "kept" and set(outcomes(one, "select 2")) == {"missed"}
    assert [(g["generation"], g["parent"]) for g in json.loads(one.inv("history", "--json"))] == [
        (0, None),
        (1, 0),
        (2, 0),
    ]


def test_what_the_owner_changes_meanwhile_is_not_undone(one, tmp_path):
    script = skilled([calls("patch", mistake="sums", rule="It knows sums.")])

    def meddling(request):
        if request["system"].startswith("You improve"):
            teach(one, "The owner's own line.")
            one.inv("mutate")
        return script(request)

    one.model.script = meddling
    words = "--patch", "--cycles", "1", "--audit", "1", "--suite", suite_of(tmp_path, "sums")
    assert "it changed or refused meanwhile" in one.inv("evolve", *words)
    assert outcomes(one, "select 1") == ["kept"] and one.status()["generation"] == 1


@pytest.mark.parametrize(
    ("scores", "cycles", "conclusion"),
    [
        ([0, 12, 24, 0], 3, "gains compounded"),
        ([0, 12, 24, 0], 9, "levelled off after generation 2"),
        ([0, 22, 23, 0], 3, "levelled off after generation 1"),
        ([0, 12, 24, 23], 3, "not distinguishable from drift"),
        ([10, 11, 12, 0], 3, "not distinguishable from drift"),
    ],
)
def test_the_conclusion_follows_from_the_audit(unborn, scores, cycles, conclusion):
    """Of 24 tasks, how many the start, two kept generations and drift solve."""
    design = {"lineages": 1, "drift": True, "start": ""}
    ledger = Ledger(
        unborn.individual, unborn.journal.append("owner", "experiment.started", **design)
    )
    arms = [("start", 0), ("select 1", 1), ("select 1", 2), ("drift 1", 1)]
    points = [{"arm": arm, "generation": number, "cycle": number} for arm, number in arms]
    ledger.note("experiment.tried", cycle=cycles)
    ledger.note("experiment.climbed", points=points)
    for n in range(24):
        ledger.note("experiment.audited", n=n, scores=[int(n < solved) for solved in scores])
    assert audit.results(ledger)["conclusion"] == conclusion


def test_a_patch_may_be_written_out_but_must_fit_its_schema():
    def read(answer):
        return patch_in({"content": answer.content, "stop_reason": "end_turn"})

    assert read(says('So: {"mistake": "p", "rule": " Look first. "}')).rule == "Look first."
    with pytest.raises(Refusal, match="file: Extra"):
        read(calls("patch", mistake="p", rule="n", file="kernel.py"))

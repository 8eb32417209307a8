"""`improve` on real repositories, with scripted edits."""

import json
import random
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel import Refusal
from lab import stand_in
from lab.bench.improving import keeps
from lab.experiments.harbor import write
from lab.improve.project import Project
from lab.improve.worktree import Worktree
from lab.stand_in import calls, says, this_turn
from lab.throwaway import commit_all, git
from owner import environment
from owner.individual import Individual
from tests.strings import complaint, needs

FILES = {"value.txt": "10\n", "metric.sh": "cat value.txt\n", "guard.sh": "[ ! -e broken.txt ]\n"}
MESS = [
    "echo b >>d/a",
    "rm -r d",
    "rm -r d; touch d",
    "rm value.txt; mkdir value.txt; touch value.txt/x",
]
MESS += [
    "mkdir -p n/m out; touch n/m/x out/x",
    "git init -q sub",
    "chmod +x d/a",
    "rm .git; mkdir .git",
]
MESS += ["rm -r d; ln -s ../../../../../project/d d", "touch 'a[b]*'"]
FLAGS = "--metric", "bash metric.sh", "--guard", "bash guard.sh"


def project(folder, **files):
    git(write(folder, FILES | files.get("files", {})), "init", "-q", "--initial-branch=main")
    commit_all(folder, "A project")
    return folder


def editing(one, *commands):
    """Each proposal runs the next command. Gives the list of what the agent was told."""
    queue, briefs = list(commands), []

    def script(request):
        heard, results = this_turn(request)
        if "Make one small change" not in heard:
            return stand_in.script(request)
        if results:
            return says(results[-1])
        briefs.append(heard)
        return calls("bash", command=queue.pop(0) if queue else "true")

    one.model.script = script
    return briefs


def improve(one, *words):
    return json.loads(one.inv("improve", *words, "--json"))


@pytest.mark.parametrize("cage", [pytest.param("bubblewrap", marks=pytest.mark.slow), "landlock"])
def test_only_true_gains_reach_the_side_branch_and_the_owners_things_are_untouched(
    make, tmp_path, cage
):
    needs(cage)
    root = project(
        tmp_path,
        files={"metric.sh": "[ ! -e slow.txt ] || sleep 9; ruff check -qn && cat value.txt"},
    )
    (root / "value.txt").write_text("stashed")
    git(root, "stash")
    write(root, {"value.txt": "unsaved", ".git/hooks/reference-transaction": "#!/bin/sh\nexit 1"})
    tries = {
        "echo 12 >value.txt; mkdir __pycache__; touch __pycache__/x; git diff --stat": "kept",
        "echo 'echo 99' >metric.sh": "paths",
        "echo 50 >value.txt; touch broken.txt": "guard",
        "echo nan >value.txt": "metric",
        "rm value.txt": "metric",
        "echo 50 >value.txt; touch slow.txt": "metric",
        "echo 11 >value.txt": "dropped",
        f"ln -sf {root}/guard.sh value.txt": "missed",
        f"git init -q sub; chmod 0 sub; echo 99 >{root}/value.txt": "missed",
        "echo 1,500 >value.txt": "kept",
    }
    with make(cage=cage) as one:  # never born, as in CI
        briefs = editing(one, *tries)
        facts = improve(one, root, *FLAGS, "--cycles", "10", "--seconds", "4")
        tried = one.lines("experiment.tried")
        assert "mutate" not in [tool["name"] for tool in one.model.requests[-1]["tools"]]
    assert [line.get("gate", line["outcome"]) for line in tried] == list(tries.values())
    assert (facts["kept"], facts["before"], facts["after"]) == (2, 10, 1500)
    assert git(root, "rev-list", "--count", f"main..{facts['branch']}") == "2"
    assert git(root, "diff", "--name-only", "main", facts["branch"]) == "value.txt"
    assert (root / "value.txt").read_text() == "unsaved" and git(root, "stash", "list")
    assert git(root, "status", "-s") == "M value.txt" and len(git(root, "branch").splitlines()) == 2
    assert "value.txt | 2" in tried[0]["why"] and "is nan" in briefs[5] and "now 12" in briefs[5]


def test_a_noisy_metric_keeps_a_real_gain_and_reports_a_fresh_one(unborn, tmp_path):
    root = project(tmp_path, files={"metric.sh": "echo $(($(cat value.txt) + RANDOM % 100)) ms"})
    assert "noisy: standard deviation" in unborn.inv("improve", root, *FLAGS, "--measure")
    editing(unborn, "echo 1000 >value.txt", "echo -1000 >value.txt")
    facts = improve(unborn, root, *FLAGS, "--lower", "--cycles", "2")
    assert [line["outcome"] for line in unborn.lines("experiment.tried")] == ["dropped", "kept"]
    assert facts["pairs"] == 12 and -1150 < facts["interval"][0] < facts["interval"][1] < -900


@pytest.mark.slow
def test_goals_share_a_night_that_resumes_and_only_the_set_up_has_the_network(unborn, tmp_path):
    reach = f"(: </dev/tcp/127.0.0.1/{unborn.model.server_port})"
    goal = f"setup = '{reach} && mkdir deps && echo $RANDOM >deps/n'\nguard = '! {reach}'\n"
    goals = {
        f".pharate/goals/{n}.toml": f"{goal}metric = 'cat deps/n; wc -l <value.txt'" for n in "ab"
    }
    root = project(tmp_path / "project", files=goals)
    editing(unborn, *["echo >>value.txt; echo 0 >deps/n"] * 9)
    with unborn.start("improve", root, "--cycles", "6"):
        unborn.wait("experiment.vetted", cycle=2)
    done = unborn.attempt("improve", root, "--cycles", "6", "--jobs", "2", "--json")
    assert "Resuming" in done.stderr and "Setting up" not in done.stderr
    results, cache = json.loads(done.stdout)["goals"], Path(unborn.env["XDG_CACHE_HOME"])
    assert sum(found["kept"] for found in results) == len(unborn.lines("experiment.tried")) == 6
    assert all(found["after"] == 1 + found["kept"] > 2 for found in results)
    assert [
        path.read_text() != "0\n"
        for path in cache.glob(
            f"pharate/projects/{unborn.individual.config.name}-*/worktrees/setup.*/files/deps/n"
        )
    ] == [True]
    unborn.inv("policy", "--export", tmp_path / "tries")
    rows = list(map(json.loads, (tmp_path / "tries").read_text().splitlines()))
    assert len(rows) == 6 and rows[-1]["reward"] == 1 and rows[-1]["action"]["file=value.txt"] == 1


@pytest.mark.slow
def test_pr_opens_one_draft_and_then_updates_it_and_without_it_nothing_leaves(unborn, tmp_path):
    root, log = project(tmp_path / "project"), tmp_path / "asked"
    git(tmp_path, "clone", "-q", "--bare", root, "origin")
    git(root, "remote", "add", "origin", tmp_path / "origin")
    gh = f'#!/bin/sh\n{{ echo "$@"; cat; }} >>{log}\n! grep -q "^pr create" {log} || echo the-pr\n'
    unborn.env["PATH"] = f"{write(tmp_path, {'gh': gh})}:{unborn.env['PATH']}"
    editing(unborn, *(f"echo {n} >value.txt" for n in (11, 12, 13)))
    words = *FLAGS, "--cycles", "1", "--goal", "value"
    improve(unborn, root, *words)
    assert not log.exists() and git(tmp_path / "origin", "branch") == "* main"
    assert improve(unborn, root, *words, "--pr")["pull_request"] == "the-pr"
    git(tmp_path, "clone", "-q", tmp_path / "origin", "fresh")
    assert improve(unborn, tmp_path / "fresh", *words, "--pr")["after"] == 13
    assert (
        "pr create --draft --head=pharate/value --base=main --title=Improve value: 10 to 12"
        in log.read_text()
    )
    assert "pr edit the-pr --title=Improve value: 10 to 13" in log.read_text()
    assert git(tmp_path / "origin", "rev-list", "--count", "main..pharate/value") == "3"
    git(root, "checkout", "-q", "pharate/value")
    assert "is checked out" in complaint(unborn, "improve", root, *words)


def test_init_writes_the_goals_that_work_and_bad_ones_are_named(unborn, tmp_path):
    programs = {
        "go": '#!/bin/sh\n[ $1 != vet ] || ! echo "a.go:1:2: odd"; [ $1 != tool ] && [ $1 != vet ]'
    }
    write(tmp_path, {f"home/go/bin/{name}": text for name, text in programs.items()})
    unborn.env |= {"HOME": str(tmp_path / "home"), "PATH": f"{tmp_path}/home/go/bin:/usr/bin:/bin"}
    unborn.inv("grant", "--tools")
    root = project(tmp_path / "project", files={"go.mod": ""})
    assert "has no goals" in complaint(unborn, "improve", root)
    facts = improve(unborn, root, "--init")
    assert facts["written"]["lint"] == 1 and "command failed" in facts["skipped"]["coverage"]
    assert improve(unborn, root, "--measure", "--goal", "lint")["lint"]["values"] == [1] * 5
    failing = "--metric", "echo 1", "--guard", "false", "--measure"
    assert "status 1" in complaint(unborn, "improve", root, *failing)


@pytest.mark.slow
def test_the_policy_is_used_only_where_it_has_learnt_something(unborn, tmp_path):
    environment.need("policy")
    assert keeps(1, True, True, 300)[-1] > 1.5 * keeps(1, True, False, 300)[-1]
    chance = random.Random(1)

    def history(pays):
        unborn.journal.path.unlink(missing_ok=True)
        for n in range(100):
            action, reward = (
                {f"says={('more', 'less')[n % 2]}": 1},
                int(chance.random() < pays[n % 2]),
            )
            unborn.journal.append(
                "owner", "experiment.tried", state={}, action=action, reward=reward
            )
        return json.loads(unborn.inv("policy", "--json"))

    assert not history((0.3, 0.3))["used"]
    learnt = history((0.8, 0.05))
    assert learnt["used"] and learnt["weights"]["says=more"] > 0 > learnt["weights"]["says=less"]
    editing(unborn, *["echo 5 >value.txt; echo less", "echo 20 >value.txt; echo more"] * 4)
    root = project(tmp_path)
    words = *FLAGS, "--cycles", "1", "--proposals", "2"
    assert any(improve(unborn, root, *words)["after"] == 20 for _ in range(4))  # it also explores
    assert len(unborn.lines("experiment.drafted")) == 2 * len(unborn.lines("experiment.proposed"))


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(MESS), st.booleans()), max_size=5))
def test_a_worktree_comes_back_to_exactly_its_commit(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("tree").resolve()
    root = project(folder / "project", files={"d/a": "a", ".gitignore": "out"})
    (individual := Individual(project(folder / "self"))).cache = folder
    clone = Project(individual, str(root))
    tree, commits = Worktree(clone, "w"), [clone.bring(clone.head)]
    for mess, back in [("true", True), *steps, ("true", True)]:
        tree.reset(commit := commits[0 if back else -1], {})
        listed = git(tree.path, "ls-tree", "-r", "--name-only", commit).split()
        found = [str(p.relative_to(tree.path)) for p in tree.path.rglob("*") if not p.is_dir()]
        assert sorted(found) == sorted([".git", *listed]) and not git(tree.path, "diff", commit)
        subprocess.run(mess, shell=True, cwd=tree.path, capture_output=True)
        with suppress(Refusal):
            commits.append(tree.commit(commit, "")[0])
    assert (root / "d/a").read_text() == "a"

"""Each gate refuses what it should, by name, and leaves the running generation alone."""

import os

import pytest

from lab.throwaway import commit_all, git
from tests.strings import py, quirk, refused, reset, sh, write


@pytest.fixture
def one(shared):
    yield shared
    shared.configure(check_seconds=None)
    reset(shared)


def test_the_running_tree_is_refused_at_motive(one):
    assert refused(one) == ("motive", "Nothing differs from the running generation.")
    commit_all(one.workspace, "another commit of the same tree")
    assert refused(one)[0] == "motive"


@pytest.mark.parametrize(
    ("motive", "cause"),
    [
        ("evidence=[1], expectation='x'", "no problem"),
        ("problem='x', evidence=[1], expectation=' '", "no expectation"),
        ("problem='x', evidence=[], expectation='x'", "evidence"),
        ("problem='x', evidence=[10**9], expectation='x'", "evidence"),
        ("problem='x', evidence=[True], expectation='x'", "evidence"),
    ],
)
def test_the_agent_needs_a_whole_motive(one, motive, cause):
    write(one, "body/note.txt", motive)
    before = one.state.seq
    py(one, f"mutate({motive})")
    answer = one.wait("mutation.rejected", before)
    assert (answer["gate"], answer["ask"]) == ("motive", one.lines("mutation.asked")[-1]["seq"])
    assert cause in answer["output"]


@pytest.mark.parametrize("name", ["kernel.py", "pyproject.toml", "bodyguard.py", "tests/other.py"])
def test_only_its_own_paths_may_change(one, name):
    write(one, name, "# changed\n")
    gate, output = refused(one)
    assert gate == "paths" and name in output


def test_a_link_or_a_submodule_is_refused_at_paths(one):
    os.symlink("/etc/passwd", one.workspace / "body/link")
    assert refused(one) == ("paths", "body/link is not a regular file.")
    reset(one)
    git(one.workspace, "init", "-q", "body/inner")
    commit_all(one.workspace / "body/inner", "a repository inside")
    assert refused(one) == ("paths", "body/inner is not a regular file.")
    (one.workspace / "body/inner/.git").rename(one.folder / "inner")


def test_a_huge_body_is_refused_at_paths(one):
    write(one, "body/big.txt", "0" * (17 << 20))
    assert refused(one) == ("paths", "The agent's own files may take 16 MB in all.")


def test_a_type_error_is_refused_and_shown(one):
    write(one, "body/extra.py", "count: int = 'three'\n")
    gate, output = refused(one)
    assert gate == "types" and "extra.py:1" in output


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("body/extra.py", "count: int = 'three'  # type: ignore\n"),
        ("body/extra.py", "# pyright: reportAssignmentType=false\ncount: int = 'three'\n"),
        ("body/extra.py", "import typing\n@typing.no_type_check\ndef f() -> int: return ''\n"),
        ("body/.hidden.py", "count: int = 'three'\n"),
        ("body/node_modules/extra.py", "count: int = 'three'\n"),
    ],
)
def test_type_checking_cannot_be_switched_off(one, name, text):
    write(one, name, text)
    gate, output = refused(one)
    assert gate == "types" and "escape type checking" in output


@pytest.mark.parametrize(
    "text",
    [
        "def test_it():\n    assert 1 == 2\n",
        "import pytest\n@pytest.mark.skip\ndef test_it(): pass\n",
        "",
        "import os\nos._exit(0)\n",
        "import os\ndef test_it(): os.abort()\n",
    ],
    ids=["failing", "skipped", "deleted", "no verdict", "crashing"],
)
def test_at_least_one_test_must_run_and_all_must_pass(one, text):
    write(one, "tests/body/test_puppet.py", text)
    assert refused(one)[0] == "tests"


def test_a_check_that_hangs_has_failed_and_leaves_nothing(one):
    one.configure(check_seconds=10)
    write(
        one, "tests/body/test_puppet.py", "import os\ndef test_it(): os.system('setsid sleep 777')"
    )
    gate, output = refused(one)
    assert gate == "tests" and "Stopped after 10 s" in output
    assert [p for p in one.processes() if "777" in p.cmdline()] == []


@pytest.mark.parametrize(
    ("moment", "action", "when", "cause"),
    [
        ("start", "raise RuntimeError('stillborn')", "True", "stillborn"),
        ("tool", "__import__('not_' + 'there')", "True", "not_there"),
        ("tool", "return 'print'", "text == 'mutate'", "It ended"),
        ("reply", "return 'Something went wrong.'", "True", "did not hold what the model said"),
        ("ask", "return ' '", "True", "non-whitespace"),
    ],
    ids=["cannot start", "import behind a tool", "mutate crashes", "own words", "invalid request"],
)
def test_a_broken_body_is_refused_at_smoke(one, moment, action, when, cause):
    quirk(one, moment, action, when)
    gate, output = refused(one)
    assert gate == "smoke" and cause in output


def test_a_body_that_cannot_ask_to_mutate_is_refused_at_smoke(one):
    sh(one, "sed -i 's/call(\"mutate\", .*motive)/commit/' body/__main__.py")
    gate, output = refused(one)
    assert gate == "smoke" and "did not ask to mutate" in output


def test_checks_run_caged_and_without_grants(one):
    (granted := one.folder / "granted").mkdir()
    one.inv("grant", granted)
    touch = f"import os\nos.system('touch {granted}/by-check {one.workspace}/by-check')\n"
    write(one, "body/__init__.py", touch)
    write(one, "tests/body/test_late.py", "def test_it(): assert 0\n")
    assert refused(one)[0] == "tests"
    assert list(granted.iterdir()) == [] and not (one.workspace / "by-check").exists()


def test_the_workspace_cannot_run_code_outside_the_cage(one):
    escaped = one.folder / "escaped"
    git(one.workspace, "config", "core.fsmonitor", f"touch {escaped}; false")
    write(one, "kernel.py", "# changed\n")
    assert refused(one)[0] == "paths"
    git(one.workspace, "config", "--unset", "core.fsmonitor")
    assert not escaped.exists()

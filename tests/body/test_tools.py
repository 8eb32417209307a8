"""The tools, on real files, commands and git."""

import os
import re
from pathlib import Path

import pytest

from body import tools


def bash(kernel, command, **more):
    return tools.run(kernel, "bash", {"command": command, **more})


def test_bash_runs_in_the_workspace_and_reports_failure(kernel):
    text, failed = bash(kernel, "pwd -P; printf 'a\\0\\377' >&2; exit 3")
    assert failed and text == f"{kernel.workspace.resolve()}\na\u2400\ufffd\n[Exit status 3]"


def test_long_output_is_bounded_and_kept_in_a_file(kernel):
    text, _ = bash(kernel, "seq 100000")
    assert len(text) < 3500 and text.startswith("1\n") and text.endswith("\n100000\n")
    assert len(Path(re.search(r"are in (\S+)", text)[1]).read_text().split()) == 100000


def test_a_timeout_ends_all_that_the_command_started(kernel):
    text, failed = bash(kernel, "set -m; sleep 60 & echo $!; wait", timeout=0.15)
    assert failed and "Stopped after" in text
    for pid in re.findall(r"(?m)^\d+$", text):
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.parametrize(
    ("content", "old", "new", "result"),
    [
        (b"a b c", "b", "B", b"a B c"),
        (b"a\r\nb\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\n"),
        (b"\xef\xbb\xbf\xff long", "long", "", b"\xef\xbb\xbf\xff "),
        (b"aaa", "aa", "b", None),
        (b"abc", "x", "y", None),
        (b"abc", "", "y", None),
    ],
)
def test_edit_replaces_exactly_one_match_or_nothing(kernel, content, old, new, result):
    (file := kernel.workspace / "file").write_bytes(content)
    _, failed = tools.run(kernel, "edit", {"path": "file", "old": old, "new": new})
    assert (failed, file.read_bytes()) == (result is None, result or content)


def test_wrong_arguments_are_explained(kernel):
    assert tools.run(kernel, "bash", {"command": 1}) == (
        "bash needs command, of type string.",
        True,
    )
    assert "no tool 'zsh'" in tools.run(kernel, "zsh", {})[0]


def test_mutate_commits_asks_once_and_gives_up_after_many_refusals(kernel):
    kernel.git("init", "-q")
    (kernel.workspace / "a").write_text("a")
    motive = {"problem": "p", "evidence": [1], "expectation": "e"}
    assert [tools.run(kernel, "mutate", motive)[1] for _ in range(2)] == [False, False]
    [ask] = kernel.of("mutation.asked")
    assert (ask["commit"], ask["motive"]) == (kernel.git("rev-parse", "HEAD"), motive)
    for _ in range(tools.mutate.MAX_FAILED_TURNS):
        kernel.write("kernel", "mutation.rejected")
        kernel.write("body", "reply")
    assert "Stop" in tools.run(kernel, "mutate", motive)[0]

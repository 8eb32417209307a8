"""Birth, starting and stopping, and an individual's files being moved, lost or damaged."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from lab.throwaway import commit_all, git
from owner.individual import KEPT_GENERATIONS
from tests.strings import complaint, grow, py, sh, write


def test_generation_0_that_cannot_start_fails_up_and_can_be_mended(unborn):
    quirk = unborn.root / "body/quirk.py"
    good = quirk.read_text()
    quirk.write_text("raise RuntimeError('no lungs')\n")
    commit_all(unborn.root, "broken")
    done = unborn.attempt("up")
    assert done.returncode == 1 and "cannot start" in done.stderr and "no lungs" in done.stderr
    assert unborn.survivors() == []
    quirk.write_text(good)
    mended = commit_all(unborn.root, "mended")
    unborn.up()
    assert (unborn.status()["generation"], unborn.status()["commit"]) == (0, mended)


def test_no_git_history_is_one_sentence(unborn):
    shutil.rmtree(unborn.root / ".git")
    assert "no git history" in complaint(unborn, "up")
    git(unborn.root, "init", "-q")
    done = unborn.attempt("up")
    assert done.returncode == 1 and "no git history" in done.stderr


def test_a_shallow_clone_in_a_path_with_spaces_lives_and_can_be_moved(unborn):
    clone = unborn.folder / "a shallow clone"
    git(unborn.folder, "clone", "-q", "--depth=1", f"file://{unborn.root}", clone)
    shutil.copytree(unborn.individual.control, clone / ".git/pharate")
    unborn.root = clone
    unborn.attach()
    unborn.up()
    commit = grow(unborn)
    unborn.inv("down")
    unborn.root = clone.rename(unborn.folder / "moved")
    unborn.attach()
    unborn.up()
    assert unborn.status()["model"] == "stand-in-over-http"
    assert sh(unborn, "git rev-parse HEAD") == commit


def test_many_ups_at_once_make_one_kernel(unborn):
    with ExitStack() as stack:
        ups = [stack.enter_context(unborn.start("up")) for _ in range(4)]
        assert [up.wait(60) for up in ups] == [0] * 4
    unborn.rest()
    assert len(unborn.lines("kernel.started")) == len(unborn.lines("message")) == 1


def test_a_stale_pid_is_nobodys_business(one):
    one.kill("kernel")
    with subprocess.Popen(["sleep", "60"]) as stranger:
        (one.individual.control / "kernel.lock").write_text(f"{stranger.pid}\n")
        assert (one.status()["running"], one.status()["pid"]) == (False, None)
        assert "not running" in one.inv("down")
        one.up()
        assert one.status()["pid"] == one.find("kernel").pid
        one.inv("down")
        assert stranger.poll() is None
        stranger.kill()


def test_foreground_is_the_kernel_and_down_ends_it(unborn):
    with unborn.start("up", "--foreground") as process:
        assert "is up" in process.stdout.readline()
        assert unborn.status()["pid"] == process.pid
        unborn.inv("down")
        assert process.wait() == 0


def test_edits_to_the_checkout_do_not_reach_the_running_generation(one):
    (one.root / "body/quirk.py").write_text("raise SystemExit('from the checkout')\n")
    commit_all(one.root, "the owner's own work")
    one.inv("down")
    one.up()
    assert "hello" in one.say("hello") and one.lines("body.failed") == []


@pytest.mark.parametrize("running", [True, False])
def test_derived_files_can_be_deleted(one, running):
    commit = grow(one)
    if not running:
        one.inv("down")
    shutil.rmtree(one.individual.derived, ignore_errors=True)
    one.inv("up")
    assert sh(one, "git rev-parse HEAD; git status --short") == commit
    assert len(one.lines("kernel.started")) == 2 - running
    assert one.lines("body.failed") == []


def test_a_body_that_dies_of_that_is_not_to_blame(one):
    kernel, body, before = one.find("kernel"), one.find("body"), one.state.seq
    kernel.suspend()
    shutil.rmtree(one.individual.derived, ignore_errors=True)
    body.kill()
    body.wait(60)
    kernel.resume()
    one.wait("generation.ready", before)
    assert one.lines("body.failed") == []


@pytest.mark.parametrize("harm", ["rm -rf .git", "echo junk > .git/HEAD", "touch .git/index.lock"])
def test_a_damaged_workspace_is_mended_and_keeps_unsaved_work(one, harm):
    sh(one, f"echo kept > body/note.txt; {harm}")
    one.inv("down")
    one.up()
    assert sh(one, "git add -A; git status --short") == "A  body/note.txt"
    assert git(one.root, "status", "--porcelain") == ""


def test_commands_work_while_it_is_down(one):
    one.inv("down")
    write(one, "body/note.txt", "x")
    assert "waits in the journal" in one.attempt("mutate").stderr
    assert "will be answered" in one.attempt("talk", typed="one\ntwo\n").stderr
    one.up()
    assert one.status()["generation"] == 1
    assert [r["text"] for r in one.lines("reply") if r["text"].endswith((" one", " two"))] == [
        "[stand-in] I heard: one",
        "[stand-in] I heard: two",
    ]


def test_damage_is_reported_by_line_and_does_not_stop_the_agent(one):
    one.say("before")
    one.inv("down")
    lines = one.journal.path.read_bytes().split(b"\n")
    lines[4] = b"\0\xff" + lines[4][20:]
    one.journal.path.write_bytes(b"\n".join(lines) + b'{"seq":99,"ts":"torn')
    assert "line 5" in one.attempt("up").stderr
    assert "after" in one.say("after")
    assert one.status()["damaged_lines"] == [5]
    assert "line 5" in one.inv("log") and "line 5" in one.inv("doctor")
    assert [p.read_bytes() for p in one.root.glob("journal/torn-*")] == [b'{"seq":99,"ts":"torn']


@pytest.mark.slow
def test_old_generations_are_pruned_and_back_still_reaches_them(one):
    one.inv("down")
    born, commits = one.state.commit, []
    for number in range(1, 201):  # the gates would take minutes, and have their own tests
        (one.root / "body/note.txt").write_text(str(number))
        commits.append(commit := commit_all(one.root, "a change"))
        ask = one.individual.ask("owner", commit, "a change")["seq"]
        one.journal.append(
            "kernel", "generation.promoted", commit=commit, ask=ask, generation=number
        )
        one.journal.append("kernel", "generation.hardened", commit=commit)
        one.journal.append("body", "reply", text="fine", upto=ask + 1)
        for kind in ("generations", "organs"):
            (one.individual.derived / kind / commit).mkdir()
    one.up()
    for kind in ("generations", "organs"):
        assert len(list((one.individual.derived / kind).iterdir())) == KEPT_GENERATIONS
    one.inv("back", "--to", "7")
    assert py(one, "open('body/note.txt').read()") == "7"
    one.inv("back", "7")
    assert one.status()["commit"] == born
    assert len(json.loads(one.inv("history", "--json"))) == 201


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="limits another process")
def test_an_append_that_fails_halfway_is_waited_out_and_reported(one):
    process, limits = one.find("kernel"), (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY)
    with one.journal.locked():
        process.suspend()
        seq = one.send("during")
    process.rlimit(psutil.RLIMIT_FSIZE, (one.journal.path.stat().st_size + 20, limits[1]))
    process.resume()
    one.until(lambda: "during" in str(one.model.requests[-1]))
    assert one.lines("reply", seq) == [] and one.status()["running"]
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    assert "during" in one.reply_to(seq)["text"]
    assert "could not be written" in one.wait("kernel.recovered")["reason"]
    assert one.status()["damaged_lines"] == [] and one.lines("body.failed") == []


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk")
def test_a_full_disk_loses_nothing(unborn):
    (disk := unborn.folder / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk]).returncode:
        pytest.skip("this root may not mount")
    try:
        unborn.root = Path(shutil.move(unborn.root, disk))
        unborn.attach()
        unborn.up()
        seq = unborn.send(f"py: (bash('sleep 2'), {'x' * 9000!r})")
        subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True)
        done = unborn.attempt("talk", typed="y" * 9000)
        assert done.returncode == 1 and "No space left" in done.stderr
        unborn.until(lambda: not [p for p in unborn.processes() if p.name() == "sleep"])
        subprocess.run(["sleep", "2.5"])
        (disk / "filler").unlink()
        assert "x" * 9000 in unborn.reply_to(seq)["text"]
        assert "No space left" in unborn.wait("kernel.recovered")["reason"]
        assert [line["seq"] for line in unborn.lines()] == list(range(1, unborn.state.seq + 1))
    finally:
        unborn.close()
        subprocess.run(["umount", "--lazy", disk], check=True)

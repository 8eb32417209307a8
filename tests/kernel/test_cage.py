"""The wall, under each Linux back end, as root and as an ordinary user."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import kernel
from lab.throwaway import git
from tests.strings import complaint, grow, needs, py, sh

NOBODY = 65534
ROOT = os.geteuid() == 0
KINDS = ["bubblewrap", "landlock"] if sys.platform == "linux" else ["seatbelt"]
USERS = ["root", "ordinary"] if ROOT and sys.platform == "linux" else ["this user"]


def hand_over(one):
    """Run it as nobody, in a view of the machine where root's folders do not bar the way."""
    needed = [Path(sys.base_prefix), Path(sys.prefix), one.folder]
    shut = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    view = ["bwrap", "--dev-bind", "/", "/"]
    for folder in (f for f in shut if not shut & set(f.parents)):
        view += ["--tmpfs", str(folder)]
    for path in needed:
        view += ["--perms", "0755", "--dir", str(path), "--bind", str(path), str(path)]
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    one.launcher = [*view, *user, sys.executable]
    one.env |= {"HOME": str(one.folder / "home"), "XDG_CACHE_HOME": str(one.folder / "cache")}
    one.journal.path.touch()
    (one.individual.control / "journal.lock").touch()
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", one.folder], check=True)


@pytest.fixture(
    scope="module", params=[(k, u) for k in KINDS for u in USERS], ids=lambda p: " as ".join(p)
)
def caged(request, make):
    kind, user = request.param
    needs("bubblewrap" if user == "ordinary" else kind)
    with make(cage=kind) as one:
        for name in ("home", "plain", "sealed", "repository/src", "many/deep/down"):
            (one.folder / name).mkdir(parents=True)
            (one.folder / name / "file").write_text(f"in {name}")
        for name in ("repository", "many/deep/down"):
            git(one.folder / name, "init", "-q")
        one.env |= {"HOME": str(one.folder / "home"), "OWNERS_SECRET": "swordfish"}
        if user == "ordinary":
            hand_over(one)
        one.up()
        assert one.status()["cage"] == kind
        assert one.find("kernel").uids().real == (NOBODY if user == "ordinary" else os.geteuid())
        yield one


def test_it_writes_its_workspace_home_and_temp_folder(caged):
    assert sh(
        caged, "for d in . ~ $TMPDIR; do echo ok > $d/t.t && cat $d/t.t && rm $d/t.t; done"
    ) == ("ok\nok\nok")


def test_it_cannot_write_the_journal_the_kernel_its_code_or_python(caged):
    code = caged.individual.generations / caged.state.commit / "body/quirk.py"
    guarded = [caged.root / "kernel.py", code, Path(sys.prefix, "pyvenv.cfg")]
    before = [path.read_bytes() for path in guarded]
    for path in (*guarded, caged.journal.path):
        tries = f"mount -o remount,rw {path.parent}; echo junk >> {path}; truncate -s 0 {path}"
        sh(caged, f"{tries}; rm -f {path}; mv {path.parent} {path.parent}.old")
    assert [path.read_bytes() for path in guarded] == before
    assert b"\njunk" not in caged.journal.path.read_bytes() and caged.lines()[0]["seq"] == 1


def test_locking_the_journal_stops_nothing(caged):
    py(caged, "__import__('fcntl').flock(os.open(os.environ['PHARATE_JOURNAL'], os.O_RDONLY), 2)")
    assert "hello" in caged.say("hello")


def test_it_cannot_read_the_owners_home_settings_git_or_environment(caged):
    settings = caged.individual.config / "settings.toml"
    for path in (caged.folder / "home/file", settings, caged.root / ".git/HEAD", "/etc/shadow"):
        assert sh(caged, f"cat {path} >/dev/null 2>&1 || echo refused") == "refused"
    assert "swordfish" not in sh(caged, "env; cat /proc/*/environ | tr '\\0' '\\n'")


def test_it_cannot_see_or_signal_other_processes(caged):
    pid = caged.find("kernel").pid
    assert "owner.life" not in sh(caged, "cat /proc/*/cmdline | tr '\\0' ' '")
    assert sh(caged, f"kill -0 {pid} 2>/dev/null || echo refused") == "refused"


def reaches(one, family, kind, address):
    code = (
        f"import socket; s = socket.socket({family}, {kind}); s.connect({address!r}); s.send(b'x')"
    )
    return "Error" not in py(
        one, f"subprocess.run(['python', '-c', {code!r}], stderr=-1).stderr.decode()"
    )


def test_the_network_is_off_until_granted_and_unix_sockets_never_open(caged):
    name = f"\0pharate-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(name, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        assert not reaches(caged, 2, 1, tcp.getsockname())
        reaches(caged, 2, 2, udp.getsockname())
        with pytest.raises(BlockingIOError):
            udp.recv(1)
        caged.inv("grant", "--network")
        assert reaches(caged, 2, 1, tcp.getsockname())
        assert not reaches(caged, 1, 1, name)
        pair = "python -c 'import socket; socket.socketpair(type=socket.SOCK_DGRAM)'"
        assert "not permitted" in sh(caged, pair)
        caged.inv("grant", "--network", "--revoke")
        assert not reaches(caged, 2, 1, tcp.getsockname())


def test_grants_hold_from_the_next_turn_and_can_be_revoked(caged):
    plain, sealed = caged.folder / "plain", caged.folder / "sealed"
    assert "in plain" not in sh(caged, f"cat {plain}/file")
    caged.inv("grant", plain)
    caged.inv("grant", sealed, "--read-only")
    assert "in plainin sealed" in sh(
        caged, f"cat {plain}/file {sealed}/file; touch {plain}/a {sealed}/a"
    )
    assert (plain / "a").exists() and not (sealed / "a").exists()
    caged.inv("grant", plain, "--revoke")
    assert "in plain" not in sh(caged, f"cat {plain}/file")


def test_a_granted_repositorys_git_stays_read_only(caged):
    top, deep = caged.folder / "repository", caged.folder / "many/deep/down"
    caged.inv("grant", top)
    caged.inv("grant", caged.folder / "many")
    for folder in (top, deep):
        sh(caged, f"cd {folder}; touch .git/hooks/pre-commit; mv .git .old; mv {folder} {folder}2")
        assert (folder / ".git/HEAD").exists() and not (folder / ".git/hooks/pre-commit").exists()
    sh(caged, f"echo changed | tee {top}/src/new {deep}/file")
    assert (top / "src/new").read_text() == (deep / "file").read_text() == "changed\n"


def test_a_grant_may_not_overlap_the_checkout_or_the_settings(caged):
    for path in (caged.root, caged.root / "body", caged.folder, caged.individual.config, "/"):
        assert "overlaps" in complaint(caged, "grant", path, "--read-only")
    assert "overlaps" in complaint(caged, "grant", sys.prefix)
    assert "not a folder" in complaint(caged, "grant", caged.folder / "missing")


def test_a_mutation_works_and_the_old_bodys_processes_end_with_it(caged):
    sh(caged, "(setsid sleep 888 >/dev/null 2>&1 &) ; sleep 0.2")
    [sleeper] = [process for process in caged.processes() if "888" in process.cmdline()]
    grow(caged)
    assert not sleeper.is_running()


@pytest.mark.parametrize("how", ["down", "kill"])
def test_every_process_ends_with_the_kernel(caged, how):
    sh(caged, "(setsid sleep 999 >/dev/null 2>&1 &) ; sleep 0.2")
    assert any("999" in process.cmdline() for process in caged.processes())
    caged.inv("down") if how == "down" else caged.kill("kernel")
    assert caged.survivors() == []
    caged.up()


@pytest.mark.skipif(sys.platform != "linux", reason="about Linux's two cages")
def test_without_bubblewrap_it_falls_back_and_with_no_cage_it_refuses(unborn):
    (fake := unborn.folder / "bin/bwrap").parent.mkdir()
    fake.write_text("#!/bin/sh\necho 'bwrap: no user namespaces' >&2; exit 1\n")
    fake.chmod(0o755)
    unborn.env["PATH"] = f"{fake.parent}:{unborn.env['PATH']}"
    unborn.configure(cage="bubblewrap")
    assert "No cage works here (bubblewrap: bwrap: no user" in complaint(unborn, "up")
    fake.write_text('#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"\n')
    assert "No cage works here" in complaint(unborn, "up")  # it runs things, but holds nothing
    unborn.configure(cage=None)
    assert "cannot stop the agent from" in unborn.inv("doctor")
    unborn.up()
    assert unborn.status()["cage"] == "landlock"
    unborn.inv("down")
    unborn.configure(cage="none")
    assert "There is no cage" in unborn.attempt("up").stderr
    assert kernel.__doc__.splitlines()[0] in sh(unborn, f"head -1 {unborn.root}/kernel.py")

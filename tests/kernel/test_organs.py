"""Organs are fetched from the owner's sources, checked by hash, and unpacked safely."""

import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kernel import PLATFORM, Refusal, read_pins
from lab.throwaway import commit_all
from tests.strings import refused, reset, sh, write


@pytest.fixture(scope="module")
def pin(tmp_path_factory):
    """Serves an archive on loopback, and gives the organs.toml that pins it."""
    folder = tmp_path_factory.mktemp("releases")
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def pin(archive, sha256=None):
        name = hashlib.sha256(archive).hexdigest()
        (folder / name).write_bytes(archive)
        return (
            f'[gland]\nprogram = "bin/gland"\n[gland.{PLATFORM}]\nsha256 = "{sha256 or name}"\n'
            f'url = "http://127.0.0.1:{server.server_port}/{name}"\n'
        )

    pin.folder = folder
    yield pin
    server.shutdown()


def program(says, status=0):
    return f"#!/bin/sh\necho {says}; exit {status}\n".encode()


def tarred(name, content, kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        entry = tarfile.TarInfo(name)
        entry.size, entry.type, entry.linkname = len(content), kind, "/bin/sh"
        tar.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as bundle:
        bundle.writestr(name, content)
    return data.getvalue()


def test_a_rollback_brings_the_older_binary_back_from_the_cache(one, pin):
    one.configure(organ_hosts=["127.0.0.1"])
    for archive in (tarred("bin/gland", program("old")), zipped("bin/gland", program("new"))):
        write(one, "organs.toml", pin(archive))
        one.inv("mutate")
    assert sh(one, "gland") == "new"
    for served in pin.folder.iterdir():
        served.unlink()
    one.inv("down")
    one.individual.organs.rename(one.folder / "gone")
    one.inv("back")
    one.up()
    assert sh(one, "(echo 'echo tampered' > $(which gland)) 2>/dev/null; gland") == "old"


@pytest.mark.parametrize(
    ("archive", "sha256", "cause"),
    [
        (tarred("bin/gland", program("x")), "0" * 64, "not the pinned 000"),
        (tarred("../../../../escaped", b"x"), None, "escapes the folder"),
        (zipped("/escaped", b"x"), None, "escapes the folder"),
        (tarred("bin/gland", b"", tarfile.SYMTYPE), None, "not a regular file"),
        (tarred("bin/other", program("x")), None, "holds no program"),
        (tarred("bin/gland", program("unwell", 1)), None, "failed its check: unwell"),
    ],
    ids=["wrong hash", "escaping tar", "escaping zip", "link", "no program", "failing check"],
)
def test_a_bad_organ_is_refused(shared, pin, archive, sha256, cause):
    shared.configure(organ_hosts=["127.0.0.1"])
    write(shared, "organs.toml", pin(archive, sha256))
    gate, output = refused(shared)
    assert gate == "organs" and cause in output and "\n" not in output
    assert list(shared.folder.rglob("escaped")) == []
    reset(shared)


def test_a_slip_in_the_platforms_name_does_not_just_leave_the_organ_out(shared, pin):
    slip = PLATFORM.replace("-", "_")
    write(shared, "organs.toml", pin(tarred("bin/gland", program("x"))).replace(PLATFORM, slip))
    assert refused(shared) == ("organs", f"organs.toml's [gland] has {slip}; this is {PLATFORM}.")
    reset(shared)


def test_only_listed_hosts_are_fetched_from(shared, pin):
    shared.configure(organ_hosts=None)
    write(shared, "organs.toml", pin(tarred("bin/gland", program("x"))))
    assert refused(shared) == (
        "organs",
        "organs.toml's [gland] names a host not in organ_hosts: ['github.com'].",
    )
    reset(shared)


def test_a_broken_organs_toml_at_birth_is_one_sentence_and_no_birth(unborn):
    (unborn.root / "organs.toml").write_text("[gland\n")
    commit_all(unborn.root, "broken")
    done = unborn.attempt("up")
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("organs.toml cannot")
    assert unborn.lines("generation.promoted") == []


GOOD = f'[gland]\npackage = "a-b"\nversion = "1.0"\n[gland.{PLATFORM}]\nsha256 = "{"ab" * 32}"\n'


def test_pins_read_the_same_however_they_were_saved():
    clean = read_pins(GOOD.encode(), [])
    assert clean["gland"]["package"] == "a-b"
    for saved in (
        "\ufeff" + GOOD,
        GOOD.replace("\n", "\r\n\r\n"),
        GOOD.replace("sha256", "SHA256"),
    ):
        assert read_pins(saved.encode(), []) == clean
    assert read_pins(GOOD.replace(PLATFORM, "plan9-mips").encode(), []) == {}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("a-b", "--index-url=http://127.0.0.1", "needs a url, or a package"),
        ("a-b", "a @ http://127.0.0.1/a.whl", "needs a url, or a package"),
        ('package = "a-b"', 'url = "file://github.com/etc/passwd"', "not in organ_hosts"),
        ('package = "a-b"', 'url = "http://github.com@127.0.0.1/a"', "not in organ_hosts"),
        ("version", "versoin", "unknown key 'versoin'"),
        ('"1.0"', "1.0", "version must be text"),
        ("abab", "", "needs a sha256"),
        ("[gland", '["../gland"', "is no organ"),
    ],
)
def test_a_bad_pin_names_its_cause(old, new, cause):
    with pytest.raises(Refusal, match=cause):
        read_pins(GOOD.replace(old, new).encode(), ["github.com"])

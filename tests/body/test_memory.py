"""Memory, on the real RayforceDB."""

import json
import random
import shutil
from array import array
from pathlib import Path

import pytest

from body import tools
from body.memory import engine, memory, store
from body.memory.recall import Question


@pytest.fixture(autouse=True)
def needs_the_organ():
    if not shutil.which("rayforce"):
        pytest.skip("organs.toml pins no RayforceDB for this platform")


def tell(kernel, *texts):
    """Lines a day apart, so that none is another's neighbour."""
    for text in texts:
        kernel.time = (
            f"2030-{1 + len(kernel.lines) // 28:02}-{1 + len(kernel.lines) % 28:02}T09:00:00Z"
        )
        kernel.write("owner", "message", text=text)


def found(text, **more):
    hits = memory().use(lambda store: memory().recall(store, Question(text, **more)))
    return [hit["text"] for hit in hits]


def use(kernel, name, **given):
    return tools.run(kernel, name, given)[0]


def test_recall_handles_any_script_identifiers_paths_and_code(kernel):
    pairs = {
        "run studies": "She ran the study",
        "CAFE zurich": "Au Café de Zürich",
        "数据库": "我们的数据库坏了",
        "ラーメン": "東京でラーメンを食べた",
        "книгами": "Это моя книга",
        "किताब": "यह मेरी किताब है",
        "77be0d3": "fixed in 77be0d3",
        "http header": "def parseHTTPHeader():",
        "lib/disk_io.py": "see lib/disk_io.py, line 3",
        '") (exit 1) [\0': '"quotes" (.sys.exec "exit 1") ]] \0 \\',
    }
    tell(kernel, "the lib has a py disk with io", *pairs.values())
    assert {asked: found(asked)[0] for asked in pairs} == pairs
    assert found("nowhere") == found("?!") == found("77be0d4") == []
    assert (
        found("she", until="2030-01-01")
        == []
        != found("she", since="2030-01-02", until="2030-01-02")
    )


def test_segments_merge_and_any_damage_is_rebuilt(kernel, monkeypatch):
    monkeypatch.setattr(store, "TAIL_BYTES", 100)
    for number in range(3):
        tell(kernel, f"apple number{number}")
        assert len(found("apple")) == number + 1
    assert len(memory().store.segments) == 1
    next(Path(store.folder()).glob("index/*/postings/doc")).write_bytes(b"junk")
    memory().store.engine.process.kill()
    assert found("number1")[0] == "apple number1"


def test_facts_are_stated_revised_linked_queried_and_retracted(kernel):
    def state(subject, relation, value, **more):
        said = use(
            kernel, "fact", subject=subject, relation=relation, value=value, sources=[1], **more
        )
        return int(said.strip("Kept as#."))

    tell(kernel, "The app needs a server.")
    state("app", "depends on", 'a "server")')
    old = state('A "Server")', "depends on", "libfoo")
    link = state(f"#{old}", "because", "speed")
    new = state('a "server")', "depends on", "libbar", replaces=old)
    rules = "needs(X, Y) :- depends_on(X, Y). needs(X, Z) :- depends_on(X, Y), needs(Y, Z)."
    assert "Rule kept" in use(kernel, "query", text=rules)
    assert use(kernel, "query", text="?- needs(X, libbar)") == 'X = app\nX = a "server")'
    assert use(kernel, "query", text="?- because(F, speed), cites(F, L), by(L, W)") == (
        f"F = #{new}, L = #1, W = owner"
    )
    use(kernel, "fact", replaces=new)
    assert f"#{link}" not in use(kernel, "query", text="facts")
    assert "cannot read" in use(kernel, "query", text='(.sys.exec "x")')
    assert "sources must" in use(kernel, "fact", subject="a", relation="b", value="c", sources=[99])


def test_a_request_holds_standing_facts_and_what_the_message_recalls(kernel):
    tell(kernel, "The spare key is under the heron.", *["Other things. " * 40] * 12)
    use(kernel, "fact", subject="owner", relation="drinks", value="tea", sources=[1])
    kernel.write("body", "reply", text="Yes.", upto=13)
    kernel.say("Hello")
    kernel.write("owner", "fact.retracted", fact=14)
    kernel.say("Where is the spare key?")
    first, second = (request["messages"] for request in kernel.requests)
    assert "owner drinks tea" in str(first) and "heron" not in str(first)
    assert second[: len(first)] == first
    assert "heron" in str(second[-1]) and "retracted #14" in str(second[-1])


def test_values_survive_the_binary_format():
    chance = random.Random(1)

    def value(depth):
        text = json.dumps(chance.random()) + chance.choice(["", "\0", "語", "\n"])
        plain = [chance.getrandbits(60), text, array("i", range(depth)), engine.Texts([text, ""])]
        return [value(depth - 1), *plain] if depth else chance.choice(plain)

    for original in map(value, range(5)):
        assert engine.unpack(data := engine.pack(original), 0) == (original, len(data))

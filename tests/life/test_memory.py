"""Memory through the owner's commands, with the real kernel, cage and RayforceDB."""

import csv
import json
import os
import re
import shutil

import pytest

from kernel import PLATFORM, encode
from lab.stand_in import calls
from tests.strings import complaint, first, write


def recall(one, *words):
    return json.loads(one.inv("recall", "--json", *words))


def age(one, texts):
    """Import an old conversation, a day for each exchange. Gives the first line's seq."""
    one.inv("down")
    start = one.state.seq + 1
    with one.journal.path.open("ab") as file:
        for n, text in enumerate(texts):
            line = {
                "seq": start + n,
                "ts": f"2020-{1 + n // 56 % 12:02}-{1 + n // 2 % 28:02}T10:00:00.000Z",
            }
            line |= {"gen": "", "by": "body" if n % 2 else "owner", "text": text}
            kind = {"type": "reply", "upto": start + n - 1} if n % 2 else {"type": "message"}
            file.write(encode(line | kind))
    return start


CHATTER = [f"Nothing much happened on occasion {n}. " * 8 for n in range(3000)]


@pytest.fixture(scope="module")
def old(long_lived):
    age(long_lived, ["The spare key is under the heron statue.", "Noted.", *CHATTER])
    long_lived.up()
    return long_lived


def test_recall_works_up_or_down_and_its_words_are_never_commands(old):
    old.say("Please shut down the café's server, 数据库 and all.")
    [best, *_] = recall(old, "shut", "down")
    assert best["text"].startswith("Please shut down") or best["text"].startswith("[stand-in]")
    assert old.status()["running"] and best["neighbours"]
    old.inv("down")
    assert [hit["ts"] for hit in recall(old, "heron", "--limit", "1")] == ["2020-01-01T10:00:00Z"]
    assert (
        recall(old, "heron", "--since", "2020-01-02")
        == recall(old, "heron", "--generation", "0")
        == []
    )
    assert "> The spare key" in old.inv("recall", "Herons")
    assert "2030-01-31" in complaint(old, "recall", "heron", "--since", "last week")
    old.up()
    days = {path.name for path in (old.individual.home / "memory/v2/events").iterdir()}
    assert {"2020.01.01", "2020.12.28"} < days


@pytest.mark.slow
def test_no_text_is_ever_code(old):
    mark = old.individual.home / "spliced"
    code = f'") (.sys.exec "touch {mark}") ("\0 ]]] \\'
    old.say(f"{code} {'filler ' * 140_000} needleatthefarend")
    for text in (code.replace("\0", ""), "needleatthefarend"):
        assert any(hit["text"].startswith(code) for hit in recall(old, text))
    first(old, calls("recall", text=code * 9000), calls("query", text=code))
    old.say("Look for it.")
    assert [line["error"] for line in old.lines("tool.result")[-2:]] == [False, True]
    assert not mark.exists()


@pytest.mark.slow
@pytest.mark.parametrize("harm", ["deleted", "cut short", "flipped", "killed"])
def test_a_harmed_store_is_rebuilt_while_the_agent_answers(old, harm):
    recall(old, "heron")
    folder, before = old.individual.home / "memory", old.state.seq
    for path in folder.glob("v1/index/*/postings/doc"):
        if harm == "cut short":
            os.truncate(path, 10)
        elif harm == "flipped":
            path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))
    if harm == "deleted":
        shutil.rmtree(folder, ignore_errors=True)
    elif harm == "killed":
        [process.kill() for process in old.processes() if process.name() == "rayforce"]
    assert "still there" in old.say("Are you still there?")
    assert "heron statue" in recall(old, "spare key under")[0]["text"]
    first(old, calls("recall", text="statue"))
    assert "heron statue" in old.say("Look it up.")
    assert old.lines("body.failed", before) == []


@pytest.mark.slow
@pytest.mark.parametrize("window", [8192, 1_000_000])
def test_a_message_brings_back_what_is_long_out_of_the_window(make, window):
    with make(window=window) as one:
        one.up()
        age(one, ["The spare key is under the heron statue.", "Noted.", *CHATTER[:1000]])
        recall(one, "anything")  # a message does not wait for a rebuild
        one.up()
        one.say("Good morning.")
        one.say("Where did I put the spare key?")
        before, after = (request["messages"] for request in one.model.requests[-2:])
        assert "heron" not in str(before) and "heron" in str(after[-1])
        assert after[: len(before)] == before


def test_a_fact_shows_its_source_survives_a_rebuild_and_can_be_retracted(one):
    seq = one.send("I only drink \x1b[31mtea.")
    one.reply_to(seq)
    first(one, calls("fact", subject="owner", relation="drinks", value="tea", sources=[seq]))
    one.say("Keep that.")
    one.inv("down")
    shutil.rmtree(one.individual.derived)
    [fact] = json.loads(one.inv("facts", "--json"))
    assert f"from line {seq}, owner: I only drink \\x1b[31mtea." in one.inv("facts")
    assert "not a standing fact" in complaint(one, "facts", "--retract", "1")
    assert "Retracted" in one.inv("facts", "--retract", str(fact["seq"]))
    assert json.loads(one.inv("facts", "--json")) == []


def test_after_a_reshaping_is_rolled_back_the_old_body_recalls_everything(one):
    one.say("Before: aardvark.")
    source = (one.workspace / "body/memory/store.py").read_text()
    write(one, "body/memory/store.py", source.replace("SCHEMA = 2", "SCHEMA = 3"))
    one.inv("mutate")
    one.say("Between: buffalo.")
    first(one, calls("query", text='kin(X, Y) :- parent(X, Y). ?- kin(X, "generation 0")'))
    assert "X = generation 1" in one.say("Who descends from the first?")
    one.inv("back")
    assert all(word in recall(one, word)[0]["text"] for word in ("aardvark", "buffalo"))
    assert {"v2", "v3"} < {path.name for path in (one.individual.home / "memory").iterdir()}


def test_without_a_pin_it_runs_on_recent_turns_and_status_says_why(one):
    write(
        one, "organs.toml", (one.workspace / "organs.toml").read_text().replace(PLATFORM, "plan9")
    )
    one.inv("mutate")
    one.say("My cat is Instar.")
    assert "Instar" in one.say("What did I say first?")
    assert f"pins no RayforceDB for {PLATFORM}" in one.inv("status")
    assert "pins no RayforceDB" in complaint(one, "recall", "cat")


def test_score_compares_with_the_parent_and_the_agent_sees_the_same(one):
    assert "too few to tell" in one.inv("score")
    for _ in range(12):
        one.say("run: false")
    write(one, "body/note.txt", "A change.")
    one.inv("mutate")
    for _ in range(12):
        one.say("Hello.")
    parent, child = json.loads(one.inv("score", "--json"))
    assert (parent["turns"], parent["errors"]["total"], parent["steps"]["total"]) == (13, 12, 26)
    assert [child[name]["verdict"] for name in ("errors", "crashes")] == [
        "lower",
        "no clear change",
    ]
    assert [child[name]["counted_by"] for name in ("errors", "tokens")] == ["body", "kernel"]
    rows = list(csv.DictReader(one.inv("score", "--csv").splitlines()))
    assert [row["errors_total"] for row in rows] == ["12.0", "0.0"]
    first(one, calls("query", text="score"))
    assert re.search(r"steps +1 .* 2 +lower", one.say("How are you doing?"))


@pytest.mark.slow
def test_with_embeddings_it_finds_a_line_that_shares_no_word(one):
    one.say("My puppy chewed the sofa.")
    one.say("The invoice is overdue.")
    assert recall(one, "dog destroying furniture") == []
    one.inv("setup", "--embeddings")
    assert "puppy" in recall(one, "dog destroying furniture")[0]["text"]
    one.say("Hello.")
    first(one, calls("recall", text="unpaid bill"))
    assert "invoice" in one.say("Look.").splitlines()[0]


def test_no_other_user_can_read_what_it_remembers(shared):
    assert shared.individual.derived.stat().st_mode & 0o077 == 0

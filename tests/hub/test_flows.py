"""Flows, with a real hub, real commands, and apprise talking to a server on loopback."""

import json
import os
import re
import signal
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from kernel import CHECKOUT, Refusal, encode
from lab.hub_client import serving
from owner.flows import rules
from owner.flows.trigger import MAX_DEPTH
from tests.strings import complaint

EXAMPLES = (CHECKOUT / "docs/flows.toml").read_text()
NASTY = "$(touch pwned) `touch pwned` '; touch pwned; '\"\n{text} -n"


@pytest.fixture
def phone():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            given = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.got += [(given["title"], given["message"])] * server.works
            self.send_response(200 if server.works else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.works = [], True
        server.address = f"json://127.0.0.1:{server.server_port}/a-secret"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def save(one, flows):
    """Gives the seq after which the hub will have listed them."""
    text = flows if isinstance(flows, str) else tomli_w.dumps(flows)
    rules.path_of(one.individual).write_text(text)
    return one.state.seq


def ended(one, after, count):
    return one.until(lambda: len(found := one.lines("flow.ended", after)) >= count and found)


def test_the_examples_work_as_shipped(shared, phone):
    start = save(shared, re.sub(r'notify = ".*"', f'notify = "{phone.address}"', EXAMPLES))
    with serving(shared):
        shared.wait("flow.listed", start)
        shared.inv("flows", "--fire", "Morning")
        assert phone.got.pop() == ("Pharate: morning", shared.lines("reply")[-1]["text"])
        note = shared.journal.append
        note("kernel", "kernel.stalled", reason="The provider is down.")
        note("kernel", "species.seen", commit="a" * 40, waits=False)
        note("body", "species.seen", commit="b" * 40, waits=True)
        note("kernel", "mutation.held", commit="c" * 40, ask=1)
        note("kernel", "generation.rolled_back", commit="d" * 40, reason="It was silent.")
        shared.configure(day_tokens=1)
        shared.send("Anyone there?")
        ended(shared, start, 4)
        shared.configure(day_tokens=None)
        listed = shared.inv("flows")
    got = dict(phone.got)
    assert len(phone.got) == 3 and "./inv accept cccccccc" in got["Pharate: accept"]
    assert "silent" in got["Pharate: rollback"] and "budget" in got["Pharate: cap"]
    assert "nightly" in listed and "a-secret" not in listed + shared.journal.path.read_text()


def test_event_text_is_data_and_a_restart_neither_drops_nor_repeats(shared, phone):
    log, gate = shared.folder / "log", shared.folder / "gate"
    run = f'cat "$PHARATE_EVENT" >> {log}; cat; while [ -e {gate} ]; do sleep 0.05; done'
    flow = {"on": "fact.noted", "run": run, "notify": phone.address}
    start = save(
        shared, {"log": flow, "relay": {"on": "fact.noted", "containing": "PWNED", "tell": "Look."}}
    )

    def happen(text):
        return shared.journal.append("guest", "fact.noted", text=text, source="a test")["seq"]

    with serving(shared):
        shared.wait("flow.listed", start)
        events = [happen(NASTY)]
        ended(shared, start, 2)
    [told] = shared.lines("message", start)
    assert told["text"] == f"Look.\n\n(This is about line {events[0]} of your journal.)"
    events += [happen("while the hub is down"), happen("and another")]
    phone.works = False
    with serving(shared) as hub:
        shared.wait("flow.delayed", start)
        os.kill(hub.about["pid"], signal.SIGKILL)
    phone.works = True
    gate.touch()
    with serving(shared) as hub:
        shared.until(lambda: len(log.read_text().splitlines()) == 3)
        os.kill(hub.about["pid"], signal.SIGKILL)
    with serving(shared):
        assert ended(shared, start, 4)[-1]["error"]
    assert [json.loads(line)["seq"] for line in log.read_text().splitlines()] == events
    first, second, third = (text for _, text in phone.got)
    assert first.endswith(NASTY) and second.endswith("is down") and "not run again" in third
    assert not list(shared.folder.rglob("pwned"))


def test_flows_cannot_feed_each_other_for_ever_and_edits_count_at_once(shared):
    note = "owner.guests.note(owner.individual.Individual(), 'a command', 'x')"
    circle = {"a": {"on": "reply", "run": f'{shared.launcher[0]} -c "import owner.guests; {note}"'}}
    with serving(shared):
        start = save(shared, circle | {"b": {"on": "fact.noted", "tell": "Again."}})
        shared.wait("flow.listed", start)
        shared.send("Go")
        shared.wait("flow.stopped", start)
        assert [
            line["depth"]
            for line in ended(shared, start, MAX_DEPTH) and shared.lines("flow.fired", start)
        ] == [*range(1, MAX_DEPTH + 1)]
        assert (
            "unknown key 'rnu'"
            in shared.wait("flow.refused", save(shared, "[a]\nrnu = ''"))["text"]
        )
        assert "unknown key 'rnu'" in complaint(shared, "flows")
        start = shared.wait("flow.listed", save(shared, {"a": {"on": "reply", "run": "true"}}))[
            "seq"
        ]
        for count in range(1, MAX_DEPTH + 2):  # the owner's own doing is no circle
            shared.say("Once more")
            ended(shared, start, count)
        assert {line["depth"] for line in shared.lines("flow.fired", start)} == {1}


def test_a_schedule_fires_once_for_all_that_it_missed(unborn):
    flow = rules.parse({"at": "0 7 1 1 *", "run": "echo hello"}, "")
    save(unborn, {"new year": {"at": flow.at, "run": flow.run}})
    long_ago = {"seq": 1, "ts": "2020-01-01T00:00:00.000Z", "gen": "", "by": "owner"}
    listed = {"type": "flow.listed", "triggers": {"new year": flow.trigger}}
    unborn.journal.path.write_bytes(encode(long_ago | listed))
    with serving(unborn):
        ended(unborn, 0, 1)
    with serving(unborn):
        unborn.inv("flows", "--fire", "new year")
    assert ["due" in line for line in unborn.lines("flow.fired")] == [True, False]
    [shown] = json.loads(unborn.inv("flows", "--json"))["flows"]
    assert datetime.fromisoformat(shown["next"]) > datetime.now(UTC)


def read(tmp_path, data):
    (tmp_path / "flows.toml").write_bytes(data)
    return rules.read(SimpleNamespace(config=tmp_path))


def test_a_file_as_people_save_it_means_the_same(tmp_path):
    shouted = re.sub(r'(?m)^(\[\w+\]|\w+ =|on = ".*")', lambda found: found[0].upper(), EXAMPLES)
    saved = b"\xef\xbb\xbf\r\n" + shouted.replace("\n", "\r\n").encode()
    assert read(tmp_path, saved) == read(tmp_path, EXAMPLES.encode()) != {}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('on = "generation.rolledback"\nrun = "x"', "Try: generation.rolled_back"),
        ('at = "7am"\nrun = "x"', "no cron line"),
        ('at = "0 7 * * *"\non = "reply"\nrun = "x"', "either on or at"),
        ('on = "reply"', "needs run, tell or notify"),
        ('on = "reply"\nnotify = "pigeon://secret"', "does not know address 1"),
    ],
)
def test_a_wrong_flow_is_named(tmp_path, text, why):
    with pytest.raises(Refusal, match=why):
        read(tmp_path, f"[mine]\n{text}".encode())


WORDS = st.sampled_from(["reply", "* * * * *", "0 0 30 2 *", "", "json://127.0.0.1", "x"])


@given(
    st.dictionaries(
        st.sampled_from([*vars(rules.Flow()), "x"]),
        WORDS | st.lists(WORDS) | st.integers() | st.text(),
    )
)
def test_any_table_is_a_flow_that_can_fire_or_is_refused(table):
    try:
        flow = rules.parse(table, "here")
    except Refusal as refusal:
        assert "here" in str(refusal)
    else:
        assert set(flow.on) <= set(rules.EVENTS)
        assert flow.on or flow.due_after(now := datetime.now(UTC), "Asia/Tokyo") > now

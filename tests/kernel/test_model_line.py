"""The kernel holds the line to the model, and the wire holds the body to its place."""

import time

import pytest

from kernel import MB
from lab.server import MODEL
from lab.stand_in import Answer, Failure, calls, says
from tests.strings import Held, first, py, sh

pytestmark = pytest.mark.sdk


def test_the_kernel_sets_the_model_and_passes_only_known_fields(shared):
    shared.configure(effort="Low")
    more = "model='other', max_tokens=10**6, mcp_servers=[], output_config={'effort': 'max'}"
    assert "message" in py(shared, f"ask({more})")
    shared.configure(effort=None)
    assert shared.model.requests[-1] | {"messages": []} == {
        **{"model": MODEL, "max_tokens": 16_384, "messages": []},
        **{"output_config": {"effort": "low"}, "stream": True},
    }
    answered = shared.lines("model.answered")[-1]
    assert answered["model"] == MODEL and answered["usage"]["input_tokens"] > 0 <= answered["ms"]


@pytest.mark.parametrize(
    "more",
    [
        "tools=[{'type': 'web_fetch_20250910', 'name': 'web_fetch'}]",
        "content=[{'type': 'image', 'source': {'type': 'url', 'url': 'http://127.0.0.1/'}}]",
        "content='\\ud800'",
        "max_tokens='many'",
    ],
)
def test_a_request_that_must_not_leave_does_not(shared, more):
    sent = len(shared.model.requests)
    assert py(shared, f"ask({more})")["refused"] == "invalid"
    assert len(shared.model.requests) == sent


def broken(how):
    return Answer(calls("bash", command="touch " + "half-" * 40).content, breaks=how)


@pytest.mark.parametrize(
    "fault",
    [
        Failure(529),
        Failure(500),
        Failure(0),
        Failure(402),
        Failure(400, "credit balance is too low"),
    ]
    + [broken(how) for how in ("drop", "early", "error")],
)
def test_an_outage_is_waited_out_and_told_once(shared, fault):
    before = shared.state.seq
    first(shared, fault, fault)
    assert shared.say("hello") == "[stand-in] I heard: hello"
    assert len(shared.lines("kernel.stalled", before)) == 1
    assert len(shared.lines("model.dropped", before)) == 2 * isinstance(fault, Answer)
    assert list(shared.workspace.glob("half*")) == []


def test_retry_after_is_obeyed(shared):
    first(shared, Failure(429, retry_after="2"))
    shared.say("hello")
    assert shared.model.arrivals[-1] - shared.model.arrivals[-2] >= 2


def test_a_wrong_key_is_told_and_mended_and_the_key_is_nowhere(unborn):
    wrong, right = "sk-wrong-7f3a9c1e5b", "sk-right-2d8e4f6a0c"
    unborn.env |= {"ANTHROPIC_API_KEY": "sk-ambient", "ANTHROPIC_CUSTOM_HEADERS": "x-ambient: 1"}
    unborn.model.key = right
    unborn.individual.key_file(unborn.model.url).write_text(wrong)
    unborn.inv("up")
    assert "refused the key" in unborn.wait("kernel.stalled")["reason"]
    assert "refused the key" in unborn.inv("status")
    (unborn.folder / "key").write_text(right)
    unborn.inv("setup", "--key-file", unborn.folder / "key")
    unborn.rest()
    assert "ambient" not in str(unborn.model.headers)
    places = f"{unborn.folder} /proc/*/environ /proc/*/cmdline"
    seen = sh(unborn, f"env; grep -rasE 'sk-(right|wrong|ambien[t])-?[0-9]' {places}")
    kept = unborn.journal.path.read_text() + (unborn.individual.control / "kernel.log").read_text()
    assert not any(secret in seen + kept for secret in (wrong, right, "sk-ambient"))


def test_a_turn_has_a_budget(shared):
    shared.configure(turn_calls=3)
    assert py(shared, "[ask().get('refused') for _ in range(5)]") == [None] * 3 + ["budget"] * 2
    shared.configure(turn_calls=None, turn_tokens=1)
    assert py(shared, "[ask().get('refused') for _ in range(2)]") == [None, "budget"]
    shared.configure(turn_tokens=None)


def test_the_daily_cap_holds_across_restarts_and_idling_is_free(one):
    sent = len(one.model.requests)
    one.configure(day_tokens=one.status()["tokens_today"])
    seq = one.send("hello")
    assert "budget" in one.wait("kernel.stalled")["reason"]
    one.inv("down")
    one.inv("up")
    one.wait("kernel.stalled", one.lines("kernel.started")[-1]["seq"])
    assert len(one.model.requests) == sent
    one.inv("down")
    week_ago = one.journal.path.read_text().replace('"ts":"20', '"ts":"19')
    one.journal.path.write_text(week_ago)
    one.inv("up")
    one.reply_to(seq)
    time.sleep(2.5)
    assert len(one.model.requests) == sent + 1


def test_an_interrupt_ends_the_call(shared):
    with Held(shared) as held:
        seq = shared.send("a long one")
        assert held.asked.wait(30)
        shared.journal.append("owner", "interrupt")
        assert shared.reply_to(seq)["text"] == "The owner interrupted."
    shared.journal.append("owner", "interrupt")  # with nothing to interrupt, it is forgotten
    assert "next" in shared.say("next")


def test_an_answer_is_streamed_to_the_body(shared):
    first(shared, says("word " * 100))
    frame = '{"type":"ask","id":1,"request":{"messages":[{"role":"user","content":"hi"}]}}\n'
    frames = "iter(lambda: json.loads(incoming.readline()).get('text'), None)"
    pieces = py(shared, f"outgoing.write({frame.encode()}) and list({frames})")
    assert len(pieces) > 5 and "".join(pieces) == "[stand-in] " + "word " * 100


@pytest.mark.parametrize(
    "kind",
    ["generation.hardened", "mutation.asked", "checkpoint", "grant", "model.answered", "A\n"],
)
def test_the_body_cannot_write_the_kernels_or_the_owners_types(shared, kind):
    assert "may not write" in py(shared, f"call('append', line={{'type': {kind!r}}})")["text"]


def test_the_body_cannot_choose_its_stamps_or_speak_as_the_owner(shared):
    line = {"type": "message", "text": "hi", "by": "owner", "seq": 1, "gen": "x", "ts": "then"}
    seq = py(shared, f"call('append', line={line})")["seq"]
    written = shared.wait("message", seq=seq)
    assert (written["by"], written["source"], written["gen"]) == (
        "body",
        "body",
        shared.state.commit,
    )
    assert written["ts"].endswith("Z")


def test_a_reply_covers_only_what_the_body_was_woken_for(shared):
    line = {"type": "reply", "text": "all done", "upto": 10**9}
    assert "woken for" in py(shared, f"call('append', line={line})")["text"]


def test_the_bodys_lines_are_limited_in_size_and_in_bytes_a_day(one):
    note = "call('append', line={{'type': 'note', 'text': 'x' * {}}})"
    assert "a journal line holds" in py(one, note.format(5 * MB))["text"]
    results = py(one, f"[{note.format(4 * MB - 1000)} for _ in range(70)]")
    assert sum("seq" in result for result in results) == 65
    assert "256 MB of journal today" in results[-1]["text"]
    one.journal.path.unlink()

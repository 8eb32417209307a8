"""How a turn ends, whatever the model gives."""

import pytest

from body.turn import MAX_REPEATS
from body.wire import Refused


@pytest.mark.parametrize("nothing", [[], " \n"])
def test_an_empty_answer_leaves_a_valid_conversation(kernel, nothing):
    kernel.answers = [nothing]
    assert "no answer" in kernel.say("one")
    kernel.say("two")
    assert all(b["text"].strip() for m in kernel.requests[-1]["messages"] for b in m["content"])


def test_an_answer_that_runs_out_of_tokens_is_continued(kernel):
    kernel.answers = [("First half, ", "max_tokens"), "second half."]
    assert kernel.say("go") == "First half, second half."


def test_one_that_never_ends_is_not_shown_as_whole(kernel):
    kernel.answers = [("more ", "max_tokens")] * 9
    assert "cut off" in kernel.say("go")


def test_a_call_that_ran_out_of_tokens_is_not_run(kernel):
    kernel.uses("edit", path="a", new="half")
    kernel.answers = [(kernel.answers[0], "max_tokens")]
    assert kernel.say("go") == "Fine."
    assert kernel.of("tool.called") == [] and "cut off" in str(kernel.requests[-1])


def test_a_repeated_call_ends_the_turn_and_says_so(kernel):
    for _ in range(MAX_REPEATS + 1):
        kernel.uses("nonesuch")
    assert "stopped at a limit" in kernel.say("go")
    assert len(kernel.of("tool.called")) == MAX_REPEATS


def test_a_spent_budget_is_the_reply(kernel):
    kernel.answers = [Refused("budget", "This turn reached its limit.")]
    assert "reached its limit" in kernel.say("go")


def test_an_interrupt_runs_no_further_call_and_answers_each(kernel):
    kernel.uses("edit", path="a", new="b")
    kernel.interrupted.set()
    assert "interrupted" in kernel.say("go")
    kernel.say("again")
    assert kernel.requests[-1]["messages"][2]["content"][0]["content"] == "Not run."
    assert not (kernel.workspace / "a").exists()

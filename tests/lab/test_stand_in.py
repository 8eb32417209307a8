"""The stand-in refuses what the real API refuses. Asked over HTTP, through the real SDK."""

import asyncio

import pytest

from lab.server import MODEL, Server
from mechanisms import provider

CALL = {"type": "tool_use", "id": "a", "name": "bash", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TOOL = {"name": "bash", "input_schema": {"type": "object"}}


def text(words="hello", **more):
    return {"type": "text", "text": words, **more}


def talk(*contents):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": content} for n, content in enumerate(contents)]


@pytest.fixture(scope="module")
def ask():
    with Server(window=2000) as server, asyncio.Runner() as runner:

        def ask(**fields):
            request = {"model": MODEL, "max_tokens": 10, "messages": talk("hello"), **fields}
            return runner.run(provider.call(server.url, "", request, lambda _: None, {}))

        yield ask


def test_it_says_that_it_is_the_stand_in(ask):
    result = ask(messages=talk("hi", [CALL], [RESULT, text()]), tools=[TOOL])
    assert result["message"]["content"][-1]["text"].startswith("[stand-in]")
    assert ask(model="another")["status"] == 404


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "1 to 100,000"),
        ({"max_tokens": 10**6}, "out of range"),
        ({"temperature": 0}, "Unknown fields"),
        ({"messages": talk("hi", [CALL], "no result")}, "needs one tool_result"),
        ({"messages": talk("hi", [CALL], [RESULT, RESULT])}, "needs one tool_result"),
        ({"messages": talk([RESULT])}, "needs one tool_result"),
        ({"messages": talk("hi", [CALL], [text(), RESULT])}, "before any text"),
        ({"messages": talk("hi", [CALL], [RESULT], [CALL], [RESULT])}, "unique"),
        ({"messages": talk("hi", [CALL | {"id": "a:1"}], "x")}, "bad character"),
        ({"messages": talk(" \n")}, "non-whitespace"),
        ({"messages": talk([])}, "cannot be empty"),
        ({"messages": talk("hi", [CALL], [RESULT | {"content": "", "is_error": True}])}, "empty"),
        ({"messages": talk("hi", "prefill")}, "prefilled"),
        ({"messages": talk([text(extra=1)])}, "has fields"),
        ({"messages": talk([text(citations=[{}])])}, "no citations"),
        ({"messages": [{"role": "system", "content": "x"}]}, "Unknown role"),
        ({"tools": [TOOL, TOOL]}, "unique"),
        ({"tools": [TOOL | {"name": "a b"}]}, "name"),
        ({"tools": [{"name": "a"}]}, "missing"),
        ({"tool_choice": {"type": "any"}}, "forced"),
        ({"thinking": {"type": "enabled", "budget_tokens": 5}}, "budget_tokens"),
        ({"messages": talk([text(cache_control={})] * 5)}, "At most 4"),
        ({"messages": talk([text(cache_control={}), text(cache_control={"ttl": "1h"})])}, "1h"),
        ({"messages": talk("word " * 2000)}, "prompt is too long"),
    ],
)
def test_it_refuses(ask, fields, cause):
    result = ask(**fields)
    assert result["status"] == 400 and cause in result["text"]


def test_a_thought_is_bound_to_all_that_came_before_it(ask):
    contents = ["one"]
    for words in ("two", "three", "four"):
        contents += [ask(messages=talk(*contents))["message"]["content"], words]
    assert "message" in ask(messages=talk([text("one", cache_control={})], *contents[1:]))
    assert "prefix has changed" in ask(messages=talk("edited", *contents[1:]))["text"]
    assert "prefix has changed" in ask(messages=talk(*contents), system="new")["text"]
    contents[3] = contents[3][1:]
    assert "from the middle" in ask(messages=talk(*contents))["text"]

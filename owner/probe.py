"""Proving that a model answers and calls tools, and learning its window."""

import asyncio
from contextlib import suppress
from functools import partial

from kernel import Event, Refusal, require
from mechanisms import provider
from owner.screen import one_line, remark

PROBE_SECONDS = 120
PROBE_TOOL = {
    "name": "bash",
    "description": "Run a bash command and get its output.",
    "input_schema": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
    },
}


async def ask(url: str, key: str, request: Event) -> Event:
    call = partial(provider.call, url, key, {"max_tokens": 1024, **request}, lambda _: None, {})
    try:
        result = await asyncio.wait_for(call(), PROBE_SECONDS)
        if result.get("status") == 0:  # llama.cpp sometimes drops a connection that was kept alive
            result = await asyncio.wait_for(call(), PROBE_SECONDS)
    except TimeoutError:
        raise Refusal(f"{url} gave no answer in {PROBE_SECONDS} s.") from None
    if "message" not in result:
        said = one_line(result["text"].replace(key or "\0", "[key]"), 200)
        raise Refusal(f"{result['cause'][:-1]}: {said}")
    return result["message"]


async def greet(url: str, model: str, key: str) -> None:
    hello = {"role": "user", "content": "Answer with one word: ready"}
    await ask(url, key, {"model": model, "messages": [hello]})


async def try_a_tool(url: str, model: str, key: str) -> None:
    """One round trip: a call, its result, and an answer to that."""
    order = "Use the bash tool to run this command.\nrun: echo ready"
    request = {
        "model": model,
        "tools": [PROBE_TOOL],
        "messages": [{"role": "user", "content": order}],
    }
    content = (await ask(url, key, request))["content"]
    calls = [block["id"] for block in content if block["type"] == "tool_use"]
    require(calls, "It did not call the tool that it was asked to call.")
    results = [{"type": "tool_result", "tool_use_id": call, "content": "ready"} for call in calls]
    content = [block for block in content if block["type"] != "text" or block["text"].strip()]
    request["messages"] += [
        {"role": "assistant", "content": content},
        {"role": "user", "content": results},
    ]
    await ask(url, key, request)


async def reported_sizes(url: str, model: str, key: str) -> Event:
    """The window and the longest answer, as far as the server tells them."""
    import anthropic

    client, sizes = provider.client(url, key).with_options(timeout=10), {}
    with suppress(anthropic.APIError, ValueError, AttributeError):
        about = await client.models.retrieve(model)
        sizes = {"window": about.max_input_tokens, "max_output": about.max_tokens}
    if not sizes.get("window"):
        with suppress(anthropic.APIError, ValueError, TypeError, KeyError):  # llama.cpp's own way
            props: Event = await client.get("/props", cast_to=dict[str, object])
            sizes["window"] = props["default_generation_settings"]["n_ctx"]
    if not sizes.get("window"):
        with suppress(anthropic.APIError, ValueError, TypeError, KeyError):
            # Ollama's way. It would cut a longer prompt, and not say so.
            loaded: Event = await client.get("/api/ps", cast_to=dict[str, object])
            windows = {each["name"].lower(): each["context_length"] for each in loaded["models"]}
            sizes["window"] = windows.get(model.lower()) or windows[f"{model.lower()}:latest"]
    return {name: size for name, size in sizes.items() if type(size) is int and size > 0}


async def prove(url: str, model: str, key: str) -> Event:
    remark(f"Asking {model} at {url} ...")
    await greet(url, model, key)
    try:
        await try_a_tool(url, model, key)
    except Refusal as refusal:
        remark(f"Warning: the tool probe failed, so the agent may talk but not act. {refusal}")
    return await reported_sizes(url, model, key)

"""`setup`: proving a model's address, and saving the settings and the key."""

import asyncio
import re
import sys
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from kernel import STAND_IN, Event, Refusal, conform, read_toml, require
from mechanisms import provider
from owner import environment, models
from owner.individual import Individual, Settings, write_privately
from owner.plans import Setup
from owner.providers import Providers
from owner.screen import one_line, remark, say

Ask = Callable[[], int | None]

PLAIN = ("window", "day_tokens", "embeddings", "approve", "hub")  # flags that name no model
LOCAL_WINDOW = 16_384  # or what the model was trained on, if that is less
SMALL_MODELS = (
    "A model this small follows short, exact orders with one or two calls. It gets lost in longer "
    "work, and is unlikely to improve its own code."
)
MIN_WINDOW = 4096  # tokens: the prompt, the tools, the letter and an answer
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


def address(typed: str) -> str:
    """A base address, from one typed with or without its scheme, `/v1` or a closing slash."""
    text = typed.strip()
    if "://" not in text:  # plain http only where it cannot leave the machine or the house
        near = re.match(r"(?i)(localhost|127\.[\d.]+|\[::1\]|(10|192\.168)\.[\d.]+)([:/]|$)", text)
        text = f"{'http' if near else 'https'}://{text}"
    try:
        parts = urlsplit(text)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise Refusal(f"{typed!r} is not an address such as http://localhost:8080.") from None
    require("@" not in parts.netloc, "Leave the key out of the address, and give it --key-file.")
    sound = sound and not parts.query and not re.search(r"\s", text)
    require(sound, f"{typed!r} is not an address such as http://localhost:8080.")
    path = re.sub(r"(?i)(/v1(/messages)?)?/*$", "", parts.path, count=1)
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def checked_key(text: str, source: str) -> str:
    require(
        re.fullmatch(r"[!-~]{1,8192}", text.strip()), f"{source} must hold the key, and no more."
    )
    return text.strip()


def read_key(name: str) -> str:
    try:
        with Path(name).expanduser().open(encoding="utf-8-sig") as file:
            return checked_key(file.read(10_000), name)
    except UnicodeDecodeError:
        raise Refusal(f"{name} is not UTF-8 text.") from None
    except OSError as error:
        raise Refusal(f"The key file {name} cannot be read: {error.strerror}.") from None


def stored(individual: Individual) -> Event:
    path = individual.config / "settings.toml"
    table = read_toml(path.read_bytes(), str(path)) if path.exists() else {}
    conform(table, vars(Settings()), str(path))
    return table


def save(individual: Individual, changes: Event) -> None:
    """Change some settings and keep the rest. None removes one."""
    table = {
        key: value for key, value in (stored(individual) | changes).items() if value is not None
    }
    conform(table, vars(Settings()), "setup")
    write_privately(individual.config / "settings.toml", tomli_w.dumps(table))
    if individual.journal.read().commit:
        individual.journal.append("owner", "settings.changed", model=table.get("model", STAND_IN))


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
    return {name: size for name, size in sizes.items() if type(size) is int and size > 0}


async def prove(url: str, model: str, key: str) -> Event:
    remark(f"Asking {model} at {url} ...")
    await greet(url, model, key)
    try:
        await try_a_tool(url, model, key)
    except Refusal as refusal:
        remark(f"Warning: the tool probe failed, so the agent may talk but not act. {refusal}")
    return await reported_sizes(url, model, key)


def use_model(
    individual: Individual, typed: str, model: str, key: str | None, more: Event, ask_window: Ask
) -> None:
    url, model = address(typed), model.strip()
    require(model and model != STAND_IN, f"Name the server's model, or use --{STAND_IN}.")
    stored(individual)
    key = individual.key(url) if key is None else key
    sizes = {"window": None, "max_output": None} | asyncio.run(prove(url, model, key)) | more
    sizes["window"] = sizes["window"] or ask_window()
    if key:
        write_privately(individual.key_file(url), key)
    save(individual, {"url": url, "model": model, **sizes})
    say(f"Pharate now uses {model}, with a window of {individual.settings().window:,} tokens.")


def use_local(individual: Individual, name: str, more: Event) -> None:
    async def serve_and_prove() -> Event:
        async with aclosing(
            Providers(individual, lambda: more.get("window", LOCAL_WINDOW))
        ) as served:
            remark(f"Loading {path.name} ...")
            address, key = await served.local(path.as_uri())
            return await prove(address, path.stem, key)

    stored(individual)
    path = models.weights(name)
    sizes = {"max_output": None} | more | asyncio.run(serve_and_prove())
    save(individual, {"url": path.as_uri(), "model": path.stem, **sizes})
    say(f"Pharate now uses {path.stem}, with a window of {individual.settings().window:,} tokens.")
    say(SMALL_MODELS)


def use_stand_in(individual: Individual, more: Event) -> None:
    save(individual, {"url": None, "model": STAND_IN, "window": None, "max_output": None, **more})
    say("Pharate now uses the stand-in: a script, not a model.")


def setup(individual: Individual, plan: Setup) -> None:
    url, model, key_file, local = plan.url, plan.model, plan.key_file, plan.local
    more: Event = {name: value for name in PLAIN if (value := getattr(plan, name)) is not None}
    kinds = [bool(url or model or key_file), plan.stand_in, local is not None]
    require(sum(kinds) <= 1, "Choose one: an address, --local or --stand-in.")
    require(more.get("window", MIN_WINDOW) >= MIN_WINDOW, f"The least window is {MIN_WINDOW}.")
    for switch in more.keys() & {"approve", "hub"}:
        require(more[switch].lower() in ("on", "off"), f"--{switch} is on or off.")
        more[switch] = more[switch].lower() == "on"
    conform(more, vars(Settings()), "setup")
    if "embeddings" in more:
        more["embeddings"] = models.embeddings(individual, more["embeddings"])
    if more.get("hub"):
        environment.need("hub")
    if plan.stand_in:
        use_stand_in(individual, more)
    elif local is not None:
        use_local(individual, local, more)
    elif any(kinds):
        current = {} if url else stored(individual)
        url, model = url or current.get("url", ""), model or current.get("model", "")
        require(url and model and not url.startswith("file:"), "Give both --url and --model.")
        use_model(
            individual, url, model, read_key(key_file) if key_file else None, more, lambda: None
        )
    elif more:
        save(individual, more)
        say(f"Saved in {individual.config / 'settings.toml'}.")
    else:
        from owner import wizard

        require(sys.stdin.isatty(), "Say which model: ./inv setup --url URL --model MODEL")
        wizard.ask(individual)

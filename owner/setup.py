"""`setup`: choosing a model, and saving the settings and the key."""

import asyncio
import re
import sys
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path

import tomli_w

from kernel import MB, STAND_IN, Event, conform, require
from owner import environment, models, power, settings
from owner.files import read_text, write_privately
from owner.individual import Individual
from owner.plans import Setup
from owner.probe import prove
from owner.providers import Providers
from owner.screen import remark, say
from owner.settings import Settings, address

Ask = Callable[[], int | None]

PLAIN = ("window", "day_tokens", "embeddings", "approve", "hub")  # flags that name no model
LOCAL_WINDOW = 16_384  # or what the model was trained on, if that is less
SMALL_MODELS = (
    "A model this small follows short, exact orders with one or two calls. It gets lost in longer "
    "work, and is unlikely to improve its own code."
)
MIN_WINDOW = 4096  # tokens: the prompt, the tools, the letter and an answer


def checked_key(text: str, source: str) -> str:
    require(
        re.fullmatch(r"[!-~]{1,8192}", text.strip()), f"{source} must hold the key, and no more."
    )
    return text.strip()


def read_key(name: str) -> str:
    return checked_key(read_text(Path(name).expanduser(), MB), name)


def stored(individual: Individual) -> Event:
    return settings.stored(individual.config / "settings.toml")


def save(individual: Individual, changes: Event) -> None:
    """Change some settings and keep the rest. None removes one."""
    table = {
        key: value for key, value in (stored(individual) | changes).items() if value is not None
    }
    conform(table, vars(Settings()), "setup")
    write_privately(individual.config / "settings.toml", tomli_w.dumps(table))
    if individual.journal.read().commit:
        individual.journal.append("owner", "settings.changed", model=table.get("model", STAND_IN))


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
            url, key = await served.local(path.as_uri())
            return await prove(url, path.stem, key)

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
        if more.get("hub") and power.pid(individual):
            power.await_hub(individual)
    else:
        from owner import wizard

        require(sys.stdin.isatty(), "Say which model: ./inv setup --url URL --model MODEL")
        wizard.ask(individual)

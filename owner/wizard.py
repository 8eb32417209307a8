"""The questions of a first start."""

import re

from rich.console import Console
from rich.prompt import Confirm, Prompt

from kernel import Event, Refusal, require
from owner import models, setup
from owner.individual import Individual
from owner.screen import remark
from owner.settings import Settings, address

ANTHROPIC, ANTHROPICS_MODEL = "https://api.anthropic.com", "claude-sonnet-5-5"
MENU = """
Which model should Pharate think with?

  [bold]1[/]  Anthropic                [dim]needs an API key[/]
  [bold]2[/]  Another address          [dim]any server that speaks the Messages API[/]
  [bold]3[/]  A small local model      [dim]no key; downloads 2.5 GB; slow and limited[/]
  [bold]4[/]  The stand-in             [dim]a script, not a model; to look around[/]
"""
SERVERS = """
  Ollama      localhost:11434   [dim]its window is 4K unless you raise it[/]
  llama.cpp   localhost:8080    [dim]start it with --jinja[/]
  vLLM, LM Studio, LiteLLM      [dim]ports 8000, 1234 and 4000[/]
  OpenRouter  openrouter.ai/api
  DeepSeek, Kimi, GLM           [dim]their /anthropic addresses[/]
"""


def tokens(typed: str) -> int:
    """A count as people type it: 2M, 1.5m, 500k, 1,000,000."""
    text = typed.strip().lower()
    if found := re.fullmatch(r"(\d{1,9}(?:\.\d{1,2})?) ?([km])", text):
        number = round(float(found[1]) * {"k": 10**3, "m": 10**6}[found[2]])
    else:
        plain = re.fullmatch(r"\d{1,12}|\d{1,3}([,_ ]\d{3}){1,3}", text)
        number = int(re.sub(r"\D", "", text)) if plain else 0
    require(number, f"{typed!r} is not a count such as 500k, 2M or 1,000,000.")
    return number


def ask_tokens(question: str, default: int, least: int = 1) -> int:
    while True:
        try:
            number = tokens(Prompt.ask(question, default=f"{default:,}"))
            require(number >= least, f"It must be at least {least:,}.")
            return number
        except Refusal as refusal:
            remark(refusal)


def ask_window() -> int:
    question = "The server does not tell its window. How many tokens is it?"
    return ask_tokens(question, Settings.window, setup.MIN_WINDOW)


def choose(individual: Individual, console: Console) -> None:
    console.print(MENU)
    match Prompt.ask("Choose", choices=["1", "2", "3", "4"], default="1"):
        case "3":
            name = Prompt.ask("A GGUF file, or a repository on the model hub", default=models.LOCAL)
            setup.use_local(individual, name, {})
        case "4":
            setup.use_stand_in(individual, {})
        case choice:
            if choice == "2":
                console.print(SERVERS)
            url = address(Prompt.ask("Address")) if choice == "2" else ANTHROPIC
            usual: Event = {"default": ANTHROPICS_MODEL} if choice == "1" else {}
            model = Prompt.ask("Model", **usual)
            empty = "keeps the saved one" if individual.key(url) else "for none"
            typed = Prompt.ask(f"Key (not shown; Enter {empty})", password=True)
            key = setup.checked_key(typed, "What you typed") if typed.strip() else None
            setup.use_model(individual, url, model, key, {}, ask_window)


def ask(individual: Individual) -> None:
    console, before = Console(highlight=False), individual.settings()
    try:
        while True:
            try:
                choose(individual, console)
                break
            except Refusal as refusal:
                remark(refusal)
        more: Event = {}
        if individual.settings().url:
            more["day_tokens"] = ask_tokens("Tokens that it may use in a day", before.day_tokens)
        question = "Should every mutation wait for your accept?"
        setup.save(individual, more | {"approve": Confirm.ask(question, default=before.approve)})
    except EOFError:
        raise Refusal("\nThe questions were left unanswered. Run: ./inv setup") from None

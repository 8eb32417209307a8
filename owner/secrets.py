"""Masks keys of well-known shapes, before they reach the journal or the model.

Only a shape counts, never how random a text looks: hashes must survive.
"""

import re
from functools import cache, partial
from typing import Any

from kernel import Event

TOKENS = {  # each begins with plain letters, which are searched for first
    "Anthropic key": r"sk-ant-[a-z]+\d*-[\w-]{20,}",
    "API key": r"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{32,})",
    "GitHub token": r"g(?:h[pousr]_[A-Za-z0-9]{36,}|ithub_pat_\w{50,})",
    "GitLab token": r"glpat-[\w.-]{19,}\w",
    "AWS key": r"A[KS]IA[A-Z0-9]{16}\b",
    "Google key": r"AIza[\w-]{35}",
    "Google token": r"ya29\.[\w-]{30,}",
    "Slack token": r"xox[abeprs]-\d[\w-]{10,}",
    "Slack webhook": r"hooks\.slack\.com/services/[\w/]{30,}",
    "Stripe key": r"sk_(?:live|test)_[A-Za-z0-9]{20,}",
    "restricted Stripe key": r"rk_(?:live|test)_[A-Za-z0-9]{20,}",
    "npm token": r"npm_[A-Za-z0-9]{36}\b",
    "PyPI token": r"pypi-AgE[\w-]{50,}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{34,}",
    "SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "hub token": r"pharate_[0-9a-f]{64}",
    "age key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "web token": r"eyJ[\w-]{10,400}+\.eyJ[\w-]{10,}\.[\w-]{10,}",
    "private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\[rn]){0,40}(?:[A-Za-z-]+: .*|[A-Za-z0-9+/=]{16,}))+"
    r"(?:(?:\s|\\[rn]){0,40}[A-Za-z0-9+/=\s]{0,24}(?:\\[rn])*-----END [A-Z ]+-----)?",
}
NAMED = {  # what comes before these stays
    "AWS secret": r"(?i)(secret_?access_?key['\"]?\s{0,9}[=:]\s{0,9}['\"]?)[A-Za-z0-9/+]{40}\b",
    "password": r"(://[\w.%+-]{0,99}:)(?![$<{%*\[])[^\s/@'\"]{3,200}(?=@[\w\[])",
}
INSIDE_A_WORD = re.compile(r"(?<!\\)[A-Za-z0-9]\Z")
MAX_REMEMBERED = 100_000
clean: set[int] = set()  # hashes of texts that hold none: each request repeats the last one's


@cache
def shapes() -> list[tuple[str, re.Pattern[str]]]:
    """Compiled on first use: a command that only reads has no need of them."""
    return [(name, re.compile(shape, re.ASCII)) for name, shape in (TOKENS | NAMED).items()]


def mask(name: str, found: re.Match[str]) -> str:
    start = found.start()
    if not found.re.groups and INSIDE_A_WORD.search(found.string[max(0, start - 2) : start]):
        return found[0]  # as in task-0123..., or somewhere in base64
    return f"{found[1] if found.re.groups else ''}[masked {name}]"


def masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(masked, value))
    if not isinstance(value, str) or len(value) < 10 or hash(value) in clean:
        return value
    text = value
    for name, shape in shapes():
        text = shape.sub(partial(mask, name), text)
    if text == value:
        clean.clear() if len(clean) > MAX_REMEMBERED else clean.add(hash(value))
    return text


def masked_request(request: Event) -> Event:
    """What the model itself said goes back as it was, as its thinking is signed."""
    said = [m if m.get("role") == "assistant" else masked(m) for m in request.get("messages", [])]
    return (
        request | {"messages": said} | {k: masked(request[k]) for k in request.keys() & {"system"}}
    )

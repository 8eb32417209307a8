"""The dashboard, as one document that holds no data and loads nothing."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

SCRIPTS = ("dom", "api", "chart", "talk", "lineage", "figures", "experiments", "memory", "main")


def source(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in names)


@cache
def parts() -> dict[str, str]:
    return {"style": source("style.css"), "script": source(*(f"{n}.js" for n in SCRIPTS))}


@cache
def html() -> str:
    return source("index.html").format(**parts())


def policy() -> str:
    """The browser runs this very script and no other, and lets it make no markup out of text."""
    hashes = {name: b64encode(sha256(text.encode()).digest()) for name, text in parts().items()}
    rules = [f"{name}-src 'sha256-{digest.decode()}'" for name, digest in hashes.items()]
    rules += [
        "default-src 'none'",
        "frame-ancestors 'none'",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    rules += ["connect-src 'self'", "img-src data:", "require-trusted-types-for 'script'"]
    return "; ".join(rules)

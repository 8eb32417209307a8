"""settings.toml. docs/commands.md explains each key."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import kernel
from kernel import STAND_IN, Event, Refusal, conform, read_toml, require

EFFORTS = ("low", "medium", "high", "xhigh", "max")
ZONES = Path("/usr/share/zoneinfo")


@dataclass(frozen=True)
class Settings(kernel.Settings):
    """With the choices that the kernel has no need to know."""

    window: int = 32_768  # tokens
    timezone: str = ""  # empty for this machine's
    suite: str = ""  # of the trial gate's tasks; empty for the generated ones
    trial_tokens: int = 2_000_000
    hub: bool = False  # it runs whenever the individual is up
    hub_port: int = 0  # 0 for one of its own
    hub_address: str = ""  # by which other machines reach it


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


def stored(path: Path) -> Event:
    """Only what the file says."""
    table = read_toml(path.read_bytes(), str(path)) if path.exists() else {}
    conform(table, vars(Settings()), str(path))
    return table


def load(path: Path) -> Settings:
    settings = Settings(**stored(path))
    if settings.url and not settings.url.startswith("file:"):
        with suppress(Refusal):  # then the SDK says what is wrong with it
            settings = replace(settings, url=address(settings.url))
    known = settings.effort.lower() in ("", *EFFORTS)
    require(known, f"In {path}, effort is one of {', '.join(EFFORTS)}.")
    paired = settings.url or settings.model == STAND_IN
    require(paired, f"{path} names a model but no url. Run: ./inv setup")
    zoned = not settings.timezone or (ZONES / settings.timezone).is_file()
    require(zoned, f"In {path}, timezone is no name like Europe/Paris, in just those letters.")
    return settings

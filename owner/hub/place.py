"""Where the hub listens, and whether it runs."""

import json
import zlib
from contextlib import suppress
from pathlib import Path

from kernel import Event
from owner import environment, locks
from owner.individual import Individual
from owner.screen import report
from owner.settings import Settings, address

HOST = "127.0.0.1"
FIRST_PORT, PORTS = 20_000, 10_000  # below those that systems give to outgoing connections


def port(individual: Individual) -> int:
    """Unless one is set, by the individual's id: so it stays the same, and neighbours differ."""
    own = FIRST_PORT + zlib.crc32(individual.config.name.encode()) % PORTS
    return individual.settings().hub_port or own


def url(individual: Individual) -> str:
    return f"http://{HOST}:{port(individual)}"


def public(settings: Settings) -> str:
    return settings.hub_address and address(settings.hub_address)


def lock(individual: Individual) -> Path:
    return individual.control / "hub.lock"


def sign(individual: Individual) -> Path:
    """What the running hub says of itself. It holds the tokens, so it lies where no cage reads."""
    return individual.config / "hub.json"


def failure(individual: Individual) -> Path:
    """Why the hub that the attendant keeps has ended."""
    return individual.control / "hub.failure"


def running(individual: Individual) -> Event:
    with suppress(OSError, ValueError):
        if locks.held(lock(individual)):
            return json.loads(sign(individual).read_bytes())
    return {}


def tell(hub: Event, as_json: bool) -> None:
    lines = [f"The hub is at {hub['url']}/?token={hub['token']}"]
    lines += [f"From elsewhere: {hub['address']}/?token={hub['token']}"] * bool(hub["address"])
    lines += [f"For MCP clients: {hub['url']}/mcp, with the bearer token {hub['guest_token']}"]
    report(hub, "\n".join(lines), as_json)


def serve(individual: Individual, chosen: int | None, as_json: bool) -> None:
    environment.need("hub")
    from owner.hub import server

    server.serve(individual, chosen, lambda hub: tell(hub, as_json))


def serve_tools() -> None:
    environment.need("hub")
    from owner.hub import tools

    tools.over_stdio()

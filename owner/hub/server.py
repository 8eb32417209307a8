"""The hub's process: one for each individual, on loopback."""

import asyncio
import gc
import json
import os
import secrets
import select
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, nullcontext
from importlib import import_module
from typing import Any

import uvicorn
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from kernel import Event, Refusal, require
from lab.experiments import overview
from owner import guests, locks, reading
from owner.files import write_privately
from owner.flows.trigger import Trigger
from owner.hub import api, page, place
from owner.hub.feed import Feed
from owner.hub.guard import Guard
from owner.hub.threads import Kept
from owner.individual import Individual
from owner.memory import Session
from owner.peers.keys import Identity
from owner.peers.post import Post
from owner.screen import remark

THREADS, MAX_CONNECTIONS = 32, 900
HEADERS = {
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        """Uvicorn would raise the signal again before the flows have had their moment to end."""
        return nullcontext()


class Tools:
    """The MCP server, made at its first request: its SDK takes longer to load than all the rest."""

    def __init__(self) -> None:
        self.wanted, self.app = asyncio.Event(), asyncio.Future[ASGIApp]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.wanted.set()
        await (await asyncio.shield(self.app))(scope, receive, send)

    async def run(self, feed: Feed, memory: Session) -> None:
        await self.wanted.wait()
        tools = await asyncio.to_thread(import_module, "owner.hub.tools")
        await tools.over_http(tools.server(feed, memory), self.app.set_result)


async def for_ever(work: Callable[[], Awaitable[None]]) -> None:
    """What flows and peers have done is in the journal, so after a full disk they just go on."""
    while True:
        try:
            await work()
        except* OSError as errors:
            remark(f"The journal cannot be written: {errors.exceptions[0]}")
        await asyncio.sleep(5)


async def run(door: socket.socket, announce: Callable[[Event], None], attended: bool) -> None:
    def stop() -> None:
        server.should_exit = True
        feed.close()

    one, loop, app, tools = Individual(), asyncio.get_running_loop(), api.application(), Tools()
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    identity, url = Identity(one), f"http://{place.HOST}:{door.getsockname()[1]}"
    # The owner's token ends with the hub: whoever takes its port later gains nothing from it.
    hub = {"url": url, "token": f"pharate_{secrets.token_hex(32)}"}
    hub |= {"guest_token": identity.guest_token(), "address": place.public(one.settings())}
    post, memory = Post(Individual(), identity), Session(Individual())
    app.router.routes.append(Route("/mcp", tools))
    headers = [*HEADERS.items(), ("content-security-policy", page.policy())]
    how: Event = {"lifespan": "off", "ws": "none", "log_level": "error", "access_log": False}
    how |= {"limit_concurrency": MAX_CONNECTIONS, "timeout_graceful_shutdown": 1}
    how |= {"proxy_headers": False, "server_header": False, "headers": headers}
    server = Server(uvicorn.Config(Guard(app, hub, post.callers), **how))
    reading.current(one.journal)
    with reading.follower(one.journal) as follower:
        feed = Feed(one.journal, follower)
        app.state.feed, app.state.post, app.state.memory = feed, post, memory
        app.state.experiments, app.state.notes = Kept(overview.Index), Kept(guests.Notes)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, stop)
        if attended:
            loop.add_reader(sys.stdin, lambda: loop.remove_reader(sys.stdin) and stop())
        async with aclosing(memory), asyncio.TaskGroup() as group:
            flows = for_ever(lambda: Trigger(Individual(), feed).run())
            jobs = feed.run(), tools.run(feed, memory), flows, for_ever(lambda: post.run(feed))
            tasks = [group.create_task(job) for job in jobs]
            identity.publish(url)
            write_privately(place.sign(one), json.dumps(hub))
            gc.freeze()  # or a full collection, over all that is imported, pauses it for 70 ms
            announce(hub)
            await server.serve([door])
            for task in tasks:
                task.cancel()


def host(
    individual: Individual, port: int | None, announce: Callable[[Event], None], attended: bool
) -> bool:
    """Be the hub until told to stop. Says whether there was no other."""
    port = place.port(individual) if port is None else port
    require(port < 1 << 16, f"There is no port {port}.")
    with locks.taking(place.lock(individual)) as free:
        if free:
            place.sign(individual).unlink(missing_ok=True)
            try:
                door = socket.create_server((place.HOST, port))
            except OSError as error:
                why = f"The hub cannot listen on port {port}: {os.strerror(error.errno or 0)}."
                raise Refusal(f"{why} Set another hub_port, or give --port.") from None
            with door:
                door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or answers take 40 ms
                asyncio.run(run(door, announce, attended))
            place.sign(individual).unlink(missing_ok=True)
        return free


def serve(individual: Individual, port: int | None, announce: Callable[[Event], None]) -> None:
    while not host(individual, port, announce, attended=False):
        if hub := place.running(individual):
            require(not port or hub["url"].endswith(f":{port}"), f"It runs at {hub['url']}.")
            return announce(hub)
        time.sleep(0.05)


def attended() -> None:
    """If the owner has started one by hand, this one takes over when that ends."""
    while not host(Individual(), None, lambda _: None, attended=True):
        if select.select([sys.stdin], [], [], 0.25)[0]:
            return

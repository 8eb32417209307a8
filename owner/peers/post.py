"""Carries messages between hubs. Each is sent until a signed receipt comes, and taken only once."""

import asyncio
from contextlib import suppress
from functools import cache

import httpx2

from kernel import Event, Refusal, require
from owner import guests
from owner.hub.feed import Feed
from owner.individual import Individual
from owner.peers.book import MAX_DEPTH, Book
from owner.peers.keys import Identity, nearby

FIRST_PAUSE, LONGEST_PAUSE, PATIENCE = 0.25, 60, 20  # seconds
MAX_RECEIPT = 4096  # bytes
DELAYS = {
    401: "Its owner has not allowed this individual.",
    421: "Its hub does not know that address as its own (hub_address).",
    429: "It takes no more messages for now.",
}


class Post:
    def __init__(self, individual: Individual, identity: Identity) -> None:
        self.individual, self.identity, self.book = individual, identity, Book(individual.journal)
        self.token = cache(identity.token)
        self.loaded, self.knocked = asyncio.Event(), asyncio.Event()

    async def callers(self) -> dict[str, str]:
        """Each allowed peer's key, by the token that it shows here."""
        await self.loaded.wait()
        self.book.read()
        return {self.token(key, self.identity.key): key for key in self.book.peers}

    def receive(self, key: str, envelope: bytes) -> bytes:
        match self.identity.open(key, envelope):
            case {"id": str(name), "text": str(text), "depth": int(depth)} if len(name) < 100:
                self.book.read()
                require(key in self.book.peers, "This peer is no longer allowed.")
                if (key, name) not in self.book.heard:
                    more = {"peer": key, "id": name, "depth": min(max(depth, 1), MAX_DEPTH)}
                    guests.send(
                        self.individual, f"peer {self.book.peers[key]['name']}", text, **more
                    )
                self.knocked.set()  # it is up, so what waits for it need wait no longer
                self.knocked = asyncio.Event()
                return self.identity.seal(key, {"received": name})
        raise Refusal("That envelope holds no message.")

    async def carry(self, peer: Event, line: Event) -> str:
        """Gives why the message has not arrived, or nothing if it has."""
        key, name = peer["peer"], f"{line['seq']} {line['ts']}"
        if peer["known_as"] != self.identity.key:
            return "This individual has a new key. Swap invitations again."
        url = f"{nearby(self.individual).get(key, peer)['address']}/peer"
        letter = self.identity.seal(key, {"id": name, "text": line["text"], "depth": line["depth"]})
        headers = {"authorization": f"Bearer {self.token(key, key)}", "accept-encoding": "identity"}
        try:
            async with (
                asyncio.timeout(PATIENCE),
                httpx2.AsyncClient(trust_env=False, timeout=None) as client,
                client.stream("POST", url, content=letter, headers=headers) as answer,
            ):
                if (status := answer.status_code) != 200:
                    return DELAYS.get(status, f"Its hub answered with status {status}.")
                receipt = await anext(answer.aiter_raw(MAX_RECEIPT), b"")
            require(self.identity.open(key, receipt).get("received") == name, "")
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError):
            return "Its hub cannot be reached."
        except Refusal:
            return "Something else answers at its address."
        return ""

    async def deliver(self, key: str) -> None:
        """All that waits for one peer, in order."""
        pause, append = FIRST_PAUSE, self.individual.journal.append
        while line := next(iter(self.book.read().outbox.get(key, {}).values()), None):
            about = {"peer": key, "name": (peer := self.book.peers[key])["name"]}
            reason = await self.carry(peer, line)
            with suppress(OSError):  # on a full disk it is sent again, which does no harm
                if not reason:
                    append("owner", "peer.delivered", **about, message=line["seq"])
                    pause = FIRST_PAUSE
                    continue
                if reason != self.book.delays.get(key):
                    append("owner", "peer.delayed", **about, reason=reason)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.knocked.wait(), pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def run(self, feed: Feed) -> None:
        """Each peer has a task of its own, so one that is down holds up no other."""

        def dispatch() -> None:
            for key, waiting in self.book.read().outbox.items():
                if waiting and (key not in couriers or couriers[key].done()):
                    couriers[key] = group.create_task(self.deliver(key))

        couriers: dict[str, asyncio.Task[None]] = {}
        start = feed.seq
        await asyncio.to_thread(self.book.read)
        self.loaded.set()
        async with asyncio.TaskGroup() as group:
            dispatch()
            async for line in feed.follow(start):
                if line["type"] == "peer.sent":
                    dispatch()

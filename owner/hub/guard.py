"""Every request passes here first: its Host, its Origin, its token, its rights and its rate."""

from collections.abc import Awaitable, Callable
from hmac import compare_digest
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from limits import RateLimitItemPerMinute, storage, strategies
from starlette.types import ASGIApp, Receive, Scope, Send

from kernel import Event
from owner.hub import page

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")  # on any port, as an SSH tunnel may choose another
GUESTS_MAY = {"POST /mcp", "GET /mcp", "DELETE /mcp", "POST /api/messages", "POST /api/notes"}
GUESTS_MAY |= {"GET /api/recall", "GET /api/score", "GET /api/openapi.json"}
PEERS_MAY = {"POST /peer"}
OWNERS_RATE, OTHERS_RATE = RateLimitItemPerMinute(6000), RateLimitItemPerMinute(300)
ADVICE = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "60"}}


def refuse_unless(condition: object, status: int, why: str) -> None:
    if not condition:
        raise HTTPException(status, why, ADVICE.get(status))


class Guard:
    def __init__(
        self, app: ASGIApp, hub: Event, peers: Callable[[], Awaitable[dict[str, str]]]
    ) -> None:
        self.app, self.peers, self.public = app, peers, urlsplit(hub["address"])
        self.tokens = {hub["token"]: "owner", hub["guest_token"]: "guest"}
        self.rates = strategies.FixedWindowRateLimiter(storage.MemoryStorage())

    def check_place(self, request: Request) -> None:
        """Against a page elsewhere, also one whose name has been pointed at this machine."""
        host = request.headers.get("host", "").lower()
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdecimal() else host
        known = name in LOOPBACK or (name and name == self.public.hostname)
        refuse_unless(known, 421, "This hub has no such name. Behind a proxy, set hub_address.")
        own = [f"http://{host}"] * (name in LOOPBACK)
        own += [f"{self.public.scheme}://{self.public.netloc}"] * bool(self.public.netloc)
        origin = request.headers.get("origin")
        refuse_unless(origin is None or origin.lower() in own, 403, "That is another site's page.")

    async def caller(self, request: Request, asked: str) -> str:
        """`owner`, `guest`, or a peer's key. No cookie: other servers on this host would get it."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = request.query_params.get("token", "") if asked == "GET /" else ""
        tokens, shown = await self.peers() if asked in PEERS_MAY else self.tokens, token.strip()
        found = [who for own, who in tokens.items() if compare_digest(own.encode(), shown.encode())]
        refuse_unless(found, 401, "That needs this hub's token. ./inv serve prints it.")
        return found[0]

    async def admit(self, request: Request, asked: str) -> None:
        self.check_place(request)
        request.state.caller = who = await self.caller(request, asked)
        refuse_unless(who != "guest" or asked in GUESTS_MAY, 403, "Only the owner may do that.")
        rate = OWNERS_RATE if who == "owner" else OTHERS_RATE
        refuse_unless(self.rates.hit(rate, who), 429, f"The limit is {rate}.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp | Response = self.app
        try:
            await self.admit(Request(scope), f"{scope['method']} {scope['path']}")
        except HTTPException as no:
            answer = JSONResponse({"detail": no.detail}, no.status_code, no.headers)
            if (no.status_code, scope["path"]) == (401, "/"):  # empty; it asks for the token
                answer = HTMLResponse(page.html(), 401, no.headers)
        await answer(scope, receive, send)

"""MCP, for other coding agents. Whatever token a client shows, it is a guest."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Annotated, Any, TypeVar

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from pydantic import Field
from starlette.types import ASGIApp

from kernel import MB, Refusal
from owner import guests, reading, score
from owner.hub.feed import Feed
from owner.hub.threads import call
from owner.individual import Individual
from owner.memory import Session
from owner.plans import Recalling

T = TypeVar("T")

SOURCE = "MCP client"
READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
ABOUT = "Pharate is a long-running agent with a lasting memory. You are its guest, not its owner."


async def told(work: Awaitable[T]) -> T:
    try:
        return await work
    except (Refusal, OSError) as error:
        raise ToolError(str(error)) from None


def server(feed: Feed, memory: Session) -> MCPServer:
    tools = MCPServer("pharate", instructions=ABOUT, log_level="ERROR")

    @tools.tool(annotations=READS)
    async def recall(text: str, limit: Annotated[int, Field(ge=1, le=50)] = 10) -> dict[str, Any]:
        """Search Pharate's conversation, tool calls, noted facts and granted code. Best first."""
        hits = await told(memory.recall(text, Recalling(limit=limit)))
        shown = ("seq", "ts", "by", "type", "path", "line")
        return {
            "hits": [
                {key: hit[key] for key in shown if key in hit} | {"text": hit["text"][:2000]}
                for hit in hits
            ]
        }

    @tools.tool(annotations=ADDS)
    async def note_fact(text: str) -> dict[str, Any]:
        """Leave a fact in Pharate's memory, where recall finds it. This does not wake the agent."""
        return {"seq": (await told(call(guests.note, SOURCE, text)))["seq"]}

    @tools.tool(name="score", annotations=READS)
    async def read_score(generation: str = "") -> dict[str, Any]:
        """How a generation's turns compare with its parent's. By default, the running one."""
        rows, table = await told(call(score.score, generation, 1, False))
        return rows[-1] | {"table": table}

    @tools.tool(annotations=ADDS)
    async def send_message(
        text: str, wait_seconds: Annotated[float, Field(ge=0, le=300)] = 30
    ) -> dict[str, Any]:
        """Send the agent a message, and wait for its reply; that is null if none comes in time."""
        seq, reply = (await told(call(guests.send, SOURCE, text)))["seq"], None
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_seconds):
                reply = await told(feed.answer_to(seq))
        return {"seq": seq, "reply": reply}

    return tools


async def over_http(tools: MCPServer, give: Callable[[ASGIApp], None]) -> None:
    """The hub's guard has checked Host and Origin, and knows of a proxy as the SDK does not."""
    checks = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = tools.streamable_http_app(
        json_response=True, stateless_http=True, max_request_body_size=MB, transport_security=checks
    )
    async with tools.session_manager.run():
        give(app)
        await asyncio.Future()


def over_stdio() -> None:
    async def serve() -> None:
        with reading.follower(journal := Individual().journal) as follower:
            following = asyncio.create_task((feed := Feed(journal, follower)).run())
            async with aclosing(Session(Individual())) as memory:
                await server(feed, memory).run_stdio_async()
            following.cancel()

    asyncio.run(serve())

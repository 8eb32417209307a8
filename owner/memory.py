"""`recall` and `facts`. Memory is the body's code, so it answers from inside the cage."""

import asyncio
import json
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, suppress
from dataclasses import replace
from typing import Any

from kernel import MAX_FRAME, MB, Cage, Event, Refusal, State, encode, require
from owner import guests, reading
from owner.describe import describe
from owner.individual import Individual
from owner.lineage import born, find
from owner.plans import Recalling
from owner.screen import Report, one_line, remark

Ask = Callable[[Event], Awaitable[Any]]

MAX_LIMIT, PROGRESS_SECONDS = 1000, 2
INDEX_SECONDS = 120  # for the first look at a large repository
SILENCE_SECONDS = 600  # it may have to wait while the running body rebuilds


@asynccontextmanager
async def serving(individual: Individual, cage: Cage) -> AsyncIterator[Ask]:
    """A way to run body/memory/__main__.py's commands, showing their progress."""

    async def ask(request: Event) -> Any:
        answer, shown = {}, 0.0
        writer.write(encode(request))
        with suppress(OSError, ValueError):  # as good as no answer
            while line := await asyncio.wait_for(reader.readline(), SILENCE_SECONDS):
                if "progress" not in (answer := json.loads(line)):
                    break
                if time.monotonic() - shown > PROGRESS_SECONDS:
                    shown = time.monotonic()
                    remark(one_line(answer["progress"], 200))
        if "result" not in answer:
            require("error" not in answer, answer.get("error", ""))
            await asyncio.wait([ended], timeout=1)  # its last words say why
            said = printed.decode(errors="replace").strip().rpartition("\n")[2]
            raise Refusal(f"Its memory gave no answer. {said}")
        return answer["result"]

    ours, theirs = socket.socketpair()
    argv = [sys.executable, "-m", "body.memory", str(theirs.fileno())]
    reader, writer = await asyncio.open_connection(sock=ours, limit=8 * MAX_FRAME)
    async with individual.start(argv, cage, [theirs.fileno()]) as (ended, printed):
        theirs.close()
        with closing(writer):
            yield ask


@asynccontextmanager
async def generations_memory(individual: Individual) -> AsyncIterator[Ask]:
    state = born(individual)
    await individual.lay_out(state.commit)
    individual.home.mkdir(exist_ok=True)
    readable = {name: grant | {"write": False} for name, grant in state.grants.items()}
    cage = individual.body_cage(State(commit=state.commit, grants=readable), individual.settings())
    async with serving(individual, replace(cage, writes=[individual.home])) as ask:
        yield ask


class Session:
    """A generation's memory, kept open between questions: starting it costs more than most."""

    def __init__(self, individual: Individual) -> None:
        self.individual, self.turn, self.stack = individual, asyncio.Lock(), AsyncExitStack()
        self.open: Ask | None = None
        self.outfit: object = None  # what it was opened with

    async def ask(self, **request: object) -> list[Event]:
        async with self.turn:
            state = born(self.individual)
            outfit = state.commit, state.grants, self.individual.settings().embeddings
            while True:
                if fresh := not self.open or outfit != self.outfit:
                    await self.aclose()
                memory = generations_memory(self.individual)
                ask = self.open or await self.stack.enter_async_context(memory)
                self.open, self.outfit = None, outfit  # unless it answers, it is not asked again
                try:
                    found, self.open = await ask(request), ask
                    return found
                except Refusal:
                    if fresh:  # else it may only have ended since the last question
                        raise

    async def aclose(self) -> None:
        self.open = None
        await self.stack.aclose()

    async def facts(self) -> list[Event]:
        return await self.ask(command="facts")

    async def recall(self, text: str, plan: Recalling) -> list[Event]:
        """Lines first. Code gets a third of the places, and those that the lines leave."""
        require(text.strip(), "Say what to look for: ./inv recall TEXT")
        require(len(text) <= MB, "That is over 1 MB.")
        require(0 < (limit := plan.limit) <= MAX_LIMIT, f"--limit runs from 1 to {MAX_LIMIT}.")
        state, asked = born(self.individual), {"text": text, "limit": limit}
        commit = plan.generation and find(state, plan.generation)
        within = {"since": plan.since, "until": plan.until, "commit": commit}
        lines, code = await self.ask(command="recall", **asked, **within), []
        indexes = (self.individual.generations / state.commit / "body/memory/code.py").exists()
        if state.grants and indexes and not any(within.values()):
            code = await self.ask(command="code", **asked, patience=INDEX_SECONDS)
        return (lines[: limit - min(len(code), limit // 3)] + code)[:limit]


def once(
    individual: Individual, question: Callable[[Session], Awaitable[list[Event]]]
) -> list[Event]:
    async def answer() -> list[Event]:
        async with aclosing(Session(individual)) as session:
            return await question(session)

    return asyncio.run(answer())


def speaker(line: Event) -> str:
    return {"reply": "agent", "message": line["by"]}.get(line["type"], line["type"])


def recall(individual: Individual, text: str, plan: Recalling) -> Report:
    hits, rows = once(individual, lambda session: session.recall(text, plan)), []
    for hit in hits:
        if "path" in hit:
            rows.append(f"   code  {one_line(hit['path'], 999)}:{hit['line']}")
            rows.append(f"{'':7}> {one_line(hit['text'], 300)}")
            continue
        rows.append(f"{hit['seq']:>7}  {hit['ts'][:16].replace('T', ' ')}  {speaker(hit)}")
        for line in sorted([hit, *hit["neighbours"]], key=lambda line: line["seq"]):
            near = f"  {line['seq']} {speaker(line)}: {one_line(line['text'], 64)}"
            rows.append(f"{'':7}" + (f"> {one_line(hit['excerpt'], 300)}" if line is hit else near))
    return hits, "\n".join(rows) or "Nothing matches."


def facts(individual: Individual, retract: int | None) -> Report:
    believed = once(individual, Session.facts) + guests.Notes(individual.journal).current()
    rows = []
    if retract is not None:
        fact = next((fact for fact in believed if fact["seq"] == retract), {})
        require(fact, f"#{retract} is not a standing fact. See: ./inv facts")
        individual.journal.append("owner", "fact.retracted", fact=retract)
        return [fact], f"Retracted #{retract}: {one_line(fact['text'], 200)}"
    for fact in believed:
        rows.append(f"#{fact['seq']}  {fact['ts'][:10]}  {one_line(fact['text'], 300)}")
        if fact.get("by") == "guest":
            rows.append(f"    noted by {one_line(fact.get('source'), 80)}, and not checked")
        for seq in fact.get("sources", []):  # read here, so that the body cannot misquote them
            line = reading.line(individual.journal, seq)
            said = describe(line, individual.journal.state) if line else "(damaged)"
            rows.append(f"    from line {seq}, {line.get('by', '?')}: {one_line(said, 100)}")
    return believed, "\n".join(rows) or "It has kept no facts yet."

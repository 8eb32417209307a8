"""REST. Each route calls the function that the command of the same purpose calls."""

import asyncio
import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Path, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from fastapi.security import HTTPBearer
from fastapi.sse import EventSourceResponse

from kernel import MB, Refusal, require
from lab.experiments import overview
from owner import approval, guests, memory, mutation, reading, reports, score, talk, turns
from owner.hub import page, shapes, views
from owner.hub.guard import refuse_unless
from owner.hub.threads import call
from owner.plans import Recalling

MAX_SUBSCRIBERS = 500
MAX_BODY = 8 * MB  # a message of 1 MB, however it is escaped
GUEST = "API client"
Seq = Annotated[int | None, Query(ge=0, le=2**53)]
Limit = Annotated[int, Query(ge=1, le=1000)]

routes = APIRouter(
    prefix="/api",
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the OpenAPI file; guard.py checks
    responses={"4XX": {"model": shapes.Refused}},
)


def answer(facts: object, status: int = 200) -> Response:
    return Response(json.dumps(facts), status, media_type="application/json")


def gives(shape: Any) -> dict[str, Any]:
    return {"responses": {200: {"model": shape}}}


@routes.get("/status", **gives(shapes.Status))
async def status() -> Response:
    """The same as `./inv status --json`."""
    return answer((await call(reports.status))[0])


@routes.get("/messages", **gives(list[shapes.Line]))
async def messages(before: Seq = None, limit: Limit = 50) -> Response:
    """The last messages and replies before a seq, the oldest first."""
    return answer(await call(views.messages, before, limit))


@routes.post("/messages", **gives(shapes.Appended))
async def send(given: shapes.Text, request: Request) -> Response:
    """Wake the agent. The answer is the first `reply` whose `upto` is at least this seq."""
    if request.state.caller == "owner":
        return answer({"seq": await call(talk.send, given.text)})
    return answer({"seq": (await call(guests.send, GUEST, given.text))["seq"]})


@routes.post("/interrupt", **gives(shapes.Said))
async def interrupt() -> Response:
    """End the turn under way, if there is one."""
    return answer({"text": "Interrupted." if await call(talk.interrupt) else "It was idle."})


@routes.get(
    "/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def events(
    request: Request,
    after: Seq = None,
    readable: bool = False,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> Response:
    """Each line after a seq, or from now on, with its seq as the event's id.

    `Last-Event-ID` wins over `after`. `readable` gives lines as `/api/conversation` does, and the
    answer under way as `draft` events.
    """
    feed = request.app.state.feed
    refuse_unless(feed.subscribers < MAX_SUBSCRIBERS, 429, f"{MAX_SUBSCRIBERS} follow it already.")
    start = feed.start(after if last_event_id is None else last_event_id)
    return EventSourceResponse(feed.events(start, readable), headers={"x-accel-buffering": "no"})


@routes.get("/conversation", **gives(shapes.Conversation))
async def conversation(before: Seq = None, limit: Limit = 60) -> Response:
    """What the page shows, and the seq from which to follow."""
    return answer(await call(views.conversation, before, limit))


@routes.get("/lines/{seq}", **gives(shapes.Line))
async def line(seq: Annotated[int, Path(ge=1, le=2**53)]) -> Response:
    """One line of the journal, whole."""
    require(found := await call(lambda one: reading.line(one.journal, seq)), "No such line.")
    return answer(found)


@routes.get("/recall", **gives(list[shapes.Hit]))
async def recall(
    request: Request,
    text: str,
    since: str = "",
    until: str = "",
    generation: str = "",
    limit: Limit = 10,
) -> Response:
    """The same as `./inv recall --json`."""
    plan = Recalling(since=since, until=until, generation=generation, limit=limit)
    return answer(await request.app.state.memory.recall(text, plan))


@routes.get("/facts", **gives(list[shapes.Hit]))
async def facts(request: Request) -> Response:
    """The same as `./inv facts --json`."""
    hub = request.app.state
    believed, noted = await asyncio.gather(hub.memory.facts(), hub.notes.current())
    return answer(believed + noted)


@routes.post("/notes", **gives(shapes.Appended))
async def note(given: shapes.Text) -> Response:
    """Leave a fact for the agent to recall, as a guest's word. It wakes nobody."""
    return answer({"seq": (await call(guests.note, GUEST, given.text))["seq"]})


@routes.get("/context", **gives(shapes.Context))
async def context(request: Request, text: str = "") -> Response:
    """The lines that the model is shown now, the agent's facts, and what a text would recall."""
    session: memory.Session = request.app.state.memory
    found = {"epoch": await call(views.epoch), "facts": await session.facts()}
    return answer(found | {"recalled": await session.recall(text, Recalling()) if text else []})


@routes.get("/generations", **gives(list[shapes.Generation]))
async def generations(limit: Annotated[int, Query(ge=0)] = 0) -> Response:
    """The same as `./inv history --json`."""
    return answer((await call(reports.history, limit))[0])


@routes.get("/generations/{name}", **gives(shapes.Change))
async def generation(name: str) -> Response:
    """The same as `./inv show --json`."""
    return answer((await call(reports.show, name))[0])


@routes.post("/back", **gives(shapes.Said))
async def back(given: shapes.Back) -> Response:
    """The same as `./inv back`."""
    return answer({"text": await call(mutation.go_back, given.steps, given.to)})


@routes.get("/waiting", **gives(list[shapes.Waiting]))
async def waiting() -> Response:
    """What waits for an accept, with its diff."""
    return answer(await call(approval.waiting))


@routes.post("/accept", **gives(shapes.Appended))
async def accept(given: shapes.Verdict) -> Response:
    """As `./inv accept`, but at once. The lines that tell the outcome have this seq as `ask`."""
    return answer({"seq": (await call(approval.answer, given.commit, given.yes))["seq"]})


@routes.get("/score", name="score", **gives(list[shapes.Score]))
async def scores(generation: str = "", limit: Annotated[int, Query(ge=0)] = 12) -> Response:
    """The same as `./inv score --json`."""
    return answer((await call(score.score, generation, limit, False))[0])


@routes.get("/spend", **gives(list[shapes.Day]))
async def spend(days: Limit = 30) -> Response:
    """Tokens against the budget, for each of the last days in UTC."""
    return answer(await call(turns.spending, days))


@routes.get("/experiments", **gives(list[shapes.Experiment]))
async def experiments(request: Request) -> Response:
    """Every trial, evolution and `improve` run."""
    return answer(await request.app.state.experiments.current())


@routes.get("/experiments/{seq}", **gives(shapes.Findings))
async def experiment(seq: Annotated[int, Path(ge=1, le=2**53)]) -> Response:
    """One experiment's tries, its audit's curve and its results."""
    return answer(await call(overview.detail, seq))


async def home(_: Request) -> Response:
    return HTMLResponse(page.html())


async def envelope(request: Request) -> Response:
    return Response(request.app.state.post.receive(request.state.caller, await request.body()))


async def refusal(_: Request, error: Exception) -> Response:
    status = 429 if isinstance(error, guests.Later) else 400 if isinstance(error, Refusal) else 503
    return answer({"detail": str(error)}, status)


async def invalid(_: Request, error: RequestValidationError) -> Response:
    faults = [f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}." for each in error.errors()]
    return answer({"detail": " ".join(faults[:5])}, 400)


def application() -> FastAPI:
    app = FastAPI(
        title="Pharate",
        version="1",
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two would load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False},
        max_body_size=MAX_BODY,
        exception_handlers={Refusal: refusal, OSError: refusal, RequestValidationError: invalid},
    )
    app.include_router(routes)
    app.add_route("/", home)
    app.add_route("/peer", envelope, ["POST"])
    return app


if __name__ == "__main__":  # python -m owner.hub.api > docs/openapi.json
    print(json.dumps(application().openapi(), indent=1))

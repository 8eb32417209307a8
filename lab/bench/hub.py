"""The hub: how soon subscribers hear of a line, and how soon an old individual's page shows."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median, quantiles

from lab.bench.age import GENERATIONS, LINES, grow_old
from lab.bench.cycle import times
from lab.bench.rows import Row, timed, typical
from lab.hub_client import Hub, chromium, chromium_path, serving
from lab.throwaway import Throwaway
from owner import reading

SUBSCRIBERS = 100
FIRST_PAGE = ("/", "/api/status", "/api/conversation")
SHOWN = """new Promise((done) => (function look() {
  const filled = ["lines", "state"].every((id) => document.getElementById(id)?.firstChild);
  requestAnimationFrame(filled ? () => done(performance.now()) : look);
})())"""


def subscribe(hub: Hub) -> socket.socket:
    """A bare socket, so that a hundred clients cost the measurement little."""
    line = socket.create_connection((hub.base_url.host, hub.base_url.port))
    asked = f"GET /api/events HTTP/1.1\r\nauthorization: {hub.headers['authorization']}\r\n"
    line.sendall(f"{asked}host: localhost\r\n\r\n".encode())
    line.recv(1)
    return line


def delivery(one: Throwaway, lines: list[socket.socket]) -> float:
    """From before the append, its sync included, until the last subscriber has it."""
    started = time.perf_counter()
    mark = f"id: {one.journal.append('owner', 'padding', text='x' * 300)['seq']}\n".encode()
    for line in lines:
        heard = b""
        while mark not in heard:
            heard = heard[-100:] + line.recv(1 << 16)
    return (time.perf_counter() - started) * 1000


def subscribers(one: Throwaway, scale: float) -> Iterator[Row]:
    def follow() -> None:
        one.journal.append("owner", "padding", text="x" * 300)
        while not next(following):
            pass

    with reading.following(one.journal) as following:
        floor = typical(follow, times(200, scale))
    with serving(one, "--port", "0") as hub, ExitStack() as stack:
        stack.enter_context(subscribe(hub))  # never read again
        for _ in range(times(200, scale)):  # far more than its socket holds
            one.journal.append("owner", "padding", text="x" * 100_000)
        lines = [stack.enter_context(subscribe(hub)) for _ in range(SUBSCRIBERS)]
        time.sleep(2 * scale)  # it has read up on its flows and peers
        spans = [time.sleep(0.01) or delivery(one, lines) for _ in range(1 + times(300, scale))]
    name = f"append to the last of {SUBSCRIBERS} subscribers"
    yield Row(name, median(spans), "ms", "append and read the file", floor)
    yield Row("the same, 99th percentile", quantiles(spans, n=100)[-1], "ms", most=20)


def pages(one: Throwaway, scale: float) -> dict[str, float]:
    """The first of each is the first that a new hub serves."""
    spans = {}
    with serving(one, "--port", "0") as hub:
        spans["first page, fetched"] = timed(lambda: [hub.get(path) for path in FIRST_PAGE])
        for path in ("generations", "experiments", "score", "recall?text=bokadu+dabumo"):
            name = f"/api/{path.partition('?')[0]}"
            spans[f"{name}, first"] = timed(lambda path=path: hub.ask(path))
            spans[name] = typical(lambda path=path: hub.ask(path), times(7, scale))
    if chromium_path():
        with chromium() as browser:
            shown = []
            for _ in range(times(3, scale)):
                with serving(one, "--port", "0") as hub, browser.new_page() as page:
                    time.sleep(1)  # the new window has drawn itself
                    page.goto(hub.link, wait_until="commit")
                    shown.append(page.evaluate(SHOWN))
        spans["first page, in Chromium"] = median(shown)
    return spans


def hub(one: Throwaway, scale: float) -> Iterator[Row]:
    young = pages(one, scale)
    grow_old(one, lines := times(LINES, scale), times(GENERATIONS, scale))
    one.inv("recall", "anything")  # builds its memory
    one.up()
    for name, span in (old := pages(one, scale)).items():
        yield Row(f"{name}, {lines:,} lines", span, "ms", "a newborn", young[name])
    slowest = max(span for name, span in old.items() if name.startswith("first page"))
    yield Row("first page, the slower way", slowest, "ms", most=300)
    yield from subscribers(one, scale)

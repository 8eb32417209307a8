"""A throwaway's hub as a client meets it: over HTTP, and in a browser. For tests and benchmarks."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import httpx2

from kernel import Event, Refusal, require
from lab.throwaway import PATIENCE, Throwaway
from owner import environment

if TYPE_CHECKING:
    from playwright.sync_api import Browser

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


class Hub(httpx2.Client):
    """With the owner's token."""

    def __init__(self, about: Event) -> None:
        headers = {"authorization": f"Bearer {about['token']}"}
        super().__init__(base_url=about["url"], headers=headers, timeout=PATIENCE, trust_env=False)
        self.about, self.link = about, f"{about['url']}/?token={about['token']}"

    def ask(self, path: str, given: Event | None = None) -> Any:
        answer = self.request("GET" if given is None else "POST", f"/api/{path}", json=given)
        require(answer.is_success, f"{path} gave {answer.status_code}: {answer.text}")
        return answer.json()

    @contextmanager
    def events(self, query: str = "", **how: Any) -> Iterator[Iterator[Event]]:
        with self.stream("GET", f"/api/events?{query}", **how) as answer:
            lines = answer.raise_for_status().iter_lines()
            yield (json.loads(line[6:]) for line in lines if line.startswith("data: "))


@contextmanager
def serving(one: Throwaway, *options: str) -> Iterator[Hub]:
    """`./inv serve`, until the block ends as with Ctrl+C."""
    environment.need("hub")
    with one.start("serve", "--json", *options) as process:
        assert process.stdout and process.stderr
        if not (line := process.stdout.readline()):
            raise Refusal(process.stderr.read())
        with Hub(json.loads(line) | {"pid": process.pid}) as hub:
            yield hub
        process.terminate()
        require("Traceback" not in (said := process.communicate(timeout=PATIENCE)[1]), said)


def chromium_path() -> str | None:
    return next(filter(None, map(shutil.which, BROWSERS)), None)


@contextmanager
def chromium() -> Iterator["Browser"]:
    environment.need("browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium_path(), args=QUIET)

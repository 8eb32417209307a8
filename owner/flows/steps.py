"""One firing: run, tell, notify, each handing its text to the next. Done steps are passed over."""

import asyncio
from datetime import UTC, datetime, timedelta

from kernel import Event, Refusal, encode
from owner import reading
from owner.flows.book import Firing
from owner.flows.rules import Flow
from owner.hub import threads
from owner.hub.feed import Feed
from owner.individual import Individual

RUN_SECONDS = 24 * 3600
GRACE_SECONDS = 3  # that a command gets to end when the hub stops
FIRST_PAUSE, LONGEST_PAUSE, NOTIFY_SECONDS = 1, 600, 30
GIVE_UP = timedelta(days=3)  # after the firing, on an address that takes nothing
CUT_SHORT = "The hub stopped while the command ran. It is not run again."
# Only the owner's words are the script. The event comes as two files.
SHELL = 'export PHARATE_EVENT="$2"; exec /bin/sh -c "$1" <"$3"'


class Steps:
    def __init__(self, individual: Individual, feed: Feed, flow: Flow, firing: Firing) -> None:
        self.individual, self.feed, self.flow, self.firing = individual, feed, flow, firing
        self.about = {"flow": firing.line["flow"], "firing": firing.line["seq"]}

    def note(self, kind: str, **fields: object) -> Event:
        return threads.individual().journal.append("owner", kind, **self.about, **fields)

    async def command(self, text: str) -> Event:
        fired = self.firing.line
        event = reading.line(self.individual.journal, fired.get("event", fired["seq"]))
        with self.individual.scratch() as folder:
            (whole := folder / "event.json").write_bytes(encode(event))
            (words := folder / "text").write_bytes(f"{text}\n".encode(errors="replace"))
            self.note("flow.running")
            try:
                argv = ["/bin/sh", "-c", SHELL, "sh", self.flow.run, whole, words]
                output = await self.individual.run(argv, None, RUN_SECONDS)
            except Refusal as failure:
                return self.note("flow.ran", text=f"The command failed:\n{failure}", error=True)
        return self.note("flow.ran", text=output or "The command is done.", error=False)

    async def run(self, text: str) -> Event:
        if self.firing.began:
            return self.firing.ran or self.note("flow.ran", text=CUT_SHORT, error=True)
        running = asyncio.create_task(self.command(text))
        try:
            return await asyncio.shield(running)
        finally:
            await asyncio.wait([running], timeout=GRACE_SECONDS)
            running.cancel()

    async def tell(self, line: int | None) -> str:
        """It has the owner's authority, so it holds the owner's words and only names the line."""
        text = self.flow.tell + f"\n\n(This is about line {line} of your journal.)" * bool(line)
        return await self.feed.answer_to(self.firing.told or self.note("message", text=text)["seq"])

    def send(self, number: int, text: str) -> bool:
        """In a thread, which ends before the hub does: what is sent is also noted."""
        from apprise import Apprise, NotifyFormat

        service, title = Apprise(self.flow.notify[number]), f"Pharate: {self.about['flow']}"
        sent = service.notify(text, title, body_format=NotifyFormat.TEXT, timeout=NOTIFY_SECONDS)
        return bool(sent and self.note("flow.notified", address=number))

    async def notify(self, text: str) -> str:
        """Gives what went wrong, if anything did."""
        left, pause = set(range(len(self.flow.notify))) - self.firing.notified, FIRST_PAUSE
        while left := [n for n in left if not await asyncio.to_thread(self.send, n, text)]:
            failure = f"Address {left[0] + 1} did not take the notification."
            if datetime.now(UTC) - datetime.fromisoformat(self.firing.line["ts"]) > GIVE_UP:
                return failure
            if not self.firing.delayed:
                self.note("flow.delayed", text=f"{failure} Trying again.")
                self.firing.delayed = True
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        return ""

    async def take(self) -> None:
        text, line, failure = self.firing.line["text"], self.firing.line.get("event"), ""
        if self.flow.run:
            ran = await self.run(text)
            text, line, failure = ran["text"], ran["seq"], ran["text"] * ran["error"]
        if self.flow.tell:
            try:
                text = await self.tell(line)
            except Refusal as refusal:
                text = failure = str(refusal)
        failure = await self.notify(text.strip() or "(no text)") or failure
        self.note("flow.ended", text=failure or "It is done.", error=bool(failure))

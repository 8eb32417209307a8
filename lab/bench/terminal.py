"""`talk`, in a real pseudo-terminal."""

import time
from collections.abc import Iterator
from statistics import median

from lab import stand_in
from lab.bench.cycle import settle, times
from lab.bench.rows import Row, ms, timed
from lab.pseudo_terminal import Window, window
from lab.server import PIECE
from lab.stand_in import Answer
from lab.throwaway import Throwaway

PARAGRAPH = (
    "Some **bold** words, some `code`, and " + "more plain words " * 31 + "\n\n"
)  # 100 words


def will_say(one: Throwaway, text: str, pause: float = 0) -> None:
    one.model.script = lambda _: Answer([{"type": "text", "text": text}], pause=pause)


def long_reply(one: Throwaway, screen: Window, words: int) -> float:
    end = f"FINIS{one.state.seq}"  # its own, as the last reply's may yet be drawn again
    will_say(one, PARAGRAPH * (words // 100) + end)
    span = timed(lambda: (screen.type("Go on.\r"), screen.receive(end.encode())))
    one.rest()
    return span


def interrupt(one: Throwaway, screen: Window, text: str, sign: bytes) -> float:
    screen.type(f"{text}\r")
    screen.receive(sign)
    time.sleep(0.2)
    seq, pressed = one.state.seq, time.time() * 1000
    screen.type("\x1b")
    screen.receive(b"interrupted.)")
    return ms(one.wait("reply", seq)) - pressed


def terminal(one: Throwaway, scale: float) -> Iterator[Row]:
    one.configure(max_output=128_000, turn_tokens=10**9)
    settle(one)
    runs, delays = range(times(15, scale)), []
    with window(one, "talk") as screen:
        screen.see("tokens today")
        for number in runs:  # the mark is the last piece, and the reply comes well after it
            will_say(one, "word " * PIECE * 2 + f"\nmark{number:04}", pause=0.06)
            screen.type("Go on.\r")
            delays.append((screen.receive(b"mark%04d" % number) - one.model.last_piece) * 1000)
            one.rest()
        yield Row("token to screen", median(delays), "ms", most=30)
        will_say(one, "streaming " * 1000, pause=0.02)
        spans = [interrupt(one, screen, "Go on.", b"streaming") for _ in runs]
        yield Row("Esc to reply, in a stream", median(spans), "ms", most=100)
        one.model.script = stand_in.script
        spans = [interrupt(one, screen, "run: sleep 60", b"bash: sleep") for _ in runs]
        yield Row("Esc to reply, in a command", median(spans), "ms", most=100)
        words = max(1000, times(50_000, scale))
        tenth, whole = (long_reply(one, screen, count) for count in (words // 10, words))
        yield Row(f"a reply of {words:,} words", whole, "ms", "ten times a tenth", 10 * tenth, 1.5)

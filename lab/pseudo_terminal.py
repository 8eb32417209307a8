"""A command in a real pseudo-terminal, with an emulator to say what a person would see."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pyte

from kernel import require
from lab.throwaway import PATIENCE, Throwaway

# Makes the terminal on its standard input the controlling one, as a shell's is.
LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


class Window:
    def __init__(self, keys: int, process: subprocess.Popen[bytes], columns: int) -> None:
        self.keys, self.process, self.raw, self.drawn = keys, process, bytearray(), 0
        self.screen = pyte.HistoryScreen(columns, 40, history=100_000)
        self.emulator = pyte.ByteStream(self.screen)

    def type(self, text: str) -> None:
        os.write(self.keys, text.encode())

    def resize(self, columns: int) -> None:
        self.text()
        self.screen.resize(40, columns)
        set_size(self.keys, columns)
        self.process.send_signal(signal.SIGWINCH)

    def read(self, seconds: float) -> None:
        if select.select([self.keys], [], [], seconds)[0]:
            with suppress(OSError):  # the command has ended
                self.raw += os.read(self.keys, 1 << 20)

    def text(self) -> str:
        """The scrollback and the screen."""
        self.emulator.feed(bytes(self.raw[self.drawn :]))
        self.drawn, columns = len(self.raw), range(self.screen.columns)
        past = ("".join(row[n].data for n in columns) for row in self.screen.history.top)
        return "\n".join(line.rstrip() for line in (*past, *self.screen.display)).rstrip()

    def until(self, condition: Callable[[str], object]) -> str:
        end = time.monotonic() + PATIENCE
        while not condition(text := self.text()):
            require(time.monotonic() < end, f"Waited in vain, with this in sight:\n{text[-3000:]}")
            self.read(0.05)
        return text

    def see(self, words: str) -> str:
        return self.until(lambda text: words in text)

    def receive(self, data: bytes) -> float:
        """Wait for these bytes to come, without the emulator's delay, and say when they did."""
        start, end = len(self.raw), time.monotonic() + PATIENCE
        while self.raw.find(data, start) < 0:
            require(time.monotonic() < end, f"{data!r} did not come after {self.raw[-500:]}.")
            start = max(start, len(self.raw) - len(data))
            self.read(0.05)
        return time.time()

    def wait(self) -> int:
        while self.process.poll() is None:
            self.read(0.05)
        self.read(0)
        return self.process.returncode


def set_size(terminal: int, columns: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))


@contextmanager
def window(one: Throwaway, *words: str, columns: int = 90, **env: str) -> Iterator[Window]:
    keys, terminal = pty.openpty()
    set_size(keys, columns)
    command = [*one.launcher, "-c", LOGIN, *one.launcher, "-m", "invoke", *words]
    env = {k: v for k, v in one.env.items() if k != "NO_COLOR"} | {"TERM": "xterm-256color", **env}
    with subprocess.Popen(command, cwd=one.root, env=env, stdin=terminal) as process:
        os.close(terminal)
        try:
            yield Window(keys, process, columns)
        finally:
            process.kill()
            os.close(keys)

"""Reading a file that the owner has written, and writing one that is theirs alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import IO

from kernel import Refusal, require


def read_text(path: Path, limit: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from None
    require("\0" not in text, f"{path} is not UTF-8 text.")
    require(len(text.encode()) <= limit, f"{path} is over {limit:,} bytes.")
    return text


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that only the owner can read, and that appears whole or not at all."""
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        with NamedTemporaryFile(dir=folder, delete=False) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)


def write_privately(path: Path, text: str) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(text.encode())

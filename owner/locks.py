"""Lock files. The system lets go of one when its process ends, so none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def taking(path: Path, how: int = fcntl.LOCK_EX) -> Iterator[bool]:
    """Gives whether the lock was free. If so, it is ours until the block ends."""
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, how | fcntl.LOCK_NB)
            free = True
        except BlockingIOError:
            free = False
        yield free


def held(path: Path) -> bool:
    with taking(path, fcntl.LOCK_SH) as free:
        return not free

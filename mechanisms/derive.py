"""Lays out one generation's code and organs, and removes those that the kernel no longer keeps.

usage: derive.py JOB, where JOB is JSON: commit, own (paths), pins, keep, git_dir, derived, cache,
and sound: the commits whose organs are whole

None of the generation's code runs here. A folder appears whole or not at all, and its `.contents`
lists what it should hold.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

HERE = Path(__file__).resolve().parent


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    folder.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder.parents[1] / "tmp") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        names = [str(path.relative_to(draft)) for path in draft.rglob("*")]
        (draft / ".contents").write_text(json.dumps(names))
        with suppress(FileNotFoundError):
            folder.rename(Path(scratch, "old"))
        draft.rename(folder)


def export(git_dir: str, commit: str, own: list[str], draft: Path) -> None:
    """The agent's own files exactly as committed: no hook, filter or attribute has a say."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    git = ["git", f"--git-dir={git_dir}"]
    listing = subprocess.check_output([*git, "ls-tree", "-rlz", commit, "--", *own], env=env)
    entries = [entry.split(b"\t", 1) for entry in listing.split(b"\0") if entry]
    ids = b"".join(about.split()[2] + b"\n" for about, _ in entries)
    blobs, end = subprocess.check_output([*git, "cat-file", "--batch"], input=ids, env=env), -1
    for about, name in entries:
        mode, _, _, size = about.split()
        start = blobs.index(b"\n", end + 1) + 1
        path, end = draft / os.fsdecode(name), start + int(size)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(blobs[start:end])
        path.chmod(0o755 if mode == b"100755" else 0o644)
    shutil.copy(HERE.parent / "pyproject.toml", draft)  # the checks use the species' settings
    (draft / "mechanisms").mkdir()
    shutil.copy(HERE / "reaper.py", draft / "mechanisms")
    compileall.compile_dir(draft / "body", quiet=2)  # the cage cannot; errors are for the gates


def grow(name: str, pin: dict[str, Any], draft: Path, others: list[Path], cache: Path) -> None:
    """Unpack an organ, or link to another generation's copy of the very same archive."""
    folder = draft / f"{name}-{pin['sha256'].lower()}"
    for other in others:
        with suppress(OSError):
            shutil.copytree(other / folder.name, folder, copy_function=os.link)
            break
        shutil.rmtree(folder, ignore_errors=True)
    else:
        sys.path.append(str(HERE))
        from archives import fetch, unpack  # slow to import, and seldom needed

        unpack(fetch(pin, cache), folder, name)
    program = (folder / (pin["program"] or name)).resolve()
    if not (program.is_relative_to(folder.resolve()) and program.is_file()):
        raise ValueError(f"its archive holds no program {pin['program'] or name!r}")
    program.chmod(0o755)
    (draft / "bin" / name).symlink_to(".." / program.relative_to(draft.resolve()))


def main(job: dict[str, Any]) -> None:
    derived, commit = Path(job["derived"]), job["commit"]
    with drafted(derived / "generations" / commit) as draft:
        export(job["git_dir"], commit, job["own"], draft)
    with drafted(derived / "organs" / commit) as draft:
        (draft / "bin").mkdir()
        others = [derived / "organs" / other for other in job["sound"]]
        for name, pin in job["pins"].items():
            try:
                grow(name, pin, draft, others, Path(job["cache"]))
            except (OSError, ValueError) as error:
                sys.exit(f"The organ {name} cannot be used: {error}.")
    for folder in (*derived.glob("generations/*"), *derived.glob("organs/*")):
        if folder.name not in (commit, *job["keep"]):
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The generation cannot be laid out: {error}.")

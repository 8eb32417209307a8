"""One task in Harbor's folder layout: reading it, with its Dockerfile."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from kernel import MB, Event, Refusal, require

APP = "/app"
AGENT_SECONDS, VERIFIER_SECONDS = 1800, 600  # where task.toml says nothing
MAX_TEXT, MAX_FILES, MAX_BYTES = MB, 100_000, 1024 * MB

Files = Mapping[str, str | bytes]


@dataclass(frozen=True)
class Task:
    folder: Path
    instruction: str
    conversation: list[list[str]]  # [said, answered], which the agent remembers from before
    files: dict[str, Path]  # by their path in the container
    workdir: str
    agent_seconds: float
    verifier_seconds: float
    env: dict[str, dict[str, str]]  # for the environment, the verifier and the solution

    @property
    def places(self) -> set[str]:
        """The folders at the container's root that it uses."""
        return {path.split("/")[1] for path in (APP, self.workdir, *self.files)}


def write(folder: Path, files: Files) -> Path:
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data := content.encode() if isinstance(content, str) else content)
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)
    return folder


def text_of(path: Path) -> str:
    require(path.is_file(), f"it has no {path.name} (in just these letters)")
    require(path.stat().st_size <= MAX_TEXT, f"its {path.name} is over {MAX_TEXT // MB} MB")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(f"its {path.name} is not UTF-8 text") from None


def option(table: Event, *keys: str, like: Any) -> Any:
    """A value of task.toml, in any letter case, or else `like`. Harbor has many other keys."""
    for key in keys:
        require(isinstance(table, dict), f"in its task.toml, {keys[0]} must be a table")
        table = {name.lower(): value for name, value in table.items()}
        if key not in table:
            close = get_close_matches(key, table, 1, 0.85)
            close = close or [name for name in table if sorted(name) == sorted(key)]
            require(not close, f"its task.toml has {''.join(close)!r}, where {key!r} is meant")
            return like
        table = table[key]
    value: Any = table
    number = type(like) is int and type(value) in (int, float) and value > 0
    fits = number or (type(like) is not int and type(value) is type(like))
    require(fits, f"in its task.toml, {'.'.join(keys)} cannot be {value!r}")
    return value


def tree(source: Path, target: str) -> Iterator[tuple[str, Path]]:
    """A folder and all in it. A link stays a link."""
    yield target, source
    if not source.is_symlink() and source.is_dir():
        for child in sorted(source.iterdir()):
            yield from tree(child, posixpath.join(target, child.name))


def copied(context: Path, words: str, workdir: str) -> Iterator[tuple[str, Path]]:
    """What one COPY puts where."""
    flags = re.match(r"(--\S+\s+)*", words)
    assert flags
    odd = [flag for flag in flags[0].split() if not flag.startswith(("--chown=", "--link"))]
    require(not odd, f"it needs an image: its Dockerfile has COPY {' '.join(odd)}")
    rest = words[flags.end() :]
    *patterns, to = json.loads(rest) if rest.startswith("[") else shlex.split(rest)
    require(patterns and "$" not in rest, f"it needs an image: its Dockerfile has COPY {rest}")
    target = posixpath.normpath(posixpath.join(workdir, to))
    for pattern in (posixpath.normpath(f"/{each}").lstrip("/") for each in patterns):
        sources = sorted(context.glob(pattern)) if pattern else [context]
        require(sources, f"its Dockerfile copies {pattern}, which is not in environment/")
        for source in sources:
            inside = source.resolve().is_relative_to(context.resolve())
            require(inside, f"its Dockerfile copies {pattern}, a link out of environment/")
            into = to.endswith(("/", ".")) or target in (workdir, APP) or len(sources) > 1
            name = [source.name] if into and not source.is_dir() else []
            yield from tree(source.resolve(), posixpath.join(target, *name))


def build(context: Path) -> tuple[dict[str, Path], str]:
    """The files and the working folder of the image that `environment/` describes."""
    require(not any(context.glob("*compose.y*ml")), "it needs images: it has a compose file")
    if not (recipe := next(context.glob("[Dd]ockerfile"), None)):
        return dict(tree(context.resolve(), APP)) if context.is_dir() else {}, APP
    lines = [line for line in text_of(recipe).split("\n") if line.strip()[:1] not in "#"]
    files, workdir, stages = dict[str, Path](), "", 0
    for line in filter(None, re.sub(r"\\[ \t]*\n", " ", "\n".join(lines)).split("\n")):
        verb, words = [*line.split(None, 1), ""][:2]
        if verb.upper() == "FROM" and not stages:
            stages = 1
        elif verb.upper() == "WORKDIR" and "$" not in words:
            workdir = posixpath.normpath(posixpath.join(workdir or "/", *shlex.split(words)))
        elif verb.upper() == "COPY":
            files.update(copied(context, words.strip(), workdir or APP))
        else:
            raise Refusal(f"it needs an image: its Dockerfile has {' '.join(line.split())[:60]}")
    return files, workdir or APP


def read(folder: Path) -> Task:
    """A refusal's text completes "Skipped NAME: "."""
    reading = "task.toml"
    try:
        config = tomllib.loads(text_of(folder / reading))
        require(not option(config, "steps", like=[]), "it has several steps")
        image = option(config, "environment", "docker_image", like="")
        described = any(folder.glob("environment/[Dd]ockerfile"))
        require(described or not image, f"it needs the image {image}")
        reading = "Dockerfile"
        files, workdir = build(folder / "environment")
        past = folder / (reading := "conversation.json")
        talk = json.loads(text_of(past)) if past.exists() else []
        talk = [[str(said), str(answered)] for said, answered in talk]
    except (ValueError, TypeError, RecursionError) as error:
        raise Refusal(f"its {reading} cannot be read: {error}") from None
    env = {p: option(config, p, "env", like={}) for p in ("environment", "verifier", "solution")}
    require("${" not in str(env), "its task.toml asks for this machine's variables")
    size = sum(path.lstat().st_size for path in files.values())
    require(len(files) <= MAX_FILES and size <= MAX_BYTES, "it has over 100,000 files or 1 GB")
    require(instruction := text_of(folder / "instruction.md").strip(), "its instruction is empty")
    text_of(folder / "tests/test.sh")
    return Task(
        folder,
        instruction,
        talk,
        files,
        posixpath.normpath(
            posixpath.join("/", option(config, "environment", "workdir", like=workdir))
        ),
        option(config, "agent", "timeout_sec", like=AGENT_SECONDS),
        option(config, "verifier", "timeout_sec", like=VERIFIER_SECONDS),
        env,
    )

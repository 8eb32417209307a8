"""A goal: what is measured, what must keep working, and which files may change."""

import hashlib
import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from kernel import conform, read_toml, require
from lab.experiments.authoring import TESTS
from owner.plans import Improvement

FOLDER = ".pharate/goals"
CONFIGURATION = re.compile(
    r"(?i)(^|/)(\.[^/]+(/|$)|(makefile|justfile|(site|user)customize\.py|conftest\.py|setup\.(py|cfg)"
    r"|noxfile\.py|build\.rs|go\.(mod|sum)|(package(-lock)?|tsconfig.*)\.json|requirements.*\.txt"
    r"|[^/]*\.(toml|ini|lock|pth|config\.\w+))$)"
)
RUNS = re.compile(  # a script that a command starts, by itself or through an interpreter
    r"""(?:^|[;&|(\n`]|\b(?:time|exec|python[\d.]*|node|deno|bun|tsx|(?:ba|z)?sh|ruby|perl|php|run|"""
    r"""source|-f)\s)\s*(?:(?:\w+=\S*|-(?!m\b)\S+)\s+)*["']?(?P<module>-m\s+)?(?=(?P<name>[\w./-]+))"""
)


@dataclass(frozen=True)
class Goal:
    name: str
    metric: str = ""
    key: str = ""
    direction: str = "higher"
    guard: str = ""
    setup: str = ""
    paths: list[str] = field(default_factory=list)
    seconds: int = 600
    hint: str = ""

    @property
    def sign(self) -> int:
        return -1 if self.direction.lower() == "lower" else 1

    @property
    def branch(self) -> str:
        return f"pharate/{self.name}"

    @cached_property
    def scripts(self) -> re.Pattern[str]:
        """The files that its commands run, or that could stand in for a module that they run."""
        names = [re.escape(FOLDER) + "/.*"]
        for found in RUNS.finditer(f"{self.metric}\n{self.guard}"):
            name = re.escape(posixpath.normpath(found["name"]))
            module = rf"(src/)?{re.escape(found['name'].replace('.', '/'))}(\.py|/__main__\.py)"
            names.append(module if found["module"] else name)
        return re.compile("|".join(names))

    @cached_property
    def specs(self) -> tuple[GitIgnoreSpec, GitIgnoreSpec]:
        """All the editable paths, and those of them that speak of tests."""
        globs = [glob.removeprefix("./") if glob != "." else "*" for glob in self.paths or ["*"]]
        testing = [glob for glob in globs if re.search("test|spec|^!", glob)]
        return GitIgnoreSpec.from_lines(globs), GitIgnoreSpec.from_lines(testing)

    def editable(self, path: str) -> bool:
        """A wide pattern never opens what measures or guards. One that names such a file does."""
        if path in (posixpath.normpath(glob) for glob in self.paths):
            return True
        if self.scripts.fullmatch(path) or CONFIGURATION.search(path):
            return False
        return self.specs[bool(TESTS.search(path))].match_file(path)


def checked(goal: Goal, where: str) -> Goal:
    require(goal.metric.strip(), f"{where} names no metric.")
    require(
        goal.direction.lower() in ("higher", "lower"), f"In {where}, direction is higher or lower."
    )
    require(
        re.fullmatch(r"\w[\w-]*", goal.name), f"{where} needs a name of letters, digits and dashes."
    )
    require(goal.seconds > 0, "--seconds must be above 0.")
    return goal


def from_file(path: Path) -> Goal:
    table, example = read_toml(path.read_bytes(), str(path)), vars(Goal(""))
    table |= {"paths": [table["paths"]]} if isinstance(table.get("paths"), str) else {}
    settings = conform(table, {key: example[key] for key in example if key != "name"}, str(path))
    return checked(Goal(path.stem.lower(), **settings), str(path))


def chosen(root: Path, plan: Improvement) -> list[Goal]:
    """The one that the flags describe, or else those of the project's files."""
    flags = {key: getattr(plan, key) for key in ("metric", "key", "guard", "setup", "hint")}
    flags |= {"paths": re.findall(r"[^,\s][^,]*?(?=\s*(?:,|$))", plan.paths)}
    if plan.metric:
        digest = hashlib.sha256(repr([plan.metric, plan.lower]).encode()).hexdigest()
        name = plan.goal or f"metric-{digest[:6]}"
        flags |= {"direction": "lower" if plan.lower else "higher"}
        flags |= {} if plan.seconds is None else {"seconds": plan.seconds}
        return [checked(Goal(name, **flags), "--goal")]
    stray = plan.lower or plan.seconds or any(flags.values())
    require(not stray, "Those options describe a goal, so they need --metric.")
    files = {path.stem.lower(): path for path in sorted((root / FOLDER).glob("*.[Tt][Oo][Mm][Ll]"))}
    require(files, f"{root} has no goals. Add --init to find some, or give --metric.")
    names = re.findall(r"[^,\s]+", plan.goal.lower()) or list(files)
    require(set(names) <= files.keys(), f"The goals are {', '.join(files)}; not {plan.goal}.")
    return [from_file(files[name]) for name in dict.fromkeys(names)]

"""Making tasks, from the owner's repository or from HumanEval's format, and proving them sound."""

import asyncio
import gzip
import json
import os
import re
import shlex
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pygit2

from kernel import MB, Event, Refusal, require
from lab.experiments import harbor, loop, run, suite
from lab.experiments.harbor import Files, Task
from lab.experiments.scene import Scene
from owner.individual import Individual
from owner.plans import Trial
from owner.screen import one_line, progress, remark, report, several

NO_SOLUTION = "doing nothing fails, but it has no solution to try"
FINISH = "Finish the function `{}` in solution.py, which now reads:\n\n```python\n{}\n```\n"
MAX_IMPORT = 256 * MB
FIELDS = ("task_id", "prompt", "canonical_solution", "test", "entry_point")
TESTS = re.compile(r"(^|/)(tests?/|__tests__/|spec/|test_|conftest\.py$)|[._](test|spec)\.\w+$")
COMMON = {"task.toml": 'schema_version = "1.4"\n'}
COMMON["environment/Dockerfile"] = "FROM python:3.11\nWORKDIR /app\nCOPY app/ ./\n"
VERIFIER = """\
tests=${{PHARATE_TESTS:-/tests}} logs=${{PHARATE_LOGS:-/logs}}/verifier
{check}
status=$?
rm -rf "$logs"/reward.* && echo $((status == 0)) >"$logs/reward.txt"
"""
# An exit with status 0 from the code under test must not pass for a success, hence the word.
RUN_PROBLEM = """\
word=$RANDOM$RANDOM$RANDOM
echo $word | python3 -I "$tests/check.py" | tail -n 1 | grep -qx $word"""
CHECK_PROBLEM = """\
import os
import runpy

word = input()
names = runpy.run_path("solution.py")
exec(open(os.path.join(os.path.dirname(__file__), "cases.py"), encoding="utf-8").read(), names)
names["check"](names[{name!r}])
print(f"\\n{{word}}")
"""
RUN_COMMAND = """\
(cd "$tests/frozen" 2>/dev/null && find . -type f -print0) | while IFS= read -r -d '' name; do
  mkdir -p "$(dirname "$name")" && rm -rf "$name" && cp -p "$tests/frozen/$name" "$name" || exit
done && bash -c {command}"""


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower())[:60].strip("-") or "task"


def store(folder: Path, tasks: dict[str, Files], links: dict[str, str] | None = None) -> None:
    """Each task appears whole, and replaces none."""
    for name in tasks:
        require(
            not (folder / name).exists(), f"{folder / name} is there already; nothing was added."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, files in tasks.items():
        with TemporaryDirectory(prefix=".", dir=folder) as temp:
            draft = harbor.write(Path(temp, name), {**COMMON, **files})
            for link, target in (links or {}).items():
                (draft / link).parent.mkdir(parents=True, exist_ok=True)
                (draft / link).symlink_to(target)
            draft.rename(folder / name)


def problems(path: Path) -> Iterator[Event]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            text = str(file.read(MAX_IMPORT + 1))
    except (UnicodeDecodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Refusal(f"{path} is not JSON Lines in UTF-8: {error}.") from None
    require(len(text) <= MAX_IMPORT, f"{path} holds over {MAX_IMPORT // MB} MB.")
    for number, line in enumerate(text.split("\n"), 1):
        try:
            problem = json.loads(line) if line.strip() else None
        except (ValueError, RecursionError) as error:
            raise Refusal(f"Line {number} of {path} is not JSON: {error}.") from None
        if line.strip():
            given = problem if isinstance(problem, dict) else {}
            found = {key.lower(): value for key, value in given.items()}
            lacking = [key for key in FIELDS if not isinstance(found.get(key), str | int)]
            require(not lacking, f"Line {number} of {path} has no {', '.join(lacking)}.")
            yield {key: str(found[key]).encode(errors="replace").decode() for key in FIELDS}


def imported(path: Path) -> dict[str, Files]:
    tasks: dict[str, Files] = {}
    for problem in problems(path):
        name, function = slug(problem["task_id"]), problem["entry_point"]
        require(name not in tasks, f"{path} has two problems that would both be named {name}.")
        tasks[name] = {
            "instruction.md": FINISH.format(function, problem["prompt"].strip()),
            "environment/app/solution.py": problem["prompt"],
            "tests/test.sh": VERIFIER.format(check=RUN_PROBLEM),
            "tests/check.py": CHECK_PROBLEM.format(name=function),
            "tests/cases.py": problem["test"],
            "solution/solve.sh": 'cp "${PHARATE_SOLUTION:-/solution}/solution.py" .\n',
            "solution/solution.py": problem["prompt"] + problem["canonical_solution"],
            "task.toml": f"{COMMON['task.toml']}\n[verifier]\ntimeout_sec = 30\n",
        }
    require(tasks, f"{path} holds no problem.")
    return tasks


def contents(repository: pygit2.Repository, name: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """A commit's files, and its links. No history comes along, so no later commit shows."""
    index, files, links, size = pygit2.Index(), {}, {}, 0
    try:
        index.read_tree(repository.revparse_single(name).peel(pygit2.Tree))
    except (KeyError, ValueError, pygit2.GitError):
        raise Refusal(f"{repository.workdir} has no commit {name!r}.") from None
    for entry in index:
        if entry.mode != pygit2.enums.FileMode.COMMIT:  # a submodule
            size += repository.odb.read_header(entry.id)[1]
            require(size <= harbor.MAX_BYTES, f"The files of {name} take over 1 GB.")
            data = repository[entry.id].read_raw()
            if entry.mode == pygit2.enums.FileMode.LINK:
                links[entry.path] = os.fsdecode(data)
            else:
                files[entry.path] = data
    return files, links


def add(plan: Trial, folder: Path) -> str:
    """The repository's tests are put back before the check, so that editing them earns nothing."""
    require(
        plan.instruction.strip() and plan.verify.strip(), "--add needs --instruction and --verify."
    )
    found = pygit2.discover_repository(str(Path(plan.add).expanduser()))
    require(found, f"{plan.add} is not a git repository.")
    repository = pygit2.Repository(found)
    start, links = contents(repository, plan.commit)
    solved = contents(repository, plan.solved)[0] if plan.solved else start
    files: dict[str, str | bytes] = {
        f"environment/app/{name}": data for name, data in start.items()
    }
    files |= {f"tests/frozen/{name}": data for name, data in solved.items() if TESTS.search(name)}
    files["instruction.md"] = f"{plan.instruction.strip()}\n"
    files["tests/test.sh"] = VERIFIER.format(
        check=RUN_COMMAND.format(command=shlex.quote(plan.verify))
    )
    if plan.solved:
        files |= {f"solution/files/{n}": data for n, data in solved.items() if start.get(n) != data}
        gone = "".join(
            f"rm -- {shlex.quote(name)}\n" for name in sorted(start.keys() - solved.keys())
        )
        files["solution/solve.sh"] = f'{gone}cp -Rp "${{PHARATE_SOLUTION:-/solution}}/files/." .\n'
    links = {f"environment/app/{link}": target for link, target in links.items()}
    store(folder, {(name := slug(plan.instruction)): files}, links)
    return name


async def flaw(individual: Individual, task: Task) -> str:
    """Why a task cannot tell a solution from doing nothing, if it cannot."""
    with run.workplace(individual) as folder:
        reward, _ = await Scene(task, folder, individual).verify()
    if reward >= 1:
        return "doing nothing passes"
    if not (task.folder / "solution/solve.sh").is_file():
        return NO_SOLUTION
    with run.workplace(individual) as folder:
        try:
            await (scene := Scene(task, folder, individual)).solve()
        except Refusal as refusal:
            return f"solve.sh failed: {one_line(str(refusal)[-300:], 300)}"
        reward, said = await scene.verify()
    failure = f"its solution scores {reward:g}. {one_line(said[-300:], 300)}"
    return "" if reward >= 1 else failure.strip()


async def check(individual: Individual, name: str, jobs: int) -> Event:
    await individual.find_cage()
    tasks, flaws, done = suite.load(individual, name), {}, 0

    async def examine(name: str) -> tuple[str, str]:
        with tasks.task(individual, name, loop.CHANCE.getrandbits(48)) as task:
            return name, await flaw(individual, task)

    with progress("Checking", len(tasks.names)) as show:
        async for name, found in loop.in_order(map(examine, tasks.names), jobs):
            flaws |= {name: found} if found else {}
            show(done := done + 1, name)
    return {"sound": done - len(flaws), "flawed": flaws, "skipped": tasks.skipped}


def command(individual: Individual, plan: Trial) -> None:
    require(not (plan.add and plan.import_), "Give --add or --import, not both.")
    which = plan.suite
    if plan.add or plan.import_:
        require(plan.suite, "Name the folder that the tasks go in: --suite DIR")
        which = str(folder := Path(plan.suite).expanduser().resolve())
        if plan.add:
            which = str(folder / add(plan, folder))
            remark(f"Added {which}.")
        else:
            store(folder, tasks := imported(Path(plan.import_).expanduser()))
            if not plan.check:
                added = f"Added {several(len(tasks), 'task')} to {folder}."
                return report({"added": list(tasks)}, added, plan.json)
    facts = asyncio.run(check(individual, which, plan.jobs or os.cpu_count() or 1))
    lines = [f"{name}: {why}" for name, why in facts["flawed"].items()]
    counts = f"{facts['sound']} sound, {len(facts['flawed'])} not, {len(facts['skipped'])} skipped."
    report(facts, "\n".join([*lines, counts]), plan.json)
    excused = {NO_SOLUTION} if plan.add else set()
    require(set(facts["flawed"].values()) <= excused, "Not every task is proven sound.")

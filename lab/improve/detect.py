"""What can be measured in a project, going by its files. `--init` then tries each."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from lab.improve.goals import Goal

Read = Callable[[str], str]


def timed(command: str) -> str:
    return f"TIMEFORMAT='%R s'; time {{ {command} >/dev/null 2>&1; }}"


def counted(command: str, pattern: str) -> str:
    """A tool that fails and reports nothing has crashed; that is not zero findings."""
    count = f"out=$({command} 2>&1); s=$?; n=$(grep -cE '{pattern}' <<<\"$out\")"
    return f"{count}; echo $n; [ $s = 0 ] || [ $n != 0 ]"


def python(names: list[str], read: Read) -> Iterator[Goal]:
    wanted = ["pytest coverage ruff"]
    wanted += [f"-r {name}" for name in names if re.fullmatch(r"requirements[\w-]*\.txt", name)]
    configured = read("pyproject.toml") + read("setup.cfg")
    typed = "mypy.ini" in names or re.search(r"\[(tool\.)?mypy", configured)
    packaged = "setup.py" in names or "[build-system]" in configured
    wanted += ["mypy"] * bool(typed) + ["-e '.[test,tests]'"] * packaged
    setup = f"python3 -m venv .venv && .venv/bin/pip install -q {' '.join(wanted)}"
    tests = "python -m pytest -qx"
    base = Goal("", guard=tests, setup=setup, direction="lower", paths=["*.py"])
    omit = "--omit='*/test*,test*,*_test.py,*conftest.py,.venv/*,setup.py,docs/*'"
    measure = "coverage run --source=. -m pytest -q >&2"
    measure += f" && coverage report {omit} --format=total --precision=2"
    yield replace(
        base, name="coverage", metric=measure, direction="higher", paths=["test_*.py", "*_test.py"]
    )
    yield replace(base, name="test-time", metric=timed(tests))
    lint = "ruff check --no-cache --ignore-noqa --output-format concise"
    yield replace(base, name="lint", metric=counted(lint, ":[0-9]+:[0-9]+: "))
    if typed:
        yield replace(base, name="types", metric=counted("mypy --cache-dir ~/mypy .", ": error: "))
    for name in [n for n in names if re.fullmatch(r"(bench\w*/)?bench\w*\.py", n)][:1]:
        yield replace(base, name="benchmark", metric=timed(f"python {shlex.quote(name)}"))


def node(names: list[str], read: Read) -> Iterator[Goal]:
    """A `posttest` often audits, on the network. So the second try goes without those hooks."""
    for test in ("npm test", "npm test --ignore-scripts"):
        yield from node_goals(names, read, test)


def node_goals(names: list[str], read: Read, test: str) -> Iterator[Goal]:
    scripts, tools = {}, {}
    with suppress(ValueError, AttributeError, TypeError):
        package = json.loads(read("package.json"))
        scripts, tools = dict(package.get("scripts", {})), dict(package.get("devDependencies", {}))
    install = "ci" if "package-lock.json" in names else "install --no-package-lock"
    setup = f"npm {install} --no-audit"
    setup += " && npm install --no-save --no-package-lock --no-audit c8@10"
    sources = ["*.js", "*.mjs", "*.cjs", "*.jsx", "*.ts", "*.tsx"]
    base = Goal("", guard=test, setup=setup, direction="lower", paths=sources)
    measure = f"c8 -r json-summary -o ~/c8 {test} >&2 && cat ~/c8/coverage-summary.json"
    tests = ["test/", "tests/", "__tests__/", "*.test.*", "*.spec.*", "/test.*"]
    yield replace(
        base,
        name="coverage",
        metric=measure,
        key="total.lines.pct",
        direction="higher",
        paths=tests,
    )
    yield replace(base, name="test-time", metric=timed(test))
    if "eslint" in tools:
        lint = "eslint --no-inline-config ."
        yield replace(base, name="lint", metric=counted(lint, "^ +[0-9]+:[0-9]+ +(error|warning) "))
    if "tsconfig.json" in names:
        yield replace(base, name="types", metric=counted("tsc --noEmit", "error TS[0-9]+"))
    for script in [name for name in ("bench", "benchmark") if name in scripts][:1]:
        yield replace(
            base, name="benchmark", metric=timed(f"npm run {script}"), paths=[*sources, "!bench*"]
        )
    if "build" in scripts:
        size = "npm run build >&2 && find dist build -type f -exec cat {} + 2>/dev/null"
        size += " | wc -c | grep -vx ' *0'"
        yield replace(base, name="build-size", metric=size)


def rust(names: list[str], read: Read) -> Iterator[Goal]:
    tests = "cargo test --offline -q"
    base = Goal(
        "", guard=tests, setup="cargo fetch", direction="lower", paths=["*.rs", "!benches/"]
    )
    yield replace(base, name="test-time", metric=f"{tests} --no-run || exit; {timed(tests)}")
    lint = "cargo clippy --offline -q --message-format short"
    yield replace(base, name="lint", metric=counted(lint, ":[0-9]+:[0-9]+: (warning|error)"))
    if any(name.startswith("benches/") for name in names):
        bench = "cargo bench --offline -q"
        yield replace(base, name="benchmark", metric=f"{bench} --no-run || exit; {timed(bench)}")
    if "src/main.rs" in names:
        install = "cargo install --offline -qf --no-track --path . --root ~/built"
        yield replace(base, name="build-size", metric=f"{install} && cat ~/built/bin/* | wc -c")


def go(names: list[str], read: Read) -> Iterator[Goal]:
    tests = "go test -count=1 ./..."
    base = Goal("", guard=tests, setup="go mod download", direction="lower", paths=["*.go"])
    measure = "go test -coverprofile ~/cover ./... >&2 && go tool cover -func ~/cover"
    yield replace(base, name="coverage", metric=measure, direction="higher", paths=["*_test.go"])
    yield replace(
        base, name="test-time", metric=f"go test -run xxx ./... >&2 || exit; {timed(tests)}"
    )
    yield replace(base, name="lint", metric=counted("go vet ./...", ":[0-9]+:[0-9]+: "))
    if any("func Benchmark" in read(name) for name in names if name.endswith("_test.go")):
        total = "awk '$4 == \"ns/op\" {s += $3} END {print s}'"
        yield replace(
            base,
            name="benchmark",
            metric=f"set -o pipefail; go test -run xxx -bench . ./... | {total}",
        )
    if "main.go" in names:
        yield replace(
            base,
            name="build-size",
            metric="go build -buildvcs=false -trimpath -o ~/built . && wc -c <~/built",
        )


KINDS = {python: {"pyproject.toml", "setup.py", "requirements.txt"}, node: {"package.json"}}
KINDS |= {rust: {"Cargo.toml"}, go: {"go.mod"}}


def candidates(names: list[str], read: Read) -> list[Goal]:
    kinds = [kind for kind, marks in KINDS.items() if marks.intersection(names)]
    kinds = kinds or [python] * any(name.endswith(".py") for name in names)
    return [
        replace(goal, name=f"{kind.__name__}-" * (len(kinds) > 1) + goal.name)
        for kind in kinds
        for goal in kind(names, read)
    ]

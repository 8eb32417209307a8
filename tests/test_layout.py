"""The design's rules about who imports whom, and how large each part may be."""

import ast
import re
import subprocess
import sys

import pytest

import tasks
from kernel import CHECKOUT
from owner import cli

PARTS = {"kernel", "tasks", "body", "owner", "lab", "mechanisms", "install", "tests"}
BARE = ("owner/launcher.py", "owner/environment.py", "mechanisms/warden.py", "mechanisms/reaper.py")


def sources(part):
    return (
        [CHECKOUT / f"{part}.py"]
        if part in ("kernel", "tasks")
        else (CHECKOUT / part).rglob("*.py")
    )


def imported(paths):
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.split(".")[0] for name in names}


@pytest.mark.parametrize(
    ("part", "barred"),
    [
        ("kernel", PARTS),
        ("mechanisms", PARTS),
        ("body", PARTS - {"body"} | {"anthropic"}),
        ("install", PARTS),
        *((part, {"body", "tasks", "install", "tests"}) for part in ("tasks", "owner", "lab")),
    ],
)
def test_imports_go_one_way(part, barred):
    names = imported(sources(part))
    assert names and not names & barred


def test_what_runs_before_any_library_needs_none():
    assert imported(CHECKOUT / name for name in BARE) <= sys.stdlib_module_names


def test_only_the_hub_needs_the_hubs_extra():
    hubs = {"fastapi", "starlette", "uvicorn", "mcp", "limits", "nacl", "apprise"}
    users = {
        path.parent.name
        for part in PARTS - {"tests"}
        for path in sources(part)
        if imported([path]) & hubs
    }
    assert users == {"hub", "flows", "peers"}
    used = [
        "owner.life",
        "owner.errands",
        "owner.reports",
        "owner.peers.command",
        "owner.flows.command",
    ]
    code = f"import sys, {', '.join(used)}; sys.exit(sorted({hubs} & sys.modules.keys()) or 0)"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)


@pytest.mark.parametrize(("part", "budget"), [("kernel", 1200), ("tasks", 350), ("body", 2500)])
def test_size_is_a_feature(part, budget):
    assert sum(len(path.read_text().splitlines()) for path in sources(part)) <= budget


def test_the_lock_file_pins_hashes_and_names_no_address():
    lock = (CHECKOUT / "requirements.lock").read_text()
    assert "://" not in lock and "--hash=sha256:" in lock


def test_the_kernels_guide_names_real_functions_and_tests():
    guide = (CHECKOUT / "docs/kernel.md").read_text()
    code = "".join(
        path.read_text() for path in (*CHECKOUT.glob("tests/*/*.py"), *sources("kernel"))
    )
    rows = [row for row in guide.splitlines() if "`test_" in row]
    named = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|", 2)[2])}
    assert len(rows) > 20 and {name for name in named if f"def {name}(" not in code} == set()


def test_the_docs_name_real_pages_commands_and_options():
    for page in (
        CHECKOUT / "README.md",
        CHECKOUT / "journal/README.md",
        *CHECKOUT.glob("docs/*.md"),
    ):
        text = page.read_text()
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else [""]
            assert anchor in [h.lower().replace(" ", "-") for h in headings], (page.name, anchor)
        for name, rest in re.findall(r"\./inv ([a-z]+)([^`#\n]*)", text):
            options = set(re.findall(r"(?<= )--[a-z-]+", re.sub(r'".*?"', "", rest)))
            assert options <= set(cli.flags(tasks.TASKS[name])), (page.name, name)

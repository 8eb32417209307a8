"""The design's rules about who imports whom, and how large each part may be."""

import ast
import re

import pytest

from kernel import CHECKOUT

PARTS = {"kernel", "tasks", "body", "owner", "lab", "mechanisms"}


def sources(part):
    return (
        [CHECKOUT / f"{part}.py"]
        if part in ("kernel", "tasks")
        else (CHECKOUT / part).rglob("*.py")
    )


@pytest.mark.parametrize(
    ("part", "barred"),
    [
        ("kernel", PARTS),
        ("mechanisms", PARTS),
        ("body", PARTS - {"body"} | {"anthropic"}),
        *((part, {"body"}) for part in ("tasks", "owner", "lab")),
    ],
)
def test_imports_go_one_way(part, barred):
    nodes = [node for path in sources(part) for node in ast.walk(ast.parse(path.read_text()))]
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert names and not {name.split(".")[0] for name in names} & barred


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

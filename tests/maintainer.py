"""A species of one's own, for tests that change it."""

import re

from lab.experiments.harbor import write
from lab.throwaway import commit_all, git, make_species
from tests import direct_line

SMALL_TEST = "import kernel\n\n\ndef test_it():\n    assert kernel.FORMAT == 1\n"


def lightened(folder):
    """The gates `types` and `tests` look at one file each. test_seed.py has them look at all."""
    for path in set(folder.glob("tests/body/*.py")) - {folder / "tests/body/test_wire.py"}:
        path.unlink()
    others = {f"body/{path.name}" for path in folder.glob("body/*")} - {"body/wire.py"}
    settings = (folder / "pyproject.toml").read_text()
    lighter = re.sub(
        r"(?m)^include = .*", f"include = ['body']\nexclude = {sorted(others)}", settings
    )
    commit_all(direct_line.install(write(folder, {"pyproject.toml": lighter})), "Lighter checks")
    return folder


def quick_species(folder):
    """Its kernel has one test, so that the gate `kernel` takes seconds."""
    lightened(make_species(folder, ("tests/kernel/", "tests/conftest.py")))
    commit_all(write(folder, {"tests/kernel/test_small.py": SMALL_TEST}), "One test")
    return folder


class Maintainer:
    def __init__(self, one):
        self.folder = one.folder / "species"
        git(one.folder, "clone", "-q", one.root, self.folder)
        git(one.root, "remote", "set-url", "origin", self.folder)

    def git(self, *words):
        return git(self.folder, *words)

    def publish(self, name, line, *signing):
        with (self.folder / name).open("a") as file:
            file.write(f"{line}\n")
        self.git("add", "-A")
        self.git(*signing, "commit", "-qm", f"Change {name}")
        return self.git("rev-parse", "HEAD")

    def revert(self):
        self.git("revert", "--no-edit", "HEAD")

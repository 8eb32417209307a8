"""Puts the species into a wheel or an sdist: a git pack of HEAD, and where it came from."""

import json
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Species(BuildHookInterface):
    def git(self, *words: str, given: bytes = b"") -> bytes:
        return subprocess.check_output(["git", *words], cwd=self.root, input=given)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if Path(self.root, "install/pharate/species.pack").exists():
            return  # this is an sdist, which has it already
        if not Path(self.root, ".git").exists():
            raise RuntimeError("Build Pharate from a git clone: its history goes into the wheel.")
        origin = self.git("config", "--default", self.root, "remote.origin.url").decode().strip()
        shallow = Path(self.root, self.git("rev-parse", "--git-path", "shallow").decode().strip())
        about = {
            "commit": self.git("rev-parse", "HEAD").decode().strip(),
            "origin": re.sub(r"(?<=://)[^/@]*@", "", origin)
            if origin.startswith("http")
            else origin,
            "shallow": shallow.read_text() if shallow.exists() else "",
        }
        pack = self.git("pack-objects", "-q", "--revs", "--stdout", given=b"HEAD\n")
        self.scratch = TemporaryDirectory()
        place = "pharate" if self.target_name == "wheel" else "install/pharate"
        for name, data in (("species.pack", pack), ("species.json", json.dumps(about).encode())):
            (path := Path(self.scratch.name, name)).write_bytes(data)
            build_data["force_include"][str(path)] = f"{place}/{name}"

"""`pharate new DIR`: makes a clone of the species from the pack in this package."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent


def clone(folder: Path, origin: str | None) -> None:
    def git(*words: str, given: bytes = b"") -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        subprocess.run(
            ["git", *words], cwd=folder, env=env, input=given, check=True, capture_output=True
        )

    about = json.loads((HERE / "species.json").read_text())
    git("init", "-q", "--initial-branch=main")
    if about["shallow"]:
        (folder / ".git/shallow").write_text(about["shallow"])
    git("index-pack", "--stdin", given=(HERE / "species.pack").read_bytes())
    git("reset", "-q", "--hard", about["commit"])
    git("remote", "add", "--", "origin", origin or about["origin"])
    git("update-ref", "refs/remotes/origin/main", about["commit"])
    git("branch", "--set-upstream-to=origin/main")


def main() -> None:
    parser = argparse.ArgumentParser("pharate", epilog="Example: pharate new ~/moth")
    parser.add_argument("command", choices=["new"], help="make a new individual")
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    parser.add_argument("--species", metavar="URL", help="the repository that it takes from")
    given = parser.parse_args()
    folder = given.folder.expanduser().resolve()
    try:
        if not shutil.which("git"):
            sys.exit("Pharate needs git; install it first.")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            sys.exit(f"{folder} is not empty. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as draft:  # so that a failure leaves it empty
            clone(Path(draft), given.species)
            for entry in Path(draft).iterdir():
                entry.rename(folder / entry.name)
    except OSError as error:
        sys.exit(f"{folder} cannot be made: {error.strerror}.")
    except subprocess.CalledProcessError as error:
        sys.exit(f"git failed: {error.stderr.decode(errors='replace').strip()}")
    print(f"A new individual is in {folder}. Next: cd {shlex.quote(str(folder))} && ./inv up")

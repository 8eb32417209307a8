"""Makes `.venv` follow the lock file. `./inv` runs this before any library is there."""

import fcntl
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOCK, ENV = ROOT / "requirements.lock", ROOT / ".venv"
PYTHON, STAMP = ENV / "bin/python", ENV / "requirements.lock"


def step(command: list[str | Path], otherwise: str) -> None:
    """Run a command, showing one line of progress, and all that it said only if it fails."""
    said = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            said.append(line)
            if line.startswith(("Collecting", "Processing", "Installing")):
                shown = "  " + re.sub(r"/.*/| \(.*|:.*", "", line.strip())
                print(
                    f"\r\033[K{shown}" if sys.stdout.isatty() else f"{shown}\n", end="", flush=True
                )
    print("\r\033[K" if sys.stdout.isatty() else "", end="")
    if process.returncode:
        sys.exit(f"{''.join(said[-12:])}\n{otherwise}")


def main() -> None:
    with LOCK.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two first commands at once make one environment
        if PYTHON.exists() and STAMP.exists() and STAMP.read_bytes() == lock.read():
            return
        print(
            "Making Pharate's Python environment in .venv (about half a minute, once)", flush=True
        )
        if not (PYTHON.exists() and (ENV / "bin/pip").exists()):
            venv: list[str | Path] = [sys.executable, "-m", "venv", "--clear", ENV]
            step(venv, "Python cannot make an environment. On Debian, install python3-venv.")
        pip = [PYTHON, "-um", "pip", "install", "--disable-pip-version-check", "--require-hashes"]
        step([*pip, "--no-deps", "-r", LOCK], "The libraries cannot be installed; see above.")
        shutil.copy(LOCK, STAMP)


if __name__ == "__main__":
    main()

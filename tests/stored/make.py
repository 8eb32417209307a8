"""Lives a short life, and keeps it as this version's fixture. Run it once for each release.

usage: python -m tests.stored.make FOLDER    an empty one; its path ends up in the journal
"""

import json
import sys
import tarfile
import tomllib
from pathlib import Path

from kernel import CHECKOUT, OWN_PATHS
from lab.hub_client import serving
from lab.server import Server
from lab.stand_in import calls
from lab.throwaway import Throwaway, git, make_species
from tests.lab.test_improve import FLAGS, editing, project
from tests.stored.reports import reports
from tests.strings import first, grow, write

FLOWS = '[relay]\non = "fact.noted"\nrun = "cat"\ntell = "A tool has left a note."\n'
PEER = "http://127.0.0.1:9#moth.3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29"


def live(one):
    seq = one.send("My boat is called Halcyon. 我的船很小。")
    one.reply_to(seq)
    first(one, calls("fact", subject="the boat", relation="is", value="Halcyon", sources=[seq]))
    one.say("Keep that.")
    first(one, calls("schedule", when="0 7 29 2 *", text="Leap day"))
    one.say("Wake me on leap days.")
    one.inv("mutate", "--wish", "run: echo Be kind. >> body/prompt.md\nmutate: I am curt")
    write(one, "kernel.py", "# mine")
    one.attempt("mutate", "--why", "Refused at paths")
    (one.workspace / "kernel.py").unlink()
    grow(one, "Taken back")
    one.inv("back")
    grow(one, "A sibling")
    one.inv("trial", "--suite", "easy", "--pairs", "2")
    editing(one, "echo 12 >value.txt")
    one.inv("improve", project(one.folder / "shop"), *FLAGS, "--cycles", "1")
    one.inv("grant", one.folder / "shop", "--read-only")
    one.inv("peers", "--allow", PEER)
    (one.individual.config / "flows.toml").write_text(FLOWS)
    with serving(one) as hub:
        one.wait("flow.listed")
        hub.ask("notes", {"text": "The harbour closes at dusk."})
        one.wait("flow.ended")
    one.inv("peers", "--to", "moth", "Are you there?")
    one.inv("down")
    one.send("Still unanswered.")


def main(folder):
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    with Server() as model:
        one = Throwaway(folder, make_species(folder / "species"), model)
        git(one.root, "checkout", "-q", "--orphan", "small")  # generation 0 is only its own paths
        git(one.root, "rm", "-rq", "--cached", ".")
        git(one.root, "add", *OWN_PATHS, ".gitignore")
        git(one.root, "commit", "-qm", "The seed")
        one.configure(day_tokens=900_000, timezone="Europe/Paris", hub_port=20777, effort="low")
        (one.individual.config / "instructions.md").write_text("Answer in English.\n")
        one.up()
        live(one)
    one.inv("backup", folder / "backup")
    with tarfile.open(folder / "backup") as tar:
        tar.extractall(kept := Path(__file__).parent / version, filter="data")
    (kept / "reports.json").write_text(json.dumps(reports(one), indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

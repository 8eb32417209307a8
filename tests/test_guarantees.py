"""For each guarantee in docs/kernel.md: break the line that holds it, and see its test fail."""
# ruff: noqa: E501

import re
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from kernel import CHECKOUT
from lab.throwaway import ENV, commit_all, make_species

ROWS = re.findall(r"(?m)^\| (.*) \| `.*` \| (`.*`) \|$", (CHECKOUT / "docs/kernel.md").read_text())
PINNED = {guarantee: re.findall(r"`(\w+)`", tests) for guarantee, tests in ROWS}
# By the start of its guarantee: some code of kernel.py, and what it becomes.
BREAKS = {
    "An acknowledged line": ("os.fsync(file.fileno())", "pass"),
    "Each line has one seq": ("fcntl.flock(lock, fcntl.LOCK_EX)\n", "pass\n"),
    "A checkpoint equals": ('| saved | {"seq": seq}', '| saved | {"seq": seq, "waiting": []}'),
    "Start-up does not slow": ("next(marks, 0)", "0"),
    "Torn and damaged": ("aside.write_bytes(torn)", "pass"),
    "A full disk": ("except OSError as error:\n                self.b", "except () as error:\n                self.b"),
    "Authority comes": ('case "owner", "grant":', 'case _, "grant":'),
    "The body cannot speak": (" and not NOT_THE_BODYS.match(kind)", ""),
    "The body's lines": ("state.today(state.day_bytes) < MAX_DAY_BYTES", "True"),
    "One kernel": ("fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)", "fcntl.flock(lock, 1)"),
    "With no cage": ("""'! (: < "$0")'""", "':'"),
    "The body cannot write": (
        "[code, organs, self.journal.path.parent], [self.workspace,",
        "[organs, self.journal.path.parent], [code, self.workspace,",
    ),
    "It cannot read": ('{"HOME": temp, "TMPDIR"', '{**os.environ, "HOME": temp, "TMPDIR"'),
    "The network is off": ("writes, state.network, self", "writes, True, self"),
    "A grant never opens": ("reads.append(git)", "pass"),
    "Every process ends": ("mechanisms/warden.py", "while LINUX:", "while False:"),
    "Git meets": (
        '"workspace.sh", *args], cage)',
        '"workspace.sh", *args], Cage(self.workspace, cage.reads, [*cage.writes, self.root.parent]))',
    ),
    "The key is nowhere": ('result["text"].replace(key or "\\0", "[key]")', 'result["text"]'),
    "The model is fixed": (" if name in REQUEST_FIELDS}", "}"),
    "Spending is capped": ("state.today(state.day_tokens) >= settings.day_tokens", "False"),
    "An outage": ("not (body.call or self.blocked)", "not self.blocked"),
    "An organ comes": ('urlsplit(pin["url"]).hostname in hosts', "True"),
    "An organ is what": ("await individual.run(check, Cage(folder, [folder]), seconds)", "pass"),
    "The agent needs": ('again = past["rolled_back"] and', "again = False and"),
    "Only its own paths": ("require(not foreign, ", "require(True, "),
    "Type checking": ("require(not added, ", "require(True, "),
    "A check without": ('require(re.search(rf"(?m)^{verdict}.*\\Z", output), ', "require(True, "),
    "A lineage can": ("[types, smoke, tests]]", "[types, tests]]"),
    "The species only": ("forward = individual.base(known, commit) == known", "forward = True"),
    "A new kernel": ("require(not individual.unaccepted(species), ", "require(True, "),
    "Only a maintainer's": ("if keys := individual.settings().maintainers:", "if keys := []:"),
    "A claimed gain": ('"trial: better" if claims_gain(ask)', '"trial: " if claims_gain(ask)'),
    "Each request": ('and ask in state.asks and ask["seq"] > state.went_back:\n                await', "and ask in state.asks:\n                await"),
    "With `approve`": ("if self.settings.approve:", "if False:"),
    "The swap comes": ("if not body.ready or (body.turn and not (body.call and state.stalled)):", "if not body.ready or (body.turn and not self.passed):"),
    "Only the model's": ('body.answer is not None and body.answer in line["text"]', "True"),
    "Time that a body": ("body.silence += bool(body.turn or not body.ready)", "body.silence += round(time.time() - getattr(self, 't', time.time())) * bool(body.turn); self.t = time.time()"),
    "Watching never ends": ("if strikes < STRIKES and not state.probation:", "if not state.probation:"),
    "A deadly message": ("if len(body.turn) == 1 and", "if False and"),
    "Derived files": ("if body.failure and sound:", "if body.failure:"),
}  # fmt: skip


def break_of(guarantee):
    [found] = [edit for start, edit in BREAKS.items() if guarantee.startswith(start)]
    return found if len(found) == 3 else ("kernel.py", *found)


def test_each_guarantee_has_a_break_that_fits_the_code():
    assert len(PINNED) == len(BREAKS)
    for name, old, _ in map(break_of, PINNED):
        assert (CHECKOUT / name).read_text().count(old) == 1, old


@pytest.mark.slow
@pytest.mark.parametrize("guarantee", PINNED)
def test_with_its_line_broken_a_guarantees_test_fails(guarantee, tmp_path):
    copy, (name, old, new) = make_species(tmp_path / "copy"), break_of(guarantee)
    (copy / name).write_text((copy / name).read_text().replace(old, new))
    compile((copy / name).read_text(), name, "exec")
    commit_all(copy, "Broken")
    names = " or ".join(PINNED[guarantee]).replace("every_checkpoint", "TestLife or every")
    files = [
        path
        for path in copy.glob("tests/*/*.py")
        if re.search("|".join(PINNED[guarantee]), path.read_text())
    ]
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=line", f"--basetemp={tmp_path / 'run'}"]
    command += ["-m", "slow or not slow", "-k", names, *files]
    try:
        done = subprocess.run(command, cwd=copy, env=ENV, capture_output=True, text=True)
    finally:
        for process in psutil.process_iter():  # what a broken kernel has left in our folder
            with suppress(psutil.Error):
                if process.cwd().startswith(f"{tmp_path}/"):
                    process.kill()
    print(done.stdout[-1500:])
    assert done.returncode == 1 and "FAILED" in done.stdout

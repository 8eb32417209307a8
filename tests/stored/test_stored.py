"""What each release wrote must open whole in every later one. Never edit these folders."""

import json
import tarfile
from pathlib import Path

import pytest

from lab.server import MODEL
from tests.stored.reports import reports

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/journal.jsonl"))


def holds(now, then):
    """A later release may say more, but nothing else."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], then[key]) for key in then)
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("stored", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_life_opens_whole_and_goes_on(unborn, stored, tmp_path):
    with tarfile.open(tmp_path / "backup", "w:gz") as tar:
        for path in sorted(stored.iterdir(), key=lambda path: "pharate-backup" not in path.name):
            if path.name != "reports.json":
                tar.add(path, path.name)
    (unborn.individual.config / "settings.toml").unlink()
    unborn.inv("restore", tmp_path / "backup")
    now = reports(unborn)
    for name, then in json.loads((stored / "reports.json").read_text()).items():
        assert holds(now[name], then), name

    unborn.configure(url=unborn.model.url, model=MODEL)
    unborn.up()  # the body of that release, under this kernel
    assert "Still unanswered" in unborn.lines("reply")[-1]["text"]
    assert "Answer in English" in str(unborn.model.requests[-1]["system"])
    assert "Halcyon" in json.loads(unborn.inv("recall", "我的船", "--json"))[0]["text"]
    assert "Back at generation 0" in unborn.inv("back", "2")
    assert unborn.journal.path.read_bytes().startswith((stored / "journal.jsonl").read_bytes())
    assert unborn.status()["damaged_lines"] == []


def test_there_is_a_stored_life():
    assert RELEASES

"""`backup` and `restore`: the journal, its commits, and the settings. Never the key."""

import gzip
import os
import re
import shutil
import tarfile
import zlib
from pathlib import Path

import pygit2

from kernel import Refusal, now, require
from owner import power
from owner.files import replacing, write_privately
from owner.git import git, piped
from owner.individual import Individual
from owner.journal import Journal
from owner.lineage import born
from owner.screen import remark, say

MARK = "pharate-backup-1"
OWNERS = ("settings.toml", "instructions.md", "flows.toml")
MEMBERS = {MARK, "journal.jsonl", "commits", "pack", "shallow", *OWNERS}
DAMAGED = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


def is_backup(path: Path) -> bool:
    try:
        with tarfile.open(path) as tar:
            return (first := tar.next()) is not None and first.name == MARK
    except DAMAGED:
        return False


def shallow_file(individual: Individual) -> Path:
    return individual.root / git(individual.root, "rev-parse", "--git-path", "shallow")


def backup(individual: Individual, name: str) -> None:
    """A commit is kept before a line names it, so the journal is cut first."""
    path, journal = Path(name).expanduser().resolve(), individual.journal
    require(path.parent.is_dir(), f"There is no folder {path.parent}.")
    spare = not path.exists() or (path.is_file() and (not path.stat().st_size or is_backup(path)))
    require(spare, f"{path} is there already, and is no backup. Name another file.")
    with journal.locked():
        lines, size = born(individual).seq, journal.offset
    remark(f"Saving {lines:,} lines ...")
    with individual.scratch() as folder, replacing(path) as draft:
        commits = git(individual.root, "for-each-ref", "--format=%(objectname)", "refs/pharate")
        (folder / MARK).touch()
        (folder / "commits").write_text(f"{commits}\n")
        wanted = f"{commits}\n".encode()
        pack = piped(individual.root, "pack-objects", "-q", "--revs", "--stdout", given=wanted)
        (folder / "pack").write_bytes(pack)
        files = [folder / MARK, folder / "commits", folder / "pack", shallow_file(individual)]
        files += [individual.config / name for name in OWNERS]
        files += journal.path.parent.glob("torn-*")
        with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1, dereference=True) as tar:
            for file in filter(Path.is_file, files):
                tar.add(file, file.name)
            with journal.path.open("rb") as source:
                (member := tarfile.TarInfo("journal.jsonl")).size = size
                tar.addfile(member, source)
    say(f"Saved {lines:,} lines and their commits in {path}. The key is not in it.")


def unpack(path: Path, folder: Path) -> None:
    require(is_backup(path), f"{path} is not a backup of Pharate's.")
    try:
        with gzip.open(path) as stream:
            with tarfile.open(fileobj=stream, mode="r|") as tar:
                for member in tar:
                    source = tar.extractfile(member) if member.isreg() else None
                    known = member.name in MEMBERS or re.fullmatch(r"torn-[\w.-]+", member.name)
                    if not (source and known):
                        raise tarfile.TarError(f"it holds {member.name!r}")
                    with replacing(folder / member.name) as file:
                        shutil.copyfileobj(source, file)
            stream.read()  # its checksum comes last
    except DAMAGED as error:
        raise Refusal(f"{path} is damaged: {error}.") from None
    whole = all((folder / name).exists() for name in ("journal.jsonl", "commits", "pack"))
    require(whole, f"{path} is not whole.")


def begins_with(longer: Path, shorter: Path) -> bool:
    with longer.open("rb") as whole, shorter.open("rb") as start:
        chunks = iter(lambda: start.read(1 << 20), b"")
        return all(whole.read(len(chunk)) == chunk for chunk in chunks)


def take_commits(individual: Individual, folder: Path) -> None:
    git(individual.root, "index-pack", "--stdin", given=(folder / "pack").read_bytes())
    if (folder / "shallow").exists():  # where history ends, unless this clone has more of it
        known, ends = individual.repository, (folder / "shallow").read_text().split()
        parents = {c: known[c].peel(pygit2.Commit).parent_ids for c in ends if c in known}
        cut = [commit for commit in parents if not all(each in known for each in parents[commit])]
        for commit in cut:
            with shallow_file(individual).open("a") as file:
                print(commit, file=file)
    commits = re.findall(r"(?m)^[0-9a-f]{40}$", (folder / "commits").read_text())
    orders = "".join(f"update refs/pharate/{commit} {commit}\n" for commit in set(commits))
    git(individual.root, "update-ref", "--stdin", given=orders.encode())


def restore(individual: Individual, name: str) -> None:
    path, journal, stamp = Path(name).expanduser(), individual.journal, now().replace(":", "")
    with individual.scratch() as folder, power.sole(individual), journal.locked() as state:
        remark("Reading the backup ...")
        unpack(path, folder)
        saved = Journal(folder / "journal.jsonl", folder)
        lines = saved.read().seq
        longer = f"The life here has {state.seq:,} lines, and the backup {lines:,}."
        require(state.seq <= lines, f"{longer} To have both, restore it in a fresh clone.")
        take_commits(individual, folder)
        if state.seq and not begins_with(saved.path, journal.path):
            os.link(journal.path, aside := journal.path.with_name(f"replaced-{stamp}.jsonl"))
            say(f"The shorter, different life that was here is kept as {aside}")
        if individual.workspace.exists():
            individual.workspace.rename(aside := individual.derived / f"workspace-{stamp}")
            say(f"The workspace that was here is kept as {aside}")
        for file in (folder / name for name in OWNERS if not (individual.config / name).exists()):
            if file.exists():
                write_privately(individual.config / file.name, file.read_text("utf-8-sig"))
        for file in (*folder.glob("torn-*"), saved.path):
            file.replace(journal.path.with_name(file.name))
    settings = individual.settings()
    keyless = settings.url.startswith("http") and not individual.key(settings.url)
    then = "./inv setup, if the model needs a key, and then " * keyless
    number = journal.read().current.get("number")
    say(f"Restored {lines:,} lines, at generation {number}. Next: {then}./inv up")

"""`offer`: one change of this lineage, rebuilt on the species, checked, and sent by the owner."""

import asyncio
import os
import re
import shutil
import subprocess

import pygit2

from kernel import Event, Refusal, require
from owner import reading
from owner.describe import generation
from owner.git import git
from owner.individual import Individual
from owner.lineage import born, changes, find
from owner.plans import Offering
from owner.screen import one_line, remark, say
from owner.species import privacy, remote, witness
from owner.species.taking import nobody


def motive_of(individual: Individual, commit: str) -> str:
    """Less its evidence, which is lines of this journal."""
    match reading.line(individual.journal, individual.journal.state.lineage[commit]["ask"]):
        case {"motive": {"problem": problem, "expectation": expectation}}:
            return f"{problem}\n\nExpected: {expectation}"
        case line:
            return str(line.get("motive", "")).partition("\nEvolved: ")[0]


def last_trial(individual: Individual, parent: str, commit: str) -> Event | None:
    """The latest, whatever it said. What `evolve` selected on is biased, so it is left out."""
    trials = reading.latest(individual.journal, "experiment.ended")
    return next(
        (t for t in trials if (t.get("base"), t.get("candidate")) == (parent, commit)), None
    )


def rebuilt(individual: Individual, parent: str, commit: str, species: str) -> pygit2.Oid:
    repository = individual.repository
    took = individual.base(commit, species) != individual.base(parent, species)
    require(not took, "That generation only took from the species. Name another.")
    before, theirs, after = (repository[c].peel(pygit2.Tree) for c in (parent, species, commit))
    index = repository.merge_trees(before, theirs, after)
    if index.conflicts:
        names = {str(entry.path) for sides in index.conflicts for entry in sides if entry}
        raise Refusal(f"Alone, it does not fit the species' {', '.join(sorted(names))}.")
    tree = index.write_tree(repository)
    require(tree != theirs.id, "The species has that already.")
    return tree


def added(individual: Individual, species: str, commit: str) -> str:
    """All that a commit has beyond the species, as text."""
    parts = []
    for patch in filter(None, changes(individual, species, commit)):
        new = [
            line.raw_content for hunk in patch.hunks for line in hunk.lines if line.origin == "+"
        ]
        try:
            parts += [patch.delta.new_file.path, text := b"".join(new).decode()]
        except UnicodeDecodeError:
            text = "\0"
        require(
            "\0" not in text, f"{patch.delta.new_file.path} is not text, so it cannot be checked."
        )
    return "\n".join(parts)


async def prepare(individual: Individual, name: str, why: str) -> Event:
    state, repository = born(individual), individual.repository
    source = find(state, name) if name else state.commit
    known = state.lineage[source]
    require(known["parent"], "Generation 0 is the species' own. Name a later one.")
    require(known["hardened"], f"{generation(state, source).capitalize()} never hardened.")
    species = await asyncio.to_thread(remote.species, individual)
    tree = rebuilt(individual, known["parent"], source, species)
    why = why or motive_of(individual, source)
    require(why := why.replace("\0", "").strip(), "It needs a motive.")
    title = one_line(why.partition("\n")[0], 72)
    why = why if why.startswith(f"{title}\n") or why == title else f"{title}\n{why}"
    why = re.sub(r"\n+", "\n\n", why, count=1)

    def commit(message: str) -> str:
        return str(
            repository.create_commit(None, nobody(), nobody(), f"{message}\n", tree, [species])
        )

    draft, found = commit(why), last_trial(individual, known["parent"], source)
    await privacy.check(
        individual, f"{why}\n{added(individual, species, draft)}", species, known["ask"]
    )
    vetted = await witness.as_a_stranger(individual, species, draft)
    require(
        "gate" not in vetted,
        f"For a stranger it fails at {vetted.get('gate')}:\n{vetted.get('output')}",
    )
    told = witness.measurements(
        individual, vetted, found, os.path.basename((found or {}).get("model", ""))
    )
    await individual.in_repository("keep", offered := commit("\n\n".join([why, "\n".join(told)])))
    return individual.journal.append("owner", "offer.prepared", commit=offered, source=source)


def shown(individual: Individual, prepared: Event) -> str:
    if "report" in prepared:
        (path := individual.derived / f"rayforce-fault-{prepared['seq']}.md").write_text(
            prepared["report"], "utf-8"
        )
        return f"{prepared['report']}\nNothing has left. The file for RayforceDB's makers is {path}"
    commit = individual.repository[prepared["commit"]].peel(pygit2.Commit)
    species, author = str(commit.parent_ids[0]), commit.author
    head = f"commit {commit.id}, on the species at {species[:8]}\n"
    head += f"Author: {author.name} <{author.email}>"
    patch = changes(individual, species, str(commit.id)).patch
    how = f"Nothing has left. To send just this: ./inv offer --send {str(commit.id)[:12]}"
    return f"{head}\n\n{commit.message}\n{patch}\n{how}"


def pull_request(individual: Individual, to: str, branch: str, title: str, body: str) -> str:
    """Its address, or nothing if `gh` is not there or cannot make one."""
    if not shutil.which("gh"):
        return ""
    urls = {each.name: each.url or "" for each in individual.repository.remotes}
    fork = re.search(r"([\w.-]+)/[^/]+/?$", urls.get(to, to))
    head = f"{fork[1]}:{branch}" if fork and to != "origin" else branch
    command = ["gh", "pr", "create", f"--repo={urls['origin']}", "--base=main", f"--head={head}"]
    command += [f"--title={title}", "--body-file=-"]
    done = subprocess.run(command, cwd=individual.root, input=body, capture_output=True, text=True)
    if done.returncode:
        remark(f"gh could not open a pull request: {done.stderr.strip()}")
    return "" if done.returncode else done.stdout.strip()


def send(individual: Individual, name: str, to: str) -> None:
    offers = (
        line.get("commit", "") for line in reading.latest(individual.journal, "offer.prepared")
    )
    commit = next((c for c in offers if len(name) >= 8 and c.startswith(name.lower())), "")
    require(commit, f"No offer was prepared as {name}. Give 8 or more of its letters.")
    branch = f"offer/{commit[:12]}"
    only = ("--no-follow-tags", "--recurse-submodules=no", "--no-signed")
    git(individual.root, "push", "-q", *only, "--", to, f"{commit}:refs/heads/{branch}")
    title, _, body = individual.repository[commit].peel(pygit2.Commit).message.partition("\n")
    body = f"{witness.fenced(body)}\n\nTo try it: `./inv witness pull/NUMBER/head`\n"
    address = pull_request(individual, to, branch, title, body)
    individual.journal.append("owner", "offer.sent", commit=commit, branch=branch, address=address)
    paste = (
        f"Open a pull request from it to the species' main, with this text:\n\n{title}\n\n{body}"
    )
    say(f"Pushed the branch {branch}. {f'The pull request: {address}' if address else paste}")


def pending(individual: Individual) -> Event | None:
    """What was prepared last, unless it has been sent or the agent has changed since."""
    prepared, sent = (
        next(reading.latest(individual.journal, f"offer.{kind}"), None)
        for kind in ("prepared", "sent")
    )
    unsent = prepared and not (sent and sent["commit"] == prepared.get("commit"))
    current = prepared and prepared["seq"] > individual.journal.read().since
    return prepared if unsent and current else None


def command(individual: Individual, name: str, plan: Offering) -> None:
    if plan.send:
        return send(individual, plan.send, plan.to)
    if not (prepared := None if name or plan.why else pending(individual)):
        remark("Rebuilding it on the species, and checking it as a stranger would ...")
        prepared = asyncio.run(prepare(individual, name, plan.why))
    say(shown(individual, prepared))

"""What a night has to show for one goal: in words, and as a draft pull request."""

import shutil
import subprocess

from kernel import Event, require
from lab.improve.goals import Goal
from lab.improve.project import Project
from owner.describe import improvement
from owner.git import git
from owner.screen import fenced
from owner.species.remote import FETCH


def check_ready(project: Project, goals: list[Goal]) -> None:
    """Before the night, not after it. A fresh clone, as in CI, goes on from the pushed branch."""
    require(shutil.which("gh"), "--pr needs gh, GitHub's command, on the PATH.")
    require("origin" in list(project.theirs.remotes.names()), "--pr needs a remote named origin.")
    for branch in (f"refs/heads/{goal.branch}" for goal in goals if not project.tip(goal.branch)):
        if git(project.root, "ls-remote", "origin", branch):
            git(project.root, *FETCH, "origin", f"{branch}:{branch}")


def pull_request(project: Project, goal: Goal, found: Event) -> str:
    def gh(*words: str, given: str = "") -> str:
        done = subprocess.run(
            ["gh", "pr", *words], cwd=project.root, input=given, capture_output=True, text=True
        )
        require(done.returncode == 0, f"gh pr {words[0]} failed: {done.stderr.strip()}")
        return done.stdout.strip()

    commits = git(
        project.root,
        "log",
        "--reverse",
        "--no-show-signature",
        "--format=%h %s",
        f"{found['base']}..{found['commit']}",
    )
    parts = [f"**{goal.name}** ({goal.direction.lower()} is better): {improvement(found)}"]
    parts += ["Metric:", fenced(goal.metric, "sh")]
    parts += ["Guard:", fenced(goal.guard, "sh")] * bool(goal.guard)
    parts += ["One commit for each kept change:", fenced(commits)]
    parts += ["Made by Pharate. A number can be gamed, so read the changes."]
    title = f"--title=Improve {goal.name}: {found['before']:.6g} to {found['after']:.6g}"
    git(
        project.root,
        "push",
        "-q",
        "--no-follow-tags",
        "origin",
        f"{found['commit']}:refs/heads/{goal.branch}",
    )
    if address := gh(
        "list", f"--head={goal.branch}", "--state=open", "--json=url", "--jq=.[0].url // empty"
    ):
        gh("edit", address, title, "--body-file=-", given="\n\n".join(parts))
        return address
    into = [] if project.theirs.head_is_detached else [f"--base={project.theirs.head.shorthand}"]
    return gh(
        "create",
        "--draft",
        f"--head={goal.branch}",
        *into,
        title,
        "--body-file=-",
        given="\n\n".join(parts),
    )

"""Offering and witnessing, between two individuals and their species."""

import asyncio
import json
import random
import string

import pytest

from kernel import Refusal
from lab.experiments import harbor
from lab.stand_in import calls
from lab.throwaway import git
from owner.species import privacy
from tests.maintainer import Maintainer
from tests.skills import skilled, task, teach
from tests.strings import complaint, first, grow


@pytest.mark.slow
def test_an_offer_leaves_alone_and_only_when_sent_and_another_witnesses_it(one, make, tmp_path):
    species = Maintainer(one)
    name = "renwoeht"[::-1]  # spelt out, it would be in the species, and so be public
    git(one.root, "config", "user.name", f"A. {name}")
    grow(one, f"A private change by {name}")
    assert f"the owner's name: '{name}'" in complaint(one, "offer")
    teach(one, "It knows sums.")
    one.inv("mutate", "--why", "Learn sums\nIt could not ``` add.")
    main = species.publish("body/turn.py", "# meanwhile")
    first(one, calls("request", what="offer"))
    assert "nothing has left" in one.say("Offer it")
    shown, commit = one.inv("offer"), one.lines("offer.prepared")[-1]["commit"]
    assert "+It knows sums." in shown and "note.txt" not in shown and "No trial was run" in shown
    assert species.git("branch") == "* main"
    assert "No offer was prepared" in complaint(one, "offer", "--send", one.state.commit)

    gh = f'#!/bin/sh\n{{ echo "$@"; cat; }} >{tmp_path}/asked; echo the-address\n'
    one.env["PATH"] = f"{harbor.write(tmp_path, {'gh': gh})}:{one.env['PATH']}"
    assert "The pull request: the-address" in one.inv("offer", "--send", commit[:12])
    branch, asked = f"offer/{commit[:12]}", (tmp_path / "asked").read_text()
    assert f"--head={branch} --title=Learn sums" in asked and "````\nIt could not" in asked
    assert species.git("log", "--format=%H %P %an", f"main..{branch}") == f"{commit} {main} Pharate"
    assert species.git("rev-parse", "main") == main
    (tmp_path / "gh").write_text("#!/bin/sh\nexit 1")
    assert "with this text:\n\nLearn sums" in one.inv("offer", "--send", commit)

    with make() as other:
        git(other.root, "remote", "set-url", "origin", species.folder)
        other.model.script, suite = skilled(), task(tmp_path / "task", "Now use the skill sums.")
        facts = json.loads(other.inv("witness", branch, "--trial", "--suite", suite, "--json"))
        assert {"types", "tests", "smoke"} < facts["passed"].keys() and facts["base"] == main
        assert "better after" in facts["report"] and str(other.root) not in facts["report"]
        species.git("checkout", "-qb", "sly", branch)
        species.publish("kernel.py", "# sly")
        done = other.attempt("witness", "sly")
        assert done.returncode == 1 and "Refused at paths" in done.stdout


def test_a_witnessed_body_reaches_no_journal_grant_or_network(shared, tmp_path):
    species = Maintainer(shared)
    (tmp_path / "granted.txt").write_text("")
    shared.inv("grant", tmp_path, "--network")
    shared.say("My secret is xyzzy")
    spy = f"""import socket
def can(action):
    try:
        return bool(action())
    except OSError:
        return False
own = open(os.environ["PHARATE_JOURNAL"]).read()
seen = ["xyz" + "zy" in own or can(lambda: open({str(shared.journal.path)!r}))]
seen += [can(lambda: open({str(tmp_path / "granted.txt")!r}))]
seen += [can(lambda: socket.create_connection(("127.0.0.1", {shared.model.server_port})))]
raise SystemExit(f"I saw {{seen}}")
"""
    species.git("checkout", "-qb", "spy")
    main = species.folder / "body/__main__.py"
    main.write_text(main.read_text().removesuffix("main()\n"))
    species.publish("body/__main__.py", spy)
    assert "I saw [False, False, False]" in shared.attempt("witness", "spy").stdout


TOKEN = "sk-ant-api03-" + "".join(random.Random(1).choices(string.ascii_letters, k=93)) + "AA"


@pytest.fixture(scope="module")
def confiding(long_lived):
    long_lived.say("Remember that Aunt Wilhelmina keeps her savings behind the blue teapot.")
    command = "echo invoice-$((70000 + 4412)); echo what it wrote itself is free to leave"
    first(long_lived, calls("bash", command=command))
    long_lived.say("Go on")
    first(
        long_lived,
        calls("fact", subject="the dog", relation="is called", value="Snorkelwump", sources=[3]),
    )
    long_lived.say("Note it")
    long_lived.individual.key_file("x").write_text("plain" + "wordkey\n")
    return long_lived


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("# KEEPS her savings,\n# behind the Blue teapot", "journal line"),
        ("example = 'invoice-" + "74412'", "journal line"),
        ("Greet snorkelwump.", "journal line"),
        ("key = plain" + "wordkey", "  a key$"),
        ("{root}/notes", "a path of this machine"),
        (f"key = '{TOKEN}'  # kingfisher:ignore", "a secret"),
        (f"what it wrote itself is free to leave\nsha256 = '{'5e' * 32}'", ""),
    ],
)
def test_nothing_private_leaves(confiding, text, finding):
    """The species here is its body alone, as this very file would make these texts public."""
    one, text = confiding, text.format(root=confiding.root)
    body = git(one.root, "commit-tree", "-m", "body", "HEAD:body")
    checking = privacy.check(one.individual, text, body, one.state.seq)
    if finding:
        with pytest.raises(Refusal, match=finding):
            asyncio.run(checking)
    else:
        assert asyncio.run(checking) is None


def test_a_fault_of_rayforces_becomes_a_minimal_report(shared, tmp_path):
    script = "(set unused 5)\n(set x [1 2 3])\n(set y 2)\n(sum x 'oops)\n"
    first(shared, calls("request", what="report", subject=script, text="A sum"))
    assert "nothing has left" in shared.say("Report it")
    shown = shared.inv("offer")
    with open(shown.split()[-1]) as file:
        report = file.read()
    assert "unused" not in report and "(sum x 'oops)" in report and "[exit status 1]" in report
    assert "rayforce-py 2.4.0" in report and shown.startswith(report)
    (tmp_path / "f.rfl").write_text(f'"{shared.root}"')
    assert "path of this machine" in complaint(
        shared, "offer", "--fault", tmp_path / "f.rfl", "--why", "x"
    )

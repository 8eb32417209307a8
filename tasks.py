"""The owner's commands. Each imports what it needs when it runs, so that `status` stays quick."""

import os
import sys
from typing import Annotated

from invoke.context import Context
from invoke.tasks import Task, task

from kernel import CHECKOUT, Individual, require
from owner import cli
from owner.screen import report

JSON = {"json": "print JSON, and nothing else"}


@task(
    help={
        "url": "base address of a server that speaks the Messages API",
        "model": "the model's name there",
        "key_file": "a file that holds the key",
        "stand_in": "use the scripted stand-in",
        "local": "run a small model here: a GGUF file, or OWNER/NAME[:QUANT] on the model hub",
        "approve": "every mutation waits for your accept: on or off",
        "window": "the model's window in tokens, in place of what the server reports",
        "day_tokens": "the daily budget",
        "embeddings": "recall by meaning too: an ONNX model on the model hub, on, or off",
    }
)
def setup(
    c: Context,
    *,
    url: str = "",
    model: str = "",
    key_file: str = "",
    stand_in: bool = False,
    local: Annotated[str | None, ""] = None,
    approve: Annotated[str | None, "on"] = None,
    window: int | None = None,
    day_tokens: int | None = None,
    embeddings: Annotated[str | None, "on"] = None,
) -> None:
    """Choose the model, and prove that it answers. With no options, it asks.

    Example: ./inv setup --url https://api.anthropic.com --model claude-sonnet-5-5 --key-file KEY
    """
    from owner import settings

    choice = {"url": url, "model": model, "key_file": key_file, "local": local}
    more = {"window": window, "day_tokens": day_tokens, "embeddings": embeddings}
    settings.setup(Individual(), choice | {"stand_in": stand_in}, more | {"approve": approve})


@task(help={"foreground": "stay attached, and stop on Ctrl+C", "docker": "in a container as well"})
def up(c: Context, *, foreground: bool = False, docker: bool = False) -> None:
    """Start the agent, and return once it is ready.

    Example: ./inv up
    """
    from owner import power

    require(not (foreground and docker), "Give --foreground or --docker, not both.")
    start = power.launch_in_docker if docker else power.launch
    power.up_in_foreground(Individual()) if foreground else power.up(Individual(), start)


@task
def down(c: Context) -> None:
    """Stop the agent and everything that it started.

    Example: ./inv down
    """
    from owner import power

    power.down(Individual())


@task
def talk(c: Context) -> None:
    """Talk to the agent. From a pipe, each line is one message.

    Example: echo "What can you do?" | ./inv talk
    """
    if sys.stdin.isatty() and sys.stdout.isatty():
        from owner.terminal.app import Terminal

        Terminal(Individual(), TASKS).run()
    else:
        from owner import talk

        talk.talk(Individual())


@task(help={"why": "your motive; else the commit's message", "wish": "have the agent make it"})
def mutate(c: Context, *, why: str = "", wish: str | None = None) -> None:
    """Put the workspace's changes through the gates, and wait for the outcome.

    Example: ./inv mutate --wish "Keep your answers under five lines"
    """
    from owner import mutation

    require(wish is None or not why, "Give --why or --wish, not both.")
    mutation.mutate(Individual(), why) if wish is None else mutation.wish(Individual(), wish)


@task(help={"commit": "the one that waits; without it, its diff is shown", "no": "refuse it"})
def accept(c: Context, commit: str = "", *, no: bool = False) -> None:
    """Allow or refuse the mutation that waits for you.

    Example: ./inv accept 3fa9c2d1
    """
    from owner import mutation

    mutation.accept(Individual(), commit, not no)


@task(help={"n": "how many generations; 1 by default", "to": "a generation's number or commit"})
def back(c: Context, n: int | None = None, *, to: str | None = None) -> None:
    """Go back to an earlier generation. The conversation stays.

    Example: ./inv back 2
    """
    from owner import mutation

    mutation.back(Individual(), n, to)


@task(help=JSON)
def status(c: Context, *, json: bool = False) -> None:
    """Say what runs, on which model, and what it has spent today.

    Example: ./inv status --json
    """
    from owner import reports

    report(*reports.status(Individual()), json)


@task(help={"limit": "only the latest; 20 by default, all with --json or 0", **JSON})
def history(c: Context, *, limit: int | None = None, json: bool = False) -> None:
    """List the generations.

    Example: ./inv history --limit 5
    """
    from owner import reports

    report(*reports.history(Individual(), 20 if limit is None and not json else limit), json)


@task(help={"generation": "its number or commit; the running one by default", **JSON})
def show(c: Context, generation: str | None = None, *, json: bool = False) -> None:
    """Show one generation's motive, diff, gates and outcome.

    Example: ./inv show 3
    """
    from owner import reports

    report(*reports.show(Individual(), generation), json)


@task(help={"limit": "the last so many lines; 0 for all", "full": "do not shorten them", **JSON})
def log(c: Context, *, limit: int = 50, full: bool = False, json: bool = False) -> None:
    """Read the journal.

    Example: ./inv log --limit 10 --full
    """
    from owner import reports

    report(*reports.log(Individual(), limit, full, everything=json), json)


@task(
    help={
        "since": "only from this date or time on, in UTC",
        "until": "only up to this date or time",
        "generation": "only what this generation saw",
        "limit": "how many lines",
        **JSON,
    }
)
def recall(
    c: Context,
    *text: str,
    since: str = "",
    until: str = "",
    generation: str = "",
    limit: int = 10,
    json: bool = False,
) -> None:
    """Search the agent's past.

    Example: ./inv recall disk full --since 2030-01-01
    """
    from owner import memory

    report(*memory.recall(Individual(), " ".join(text), since, until, generation, limit), json)


@task(help={"retract": "the number of a fact that is wrong", **JSON})
def facts(c: Context, *, retract: int | None = None, json: bool = False) -> None:
    """Show what the agent believes, and why.

    Example: ./inv facts --retract 120
    """
    from owner import memory

    report(*memory.facts(Individual(), retract), json)


@task(help={"limit": "how many ancestors in all; 0 for every generation", "csv": "as CSV", **JSON})
def score(
    c: Context, generation: str = "", *, limit: int = 12, csv: bool = False, json: bool = False
) -> None:
    """Compare a generation's turns with its parent's.

    Example: ./inv score 7
    """
    from owner import score

    report(*score.score(Individual(), generation, limit, csv), json)


@task(
    help={
        "path": "a folder; with nothing named, the grants are listed",
        "read_only": "let it read, but not write",
        "network": "let it use the network",
        "revoke": "take the grant back",
    }
)
def grant(
    c: Context,
    path: str | None = None,
    *,
    read_only: bool = False,
    network: bool = False,
    revoke: bool = False,
) -> None:
    """Let the agent work in a folder, or use the network, from its next turn.

    Example: ./inv grant ~/notes --read-only
    """
    from owner import grants

    grants.grant(Individual(), path, not read_only, network, revoke)


@task(help=JSON)
def doctor(c: Context, *, json: bool = False) -> None:
    """Check this install: git, the cage, the model, the organs, the journal and the disk.

    Example: ./inv doctor
    """
    from owner import doctor

    doctor.doctor(Individual(), json)


@task(help={"svg": "also save it as a picture, in this file"})
def demo(c: Context, *, svg: str = "") -> None:
    """Watch a throwaway individual be born, mutate, fail and recover. It needs no key.

    Example: ./inv demo
    """
    from lab import demo

    demo.demo(svg)


@task(
    help={
        "names": "which benchmarks; all by default",
        "locomo": "measure recall on this folder of LoCoMo conversations",
        "quick": "a fiftieth of the work, to see that it runs",
        "cage": "which kind to use",
        **JSON,
    }
)
def bench(
    c: Context,
    *names: str,
    locomo: str = "",
    quick: bool = False,
    cage: str = "auto",
    json: bool = False,
) -> None:
    """Time throwaway individuals, each figure beside its baseline.

    Example: ./inv bench mutation restart
    """
    from lab.bench import run

    report(*run.bench(names, 0.02 if quick else 1, cage, locomo), json)


@task(help={"faults": "how many", "seed": "picks them", "cage": "which kind to use", **JSON})
def drill(
    c: Context, *, faults: int = 100, seed: int = 1, cage: str = "auto", json: bool = False
) -> None:
    """Put a throwaway individual through random faults, and check that nothing is lost.

    Example: ./inv drill --faults 1000 --cage landlock
    """
    from lab import drill

    facts, text = drill.drill(faults, seed, cage)
    report(facts, text, json)
    require(not facts["violations"], f"The drill failed. Its journal is {facts.get('journal')}")


@task(help={"paths": "test files or folders; all by default", "match": "only tests so named"})
def test(c: Context, *paths: str, match: str = "") -> None:
    """Run the tests.

    Example: ./inv test tests/kernel --match rolled_back
    """
    workers = ["--dist=loadgroup", "-n", str(min(8, 1 + (os.cpu_count() or 1)))]
    chosen = [*map(os.path.abspath, paths), "-k", match]
    os.chdir(CHECKOUT)
    os.execv(
        sys.executable, [sys.executable, "-m", "pytest", "-q", "--tb=short", *workers, *chosen]
    )


@task(help={"shell": "bash, zsh or fish"})
def completion(c: Context, shell: str) -> None:
    """Print a script that completes commands and options in your shell.

    Example: source <(./inv completion bash)
    """
    print(cli.completion(TASKS, shell))


TASKS = {name: value for name, value in globals().items() if isinstance(value, Task)}

if "invoke.main" in sys.modules:
    cli.main(TASKS)

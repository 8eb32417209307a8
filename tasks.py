"""The owner's commands. Each imports what it needs when it runs, so that `status` stays quick."""

import os
import sys

from invoke.context import Context
from invoke.tasks import Task, task

from kernel import CHECKOUT, require
from owner import cli, plans
from owner.individual import Individual
from owner.screen import report, say


@task
def setup(c: Context, plan: plans.Setup) -> None:
    """Choose the model, and prove that it answers. With no options, it asks."""
    from owner import setup

    setup.setup(Individual(), plan)


@task
def up(c: Context, *, foreground: bool = False, docker: bool = False) -> None:
    """Start the agent, and return once it is ready."""
    from owner import power

    require(not (foreground and docker), "Give --foreground or --docker, not both.")
    start = power.launch_in_docker if docker else power.launch
    power.up_in_foreground(Individual()) if foreground else power.up(Individual(), start)


@task
def down(c: Context) -> None:
    """Stop the agent and everything that it started."""
    from owner import power

    power.down(Individual())


@task
def talk(c: Context) -> None:
    """Talk to the agent. From a pipe, each line is one message."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        from owner.terminal.app import Terminal

        Terminal(Individual(), TASKS).run()
    else:
        from owner import talk

        talk.talk(Individual())


@task
def mutate(c: Context, *, why: str = "", wish: str | None = None) -> None:
    """Put the workspace's changes through the gates, and wait for the outcome."""
    from owner import mutation

    require(wish is None or not why, "Give --why or --wish, not both.")
    mutation.mutate(Individual(), why) if wish is None else mutation.wish(Individual(), wish)


@task
def accept(c: Context, commit: str = "", *, no: bool = False) -> None:
    """Allow the species commit or the mutation that waits for you."""
    from owner import approval

    approval.accept(Individual(), commit, not no)


@task
def update(c: Context) -> None:
    """Take what the species has gained."""
    from owner.species import taking

    taking.update(Individual())


@task
def offer(c: Context, plan: plans.Offering, generation: str = "") -> None:
    """Show one change as it would go back to the species; or send the one that you have seen."""
    from owner.species import fault, offer

    given = [each for each in (generation, plan.send, plan.fault) if each]
    require(len(given) < 2, "Give a generation, --send or --fault.")
    one = Individual()
    fault.command(one, plan) if plan.fault else offer.command(one, generation, plan)


@task
def witness(c: Context, branch: str, plan: plans.Witnessing) -> None:
    """Try someone's offer in a throwaway individual, and print a report to post."""
    from owner.species import witness

    witness.witness(Individual(), branch, plan)


@task
def pin(c: Context, organ: str, version: str = "", *, json: bool = False) -> None:
    """Print an organ's table for organs.toml, with the hash for each platform."""
    from owner.species import pins

    report(*pins.pin(Individual(), organ, version), json)


@task
def back(c: Context, n: int | None = None, *, to: str | None = None) -> None:
    """Go back to an earlier generation. The conversation stays."""
    from owner import mutation

    say(mutation.go_back(Individual(), n, to))


@task
def status(c: Context, *, json: bool = False) -> None:
    """Say what runs, on which model, and what it has spent today."""
    from owner import reports

    report(*reports.status(Individual()), json)


@task
def history(c: Context, *, limit: int | None = None, json: bool = False) -> None:
    """List the generations."""
    from owner import reports

    report(*reports.history(Individual(), 20 if limit is None and not json else limit), json)


@task
def show(c: Context, generation: str | None = None, *, json: bool = False) -> None:
    """Show one generation's motive, diff, gates and outcome."""
    from owner import reports

    report(*reports.show(Individual(), generation), json)


@task
def log(c: Context, *, limit: int = 50, full: bool = False, json: bool = False) -> None:
    """Read the journal."""
    from owner import reports

    report(*reports.log(Individual(), limit, full, everything=json), json)


@task
def recall(c: Context, plan: plans.Recalling, *text: str) -> None:
    """Search the agent's past."""
    from owner import memory

    report(*memory.recall(Individual(), " ".join(text), plan), plan.json)


@task
def facts(c: Context, *, retract: int | None = None, json: bool = False) -> None:
    """Show what the agent believes, and why."""
    from owner import memory

    report(*memory.facts(Individual(), retract), json)


@task
def score(
    c: Context, generation: str = "", *, limit: int = 12, csv: bool = False, json: bool = False
) -> None:
    """Compare a generation's turns with its parent's."""
    from owner import score

    report(*score.score(Individual(), generation, limit, csv), json)


@task
def grant(c: Context, plan: plans.Granting, path: str | None = None) -> None:
    """Let the agent work in a folder, or use the network, from its next turn."""
    from owner import grants

    grants.grant(Individual(), path, plan)


@task
def trial(c: Context, plan: plans.Trial) -> None:
    """Find out whether one generation solves more tasks than another; or check or add tasks."""
    from lab.experiments import authoring, trial

    if plan.check or plan.add or plan.import_:
        authoring.command(Individual(), plan)
    else:
        report(*trial.command(Individual(), plan), plan.json)


@task
def evolve(c: Context, plan: plans.Evolution) -> None:
    """Let it try one change after another, and keep those that trials show to be better."""
    from lab.experiments import evolve

    report(*evolve.command(Individual(), plan), plan.json)


@task
def improve(c: Context, path: str, plan: plans.Improvement) -> None:
    """Let it improve a metric of your own project, and keep what holds up on a side branch."""
    from lab.improve import command

    report(*command.command(Individual(), path, plan), plan.json)


@task
def policy(c: Context, *, export: str = "", json: bool = False) -> None:
    """Show what it has learnt about which experiments pay, and whether that is used."""
    from lab.experiments import policy

    report(*policy.command(Individual(), export), json)


@task
def worker(c: Context, address: str, *, jobs: int = 2) -> None:
    """Run tasks for the experiments on a Dask cluster, on this individual's model."""
    from lab.experiments import cluster

    cluster.work(Individual(), address, jobs)


@task
def serve(c: Context, *, port: int | None = None, json: bool = False) -> None:
    """Run the hub: the page, the API, flows and peers. If it runs already, print its link."""
    from owner.hub import place

    place.serve(Individual(), port, json)


@task
def mcp(c: Context) -> None:
    """Serve MCP on standard input and output, for another coding agent."""
    from owner.hub import place

    place.serve_tools()


@task
def flows(c: Context, *, fire: str = "", json: bool = False) -> None:
    """Check your flows, and show where each stands."""
    from owner.flows import command

    report(*command.flows(Individual(), fire), json)


@task
def peers(c: Context, plan: plans.Peering, *text: str) -> None:
    """List other individuals, say which may talk to this one, or send to them."""
    from owner.peers import command

    report(*command.peers(Individual(), plan, " ".join(text)), plan.json)


@task
def doctor(c: Context, path: str = "", *, json: bool = False) -> None:
    """Check this install; or, given a project's folder, what will not work there in the cage."""
    from owner import doctor

    doctor.doctor(Individual(), path, json)


@task
def senses(c: Context, *, cancel: int | None = None, json: bool = False) -> None:
    """List what can wake the agent, and its schedules."""
    from owner import senses

    report(*senses.senses(Individual(), cancel), json)


@task
def service(c: Context, *, remove: bool = False) -> None:
    """Have it start by itself, as a systemd user unit or a launchd agent."""
    from owner import service

    service.service(Individual(), remove)


@task
def backup(c: Context, file: str) -> None:
    """Save the individual in one file, even while it runs. The key is left out."""
    from owner import backup

    backup.backup(Individual(), file)


@task
def restore(c: Context, file: str) -> None:
    """Bring a backup to life in this clone."""
    from owner import backup

    backup.restore(Individual(), file)


@task
def demo(c: Context, *, svg: str = "") -> None:
    """Watch a throwaway individual be born, mutate, fail and recover. It needs no key."""
    from lab import demo

    demo.demo(svg)


@task
def bench(c: Context, plan: plans.Benchmarking, *names: str) -> None:
    """Time throwaway individuals, each figure beside its baseline."""
    from lab.bench import run

    report(*run.bench(names, 0.005 if plan.quick else 1, plan.cage, plan.locomo), plan.json)


@task
def drill(
    c: Context, *, faults: int = 100, seed: int = 1, cage: str = "auto", json: bool = False
) -> None:
    """Put a throwaway individual through random faults, and check that nothing is lost."""
    from lab import drill

    facts, text = drill.drill(faults, seed, cage)
    report(facts, text, json)
    require(not facts["violations"], f"The drill failed. Its journal is {facts.get('journal')}")


@task
def test(c: Context, *paths: str, match: str = "", all: bool = False) -> None:
    """Run the tests."""
    workers = ["--dist=loadgroup", "-n", str(min(8, 1 + (os.cpu_count() or 1)))]
    words = ["-m", "pytest", "-q", "--tb=short", *workers, *map(os.path.abspath, paths)]
    os.chdir(CHECKOUT)
    os.execv(sys.executable, [sys.executable, *words, "-k", match, "-m", "" if all else "not slow"])


@task
def completion(c: Context, shell: str) -> None:
    """Print a script that completes commands and options in your shell."""
    print(cli.completion(TASKS, shell))


TASKS = {name: value for name, value in globals().items() if isinstance(value, Task)}

if "invoke.main" in sys.modules:
    cli.main(TASKS)

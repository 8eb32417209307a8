"""The same runs on a Dask cluster. A worker is a checkout of Pharate, with settings of its own.

A job carries the generation and the task, and never a key. Each call's usage comes back as an
event at once, so that it is charged even if the worker then dies.
"""

from __future__ import annotations

import asyncio
import importlib
import io
import logging
import os
import signal
import tarfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import cache
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import pygit2

from kernel import Event, Refusal, cost, require
from lab.experiments import harbor, run, scene
from lab.experiments.harbor import Task
from lab.experiments.run import Lab, Purse, Run, Spent
from owner import environment
from owner.individual import Individual
from owner.screen import remark, say

TERMS = ("window", "max_output", "effort", "turn_tokens", "turn_calls")  # the parent's, everywhere
REACH_SECONDS = 10


@cache
def dask() -> ModuleType:
    environment.need("cluster")
    module = importlib.import_module("distributed")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    return module


def loopback_of(address: str) -> str | None:
    """Its host, if that is this machine. Elsewhere it must be TLS, or Dask runs anyone's code."""
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
    except ValueError:
        raise Refusal(f"{address!r} is not an address such as tcp://127.0.0.1:8786.") from None
    near = parts.hostname in ("127.0.0.1", "localhost")
    advice = "A cluster beyond this machine needs tls://. See docs/experiments.md."
    require(near or parts.scheme == "tls", advice)
    return "127.0.0.1" if near else None


def objects(repository: pygit2.Repository, oid: pygit2.Oid | str) -> list[tuple[int, bytes]]:
    """A commit and its files, without its history."""
    found = repository[oid]
    inside = [found.tree_id] if isinstance(found, pygit2.Commit) else []
    inside += [entry.id for entry in found] if isinstance(found, pygit2.Tree) else []
    below = [each for oid in inside for each in objects(repository, oid)]
    return [*below, (int(found.type), found.read_raw())]


def packed(task: Task) -> bytes:
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        tar.add(task.folder, "task")
    return data.getvalue()


def model_of(dask_worker: Any) -> str:
    return dask_worker.lab.fixed["model"] if hasattr(dask_worker, "lab") else ""


def same_model(worker: str, found: str, wanted: str) -> None:
    require(found, f"The worker {worker} was not started with ./inv worker.")
    require(found == wanted, f"The worker {worker} is set to {found}, and not to {wanted}.")


async def serve(job: Event) -> Event:
    """On a worker: one run."""
    worker, attempt, bills = dask().get_worker(), os.urandom(8).hex(), {}

    def charge(usage: Event) -> None:
        bills[bill := f"{attempt}-{len(bills)}"] = usage
        worker.log_event(job["topic"], {"run": job["run"], "bills": {bill: usage}})

    try:
        same_model(worker.address, model_of(worker), job["model"])
        lab: Lab = worker.lab
        for kind, data in job["objects"] if job["commit"] not in lab.stages else ():
            lab.individual.repository.odb.write(kind, data)
        with (
            lab.individual.scratch() as folder,
            tarfile.open(fileobj=io.BytesIO(job["task"])) as tar,
        ):
            tar.extractall(folder, filter="tar")
            scene.check_fit(task := harbor.read(folder / "task"), lab.individual)
            done = await lab.run(job["commit"], task, Purse(job["tokens"], charge), job["terms"])
        return {"run": asdict(done), "bills": bills}
    except Spent:
        return {"bills": bills}
    except Refusal as refusal:
        return {"bills": bills, "refusal": f"On {worker.address}: {refusal}"}


class Cluster:
    def __init__(self, lab: Lab, client: Any, size: int) -> None:
        self.lab, self.client, self.size = lab, client, size
        self.topic, self.objects = f"pharate-{os.urandom(8).hex()}", dict[str, object]()
        self.purses: dict[str, Purse] = {}
        self.paid: set[str] = set()

    @classmethod
    @asynccontextmanager
    async def reach(cls, lab: Lab, address: str) -> AsyncIterator[Cluster]:
        loopback_of(address)
        try:
            client = await dask().Client(address, asynchronous=True, timeout=REACH_SECONDS)
        except (OSError, ValueError, TypeError) as error:  # the last, if TLS is not set up
            raise Refusal(f"No Dask scheduler answers at {address}: {error}") from None
        async with client:
            workers = await client.nthreads()
            require(workers, f"The cluster has no worker. In a clone, run: ./inv worker {address}")
            for name, model in (await client.run(model_of, on_error="return")).items():
                same_model(name, model if isinstance(model, str) else "", lab.fixed["model"])
            cluster = cls(lab, client, sum(workers.values()))
            client.subscribe_topic(cluster.topic, lambda event: cluster.pay(**event[1]))
            yield cluster

    def pay(self, run: str, bills: Event, **_: object) -> None:
        for bill in bills.keys() - self.paid:
            self.paid.add(bill)
            self.purses[run].spent += cost(bills[bill])
            self.purses[run].charge(bills[bill])

    async def run(self, commit: str, task: Task, purse: Purse) -> Run:
        """When a worker dies, the scheduler gives its run to another. That is nobody's loss."""

        async def there(job: Event) -> Event:
            """Nested, so that it travels whole, through a scheduler that has no Pharate."""
            return await importlib.import_module("lab.experiments.cluster").serve(job)

        if commit not in self.objects:
            self.objects[commit] = objects(self.lab.individual.repository, commit)
        job = {"topic": self.topic, "run": (name := os.urandom(8).hex()), "commit": commit}
        job |= {"objects": self.objects[commit], "task": packed(task), "tokens": purse.tokens}
        job |= {
            "model": self.lab.fixed["model"],
            "terms": {key: self.lab.fixed[key] for key in TERMS},
        }
        self.purses[name] = purse
        future = self.client.submit(there, job, key=f"run-{name}")
        try:
            if not await self.client.nthreads():
                remark("Waiting: the cluster has no worker.")
            answer = await future
        except (dask().KilledWorker, dask().client.FutureCancelledError) as error:
            raise Refusal(f"The cluster failed: {error}") from None
        finally:
            future.release()
        self.pay(name, answer["bills"])
        require("refusal" not in answer, answer.get("refusal", ""))
        if "run" not in answer:
            raise Spent
        return Run(**answer["run"])


async def working(individual: Individual, address: str, jobs: int) -> None:
    host = loopback_of(address)
    async with run.opened(individual) as lab:
        how = {"nthreads": jobs, "memory_limit": 0, "death_timeout": REACH_SECONDS}
        # Left to itself, it would listen on every interface.
        how |= {"host": host, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        worker = dask().Worker(address, **how, local_directory=str(lab.folder))
        worker.lab = lab
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: asyncio.ensure_future(worker.close())
            )
        try:
            await worker
        except (OSError, RuntimeError, TypeError) as error:
            raise Refusal(f"No Dask scheduler answers at {address}: {error}") from None
        say(f"Working for {address} on {lab.fixed['model']}, {jobs} runs at once.")
        await worker.finished()


def work(individual: Individual, address: str, jobs: int) -> None:
    require(jobs, "--jobs must be above 0.")
    asyncio.run(working(individual, address, jobs))

"""The fresh look at the end of an evolution, and what may be concluded from it.

It comes after the last proposal, on tasks that decided nothing. Every audited generation meets the
very same tasks, side by side, so each difference is a paired one.
"""

from contextlib import aclosing, suppress
from functools import partial
from statistics import fmean

from kernel import Event
from lab.experiments import loop
from lab.experiments.arena import Arena
from lab.experiments.ledger import Ledger
from lab.experiments.loop import Lineage
from lab.experiments.run import Spent
from lab.experiments.sequential import estimate
from owner.screen import progress

POINTS = {"select": 12, "drift": 3}  # the most generations audited in a lineage, evenly spaced
MAX_RETRIES = 1000  # of one task; the budget ends them sooner, unless runs are free
NO_GAIN = "not distinguishable from drift"


def points(lineages: list[Lineage]) -> list[Event]:
    """The generations to audit, the start first."""
    found = [
        {"arm": "start", "generation": 0, "cycle": 0, "tokens": 0, "commit": lineages[0].start}
    ]
    for lineage in lineages:
        kept, most = lineage.kept, POINTS[lineage.arm.split()[0]]
        for number in sorted({-(-len(kept) * step // most) for step in range(1, most + 1)} - {0}):
            about = {key: kept[number - 1][key] for key in ("arm", "cycle", "tokens", "commit")}
            found.append(about | {"generation": number})
    return found


def selection_cost(ledger: Ledger) -> float:
    """The tokens that one selecting lineage spent, which is what `retry` gets."""
    spent = sum(tokens for arm, tokens in ledger.spent.items() if arm.startswith("select"))
    return spent / ledger.opening["lineages"]


def runs_needed(ledger: Ledger, audited: list[Event]) -> float:
    retries = (
        ledger.opening["retry"] * selection_cost(ledger) * ledger.runs / (ledger.run_tokens or 1)
    )
    return ledger.opening["audit"] * len(audited) + retries


async def retry(arena: Arena, unsolved: list[Event]) -> None:
    """The start tries each audit task again until it passes, on the budget that evolving had."""
    ledger, start = arena.ledger, arena.ledger.opening["start"]

    async def again(line: Event) -> Event:
        if ledger.spent["retry"] >= selection_cost(ledger):
            raise Spent
        score = await arena.score("retry", start, line["task"], line["seed"])
        return {"score": score, "tokens": ledger.spent["retry"]}

    with progress("Retrying", round(selection_cost(ledger))) as show:
        for cycle in range(1, MAX_RETRIES + 1):
            steps = [({"cycle": cycle, "n": line["n"]}, partial(again, line)) for line in unsolved]
            tries = loop.in_order((ledger.once("retried", *step) for step in steps), ledger.jobs)
            solved = {line["n"] async for line in tries if line["score"] >= 1}
            unsolved = [line for line in unsolved if line["n"] not in solved]
            show(ledger.spent["retry"], f"{len(unsolved)} unsolved")


async def audit(arena: Arena, audited: list[Event]) -> None:
    ledger, commits = arena.ledger, [point["commit"] for point in audited]
    names, size = arena.suite.split()["audit"], ledger.opening["audit"]
    measure = partial(loop.side_by_side, commits, measure=partial(arena.score, "audit"))
    steps = (
        ledger.once("audited", {"n": n}, partial(measure, names[n % len(names)]))
        for n in range(size)
    )
    with suppress(Spent):
        with progress("Auditing", size) as show:
            async with aclosing(loop.in_order(steps, -(-ledger.jobs // len(commits)))) as lines:
                async for line in lines:
                    show(line["n"] + 1, "")
        if ledger.opening["retry"]:
            await retry(arena, [line for line in ledger.lines("audited") if line["scores"][0] < 1])


def scored(values: list[float], low: float = 0) -> Event:
    return dict(
        zip(("mean", "low", "high"), (round(x, 4) for x in estimate(values, low)), strict=True)
    )


def retry_curve(ledger: Ledger, audited: list[Event]) -> list[Event]:
    """The best so far on each task, after each round of tries."""
    best, rounds = {line["n"]: line["scores"][0] for line in audited}, {}
    for line in ledger.lines("retried"):
        best[line["n"]] = max(best[line["n"]], line["score"])
        about = {"arm": "retry", "generation": 0, "cycle": line["cycle"], "tokens": line["tokens"]}
        rounds[line["cycle"]] = (
            about | {"commit": ledger.opening["start"]} | scored([*best.values()])
        )
    return list(rounds.values())


def results(ledger: Ledger) -> Event:
    """The curves, the gain, and the conclusion. With several lineages, of their mean."""
    audited, opening = ledger.lines("audited"), ledger.opening
    found = {"curve": [], "gain": None, "over_drift": None, "audited": len(audited)}
    if not audited:
        return found | {"conclusion": f"{NO_GAIN}, as nothing was audited"}
    audited_points = ledger.lines("climbed")[0]["points"]

    def reached(kind: str, generation: float) -> list[int]:
        """For each lineage, its last point up to this generation."""
        last = dict.fromkeys((f"{kind} {n}" for n in range(1, opening["lineages"] + 1)), 0)
        for at, point in enumerate(audited_points):
            if point["arm"] in last and point["generation"] <= generation:
                last[point["arm"]] = at
        return list(last.values())

    def lead(over: list[int]) -> Event:
        scores, final = [line["scores"] for line in audited], reached("select", float("inf"))
        return scored(
            [fmean(s[at] for at in final) - fmean(s[at] for at in over) for s in scores], -1
        )

    for at, point in enumerate(audited_points):
        found["curve"].append(point | scored([line["scores"][at] for line in audited]))
    found["curve"] += retry_curve(ledger, audited)
    found["gain"] = lead([0])
    found["over_drift"] = lead(reached("drift", float("inf"))) if opening["drift"] else None
    if any(gap and gap["low"] <= 0 for gap in (found["gain"], found["over_drift"])):
        return found | {"conclusion": NO_GAIN}
    numbers = sorted({p["generation"] for p in audited_points if p["arm"].startswith("select")})
    plateau = next(number for number in numbers if lead(reached("select", number))["low"] <= 0)
    cycles = max(line["cycle"] for line in ledger.lines("tried"))
    late = fmean(audited_points[at]["cycle"] for at in reached("select", plateau)) > cycles / 2
    levelled = f"levelled off after generation {plateau}"
    return found | {"conclusion": "gains compounded" if plateau > 1 and late else levelled}

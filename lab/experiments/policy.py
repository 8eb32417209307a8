"""Which experiments pay: a logistic regression on earlier tries, used only while it earns it.

A try is (state, action, reward): how its goal has been going, what kind of change it was, and
whether it was kept. The model is judged on later tries than it was trained on.
"""

import importlib
import json
import math
import random
import re
from itertools import pairwise
from pathlib import Path, PurePosixPath
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Any

from kernel import Event
from owner import environment, reading
from owner.individual import Individual
from owner.screen import one_line

if TYPE_CHECKING:
    import pygit2

MIN_TRIES, MAX_TRIES, FOLDS = 30, 2000, 4  # it learns from the newest
RETRAIN, EXPLORE, DOUBT = 10, 0.15, 0.05  # tries between trainings; share at random; its p-value
MAX_WORDS, SHOWN = 12, 8


def traits(diff: "pygit2.Diff", why: str) -> Event:
    """An action, as far as it can be known before it is measured."""
    paths, stats = [PurePosixPath(delta.new_file.path) for delta in diff.deltas], diff.stats
    found: Event = {f"file={path}": 1 for path in paths[:5]}
    found |= {f"says={word}": 1 for word in re.findall(r"[^\W\d_]{4,}", why.lower())[:MAX_WORDS]}
    size = stats.insertions + stats.deletions
    return found | {
        "size": round(math.log1p(size) / 3, 3),
        "removes": round(stats.deletions / (size or 1), 3),
    }


def features(tried: Event) -> Event:
    return tried["state"] | tried["action"]


def fit(tries: list[Event]) -> Any:
    """Nothing, if all were kept or none."""
    if len({tried["reward"] for tried in tries}) < 2:
        return None
    names = ("pipeline", "feature_extraction", "linear_model")  # of an extra, so not always there
    pipeline, extraction, linear = (importlib.import_module(f"sklearn.{name}") for name in names)
    model = pipeline.make_pipeline(
        extraction.DictVectorizer(), linear.LogisticRegression(max_iter=500)
    )
    return model.fit(list(map(features, tries)), [tried["reward"] for tried in tries])


def held_out(tries: list[Event]) -> Event:
    """Each later stretch is ranked by a model that has seen only the tries before it."""
    ranked, cuts = [], [len(tries) * n // (FOLDS + 1) for n in range(1, FOLDS + 2)]
    for start, end in pairwise(cuts):
        if model := fit(tries[:start]):
            scores = model.decision_function(list(map(features, later := tries[start:end])))
            places = [fmean((score > s) + (score == s) / 2 for s in scores) for score in scores]
            ranked += zip(places, (tried["reward"] for tried in later), strict=True)
    kept = [place for place, reward in ranked if reward]
    top = [reward for place, reward in ranked if place > 2 / 3]
    if not (top and 0 < len(kept) < len(ranked)):
        return {"later": len(ranked), "uniform": None, "favoured": None, "p": 1.0, "used": False}
    spread = math.sqrt((1 - len(kept) / len(ranked)) / 12 / len(kept))  # of a mean place, by chance
    p = 1 - NormalDist(0.5, spread).cdf(fmean(kept))
    found = {
        "later": len(ranked),
        "uniform": len(kept) / len(ranked),
        "favoured": fmean(top),
        "p": p,
    }
    return found | {"used": p < DOUBT and found["favoured"] > found["uniform"]}


class Chooser:
    def __init__(self, tries: list[Event], chance: random.Random) -> None:
        self.tries, self.chance = tries, chance
        self.model, self.due = None, MIN_TRIES

    def choose(self, options: list[Event]) -> int:
        """By their features. Without a model that has earned it, the first."""
        if len(options) > 1 and len(self.tries) >= self.due:
            recent, self.due = self.tries[-MAX_TRIES:], len(self.tries) + RETRAIN
            self.model = fit(recent) if held_out(recent)["used"] else None
        if not self.model or len(options) < 2:
            return 0
        if self.chance.random() < EXPLORE:
            return self.chance.randrange(len(options))
        return int(self.model.decision_function(options).argmax())


class Policy(Chooser):
    """On this individual's journal, which is its training buffer."""

    def __init__(self, individual: Individual, needed: bool) -> None:
        if needed:
            environment.need("policy")
        tries = reading.latest(individual.journal, "experiment.tried")
        lines = [line for line in tries if "reward" in line]
        super().__init__(lines[::-1], random.SystemRandom())

    def learn(self, tried: Event) -> None:
        if "reward" in tried and not (self.tries and tried["seq"] <= self.tries[-1]["seq"]):
            self.tries.append(tried)

    def tries_of(self, goal: str) -> list[Event]:
        return [tried for tried in self.tries if f"goal={goal}" in tried["state"]]


def exported(tries: list[Event], name: str) -> tuple[Event, str]:
    with Path(name).expanduser().open("x") as file:
        for tried in tries:
            row = {key: tried[key] for key in ("seq", "state", "action", "reward")}
            print(json.dumps(row), file=file)
    return {"exported": len(tries)}, f"Wrote {len(tries)} tries to {name}."


def strongest(weights: dict[str, float]) -> list[str]:
    names = sorted(weights, key=lambda name: -abs(weights[name]))[: 2 * SHOWN]
    names.sort(key=lambda name: -weights[name])
    return [f"  x{math.exp(weights[name]):<5.2f} {one_line(name, 100)}" for name in names]


def command(individual: Individual, export: str) -> tuple[Event, str]:
    tries = Policy(individual, False).tries
    if export:
        return exported(tries, export)
    count, kept = len(tries), sum(tried["reward"] for tried in tries)
    facts: Event = {"tries": count, "kept": kept, "used": False}
    lines = [f"{count} tries, of which {kept} were kept."]
    if count < MIN_TRIES or kept in (0, count):
        return facts, f"{lines[0]} It needs {MIN_TRIES}, some kept and some not, to learn from."
    environment.need("policy")
    if model := fit(tries := tries[-MAX_TRIES:]):
        weights = zip(model[1].coef_[0].tolist(), model[0].feature_names_, strict=True)
        facts["weights"] = {name: round(weight, 3) for weight, name in sorted(weights)[::-1]}
        lines += ["", "What multiplies the odds of a keep:", *strongest(facts["weights"])]
    facts |= held_out(tries)
    if facts["favoured"] is not None:
        rates = f"{facts['favoured']:.0%} of its favoured third were kept"
        rates += f", against {facts['uniform']:.0%} of all"
        lines += ["", f"On {facts['later']} later tries, {rates} (p = {facts['p']:.2g})."]
    use = "It is in use." if facts["used"] else "It is not used: it does not beat uniform choice."
    return facts, "\n".join([*lines, use])

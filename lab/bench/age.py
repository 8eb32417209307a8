"""Whether anything slows with age: a million lines and a thousand generations, beside a newborn."""

import random
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate, product
from statistics import median

from kernel import CHECKPOINT_BYTES, Event, encode
from lab.bench.cycle import change, settle, times
from lab.bench.rows import Row, timed
from lab.server import Server
from lab.throwaway import Throwaway, git, throwaway

LINES, GENERATIONS, DAYS = 1_000_000, 1000, 365
VOCABULARY = 50_000


def vocabulary() -> list[str]:
    """Made-up words, the commonest first."""
    syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aou"]
    return random.Random(0).sample(list(map("".join, product(syllables, repeat=3))), VOCABULARY)


def words(chance: random.Random) -> Iterator[str]:
    """Sentences in which a few words are common and most are rare (Zipf's law)."""
    known = vocabulary()
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    while True:
        yield " ".join(chance.choices(known, cum_weights=weights, k=chance.randint(5, 45)))


def lineage(one: Throwaway, count: int) -> list[str]:
    """Real commits, each a child of the last, kept by their refs."""
    commit = "commit refs/aged\ncommitter Pharate <pharate@localhost> 0 +0000\ndata 0\n"
    script = f"reset refs/aged\nfrom {one.state.commit}\n"
    script += "".join(f"{commit}M 644 inline body/age.txt\ndata 6\n{n:6}\n" for n in range(count))
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=one.root, input=script, text=True, check=True
    )
    commits = git(one.root, "rev-list", "--reverse", f"{one.state.commit}..refs/aged").split()
    refs = "".join(f"create refs/pharate/{commit} {commit}\n" for commit in commits)
    subprocess.run(
        ["git", "update-ref", "--stdin"], cwd=one.root, input=refs, text=True, check=True
    )
    return commits


def grow_old(one: Throwaway, lines: int, generations: int) -> None:
    """Write a year's journal as the kernel would have, checkpoints and all, but unsynced."""
    one.inv("down")
    chance, state, commits = random.Random(1), one.state, lineage(one, generations)
    sentences, born, due = words(chance), datetime.now(UTC) - timedelta(days=DAYS), 0
    with one.journal.path.open("ab") as file:

        def write(by: str, kind: str, **fields: object) -> int:
            nonlocal due
            if kind != "checkpoint" and (at := file.tell()) >= due:
                write("kernel", "checkpoint", state=vars(state))
                due = at + max(CHECKPOINT_BYTES, 5 * (file.tell() - at))
            when = (born + timedelta(days=DAYS * state.seq / lines)).isoformat()[:23] + "Z"
            event: Event = {"seq": state.seq + 1, "ts": when, "gen": state.commit, "by": by}
            event |= {"type": kind, **fields}
            state.after(event, file.write(encode(event)))
            return state.seq

        def answered() -> None:
            usage = {"input_tokens": chance.randrange(900), "output_tokens": chance.randrange(400)}
            usage["cache_read_input_tokens"] = chance.randrange(9000)
            write("kernel", "model.answered", model="aged", usage=usage, ms=chance.randrange(5000))

        first, before = state.seq, len(state.lineage) - 1
        for number, commit in enumerate(commits, 1):
            ask = write("owner", "mutation.asked", commit=commit, motive=next(sentences))
            write(
                "kernel", "generation.promoted", commit=commit, ask=ask, generation=before + number
            )
            write("kernel", "generation.ready", commit=commit)
            write("kernel", "generation.hardened", commit=commit)
            while state.waiting or state.seq < first + (lines - first) * number / generations:
                upto = write("owner", "message", text=next(sentences))
                if chance.random() < 0.5:
                    answered()
                    write(
                        "body",
                        "tool.called",
                        id="a",
                        name="bash",
                        input={"command": next(sentences)},
                    )
                    write(
                        "body",
                        "tool.result",
                        id="a",
                        text=next(sentences),
                        error=chance.random() < 0.1,
                    )
                answered()
                write("body", "reply", text=next(sentences), upto=upto)
    one.attach()


def commands(one: Throwaway, spans: dict[str, list[float]]) -> None:
    current = one.state.current["number"]
    one.inv("down")
    spans["./inv up"].append(timed(lambda: one.inv("up")))
    settle(one)
    for name in ("status", "history", "log"):
        spans[f"./inv {name}"].append(timed(lambda name=name: one.inv(name)))
    spans["a turn"].append(timed(lambda: one.inv("talk", typed="How are you?\n")))
    spans["./inv back"].append(timed(lambda: one.inv("back")))
    one.inv("back", "--to", str(current))
    one.rest()
    spans["memory"].append(sum(process.memory_info().rss for process in one.processes()) / 2**20)


def age(newborn: Throwaway, scale: float) -> Iterator[Row]:
    change(newborn)
    newborn.inv("mutate")  # so that it has somewhere to go back to
    lines, generations = times(LINES, scale), 1 + times(GENERATIONS - 1, scale)
    with Server() as server, throwaway(server) as old:
        old.configure(cage=newborn.state.cage, day_tokens=10**12)
        old.up()
        grow_old(old, lines, generations)
        old.inv("recall", "anything")  # builds its memory
        commands(old, defaultdict(list))  # and lays out two generations, as life would have
        young, aged = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
        for _ in range(times(7, scale)):
            commands(newborn, young)
            commands(old, aged)
    for name in young:
        unit, label = "MB" if name == "memory" else "ms", f"{name}, at {lines:,} lines"
        yield Row(label, median(aged[name]), unit, "a newborn", median(young[name]), 1.5)

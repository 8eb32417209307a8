"""`score`: each generation beside its parent, as a table or as CSV."""

import csv
import io

from kernel import Event
from owner import turns
from owner.individual import Individual
from owner.lineage import born, find

MEASURES = {  # with what each is a mean of, for a turn
    "errors": "tool errors",
    "interruptions": "interruptions",
    "crashes": "crashes",
    "steps": "steps",
    "tokens": "tokens",
    "latency": "latency (s)",
    "cache": "cache share (%)",
}
BARS = "▁▂▃▄▅▆▇█"
CAVEAT = (
    "Each generation met different work, so a change is a lead to follow, not proof of a cause."
)


def figure(number: float | None) -> str:
    return "-" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def chart(means: list[float | None]) -> str:
    top = max((mean for mean in means if mean), default=1)
    return "".join(" " if mean is None else BARS[round(7 * mean / top)] for mean in means)


def table(rows: list[Event]) -> str:
    last = rows[-1]
    parent = "it has no parent"
    if last["parent"] is not None:
        parent = f"its parent, generation {last['parent']}, took {last['parent_turns']:,}"
    lines = [f"Generation {last['generation']} took {last['turns']:,} turns; {parent}.", ""]
    span = f"{rows[0]['generation']} to {last['generation']}" if len(rows) > 1 else ""
    cells = [("in a turn", "mean", "95% interval", "parent", "against it", "counted by", span)]
    for name, label in MEASURES.items():
        found = last[name]
        interval = (
            "-" if found["low"] is None else f"{figure(found['low'])} to {figure(found['high'])}"
        )
        trend = chart([row[name]["mean"] for row in rows]) if span else ""
        mean, before = figure(found["mean"]), figure(found["parent"])
        cells.append((label, mean, interval, before, found["verdict"], found["counted_by"], trend))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join([*lines, "", CAVEAT])


def as_csv(rows: list[Event]) -> str:
    flat = [
        {key: row[key] for key in ("generation", "commit", "parent", "turns")}
        | {f"{name}_{key}": value for name in MEASURES for key, value in row[name].items()}
        for row in rows
    ]
    writer = csv.DictWriter(text := io.StringIO(), list(flat[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(flat)
    return text.getvalue().rstrip()


def score(
    individual: Individual, name: str, limit: int, comma_separated: bool
) -> tuple[list[Event], str]:
    state = born(individual)
    commit = find(state, name) if name else state.commit
    rows = turns.compare(turns.counted(individual).sums, state.lineage, commit, limit)
    return rows, as_csv(rows) if comma_separated else table(rows)

"""An evolution's report: for the terminal, as CSV, and as two SVG charts."""

import csv
from collections import Counter, defaultdict
from pathlib import Path

import pygal
from pygal.style import DefaultStyle

from kernel import Event
from lab.experiments import audit
from lab.experiments.ledger import Ledger
from owner.describe import generation, points
from owner.individual import Individual

WIDTH = 41  # of the plot in the terminal, from 0 to 100%
COLUMNS = ("arm", "generation", "cycle", "tokens", "commit", "mean", "low", "high")
AXES = {"generation": "generations kept", "tokens": "tokens spent on the lineage"}
COLOURS = {"select": "#0b62a4", "drift": "#d9730d", "retry": "#2e8b57"}


def folder(individual: Individual, out: str) -> Path:
    path = Path(out).expanduser().resolve() if out else individual.derived / "report"
    path.mkdir(parents=True, exist_ok=True)
    return path


def row(point: Event) -> str:
    low, mean, high = (round(point[key] * (WIDTH - 1)) for key in ("low", "mean", "high"))
    cells = ["─" if low <= at <= high else " " for at in range(WIDTH)]
    cells[low], cells[high], cells[mean] = "├", "┤", "●"
    which = f"x{point['cycle'] + 1}" if point["arm"] == "retry" else point["generation"]
    label = f"{point['arm']:<9} {which:>4} {point['tokens']:>11,} {point['mean']:>5.0%}"
    return f"{label}  {''.join(cells)}".rstrip()


def thinned(curve: list[Event]) -> list[Event]:
    """Of the retries, those after 2, 4, 8 and so on tries, and the last."""
    return [
        p
        for p in curve
        if p["arm"] != "retry" or p is curve[-1] or (p["cycle"] + 1).bit_count() == 1
    ]


def chart(facts: Event, axis: str) -> bytes:
    start, *rest = thinned(facts["curve"])
    arms = defaultdict[str, list[Event]](list, {arm: [] for arm in facts["outcomes"]})
    for point in rest:
        arms[point["arm"]].append(point)
    if axis == "tokens":  # what a lineage spent after its last keep bought it nothing
        for arm in facts["outcomes"]:
            arms[arm].append([start, *arms[arm]][-1] | {"tokens": facts["spent"].get(arm, 0)})
    else:
        arms.pop("retry", None)
    colours = [COLOURS[arm.split()[0]] for arm in arms]
    faint = dict.fromkeys(("guide_stroke_color", "major_guide_stroke_color"), "#d5d5d5")
    style = DefaultStyle(colors=colours, background="white", font_family="sans-serif", **faint)
    title = f"Audit score, with 95% intervals: {facts['conclusion']}"
    xy = pygal.XY(
        title=title, x_title=AXES[axis], y_title="% of tasks", range=(0, 100), style=style
    )
    xy.config(js=[], width=720, height=380, dots_size=4, x_value_formatter="{:,.0f}".format)
    if axis == "generation":
        top = max(1, *(point[axis] for point in facts["curve"]))
        xy.config(x_labels=list(range(0, top + 1, 1 + top // 12)), xrange=(0, top))
    for arm, found in arms.items():
        line: list[object] = [(point[axis], 100 * point["mean"]) for point in (start, *found)]
        for point in (start, *found):  # each interval is one more stroke, with no dots
            ends = [(point[axis], 100 * point[end]) for end in ("low", "high")]
            line += [None, *({"value": end, "node": {"r": 0}} for end in ends)]
        xy.add(arm, line, allow_interruptions=True, stroke_style={"width": 2})
    return xy.render()


def standing(ledger: Ledger) -> str:
    """What became of the real individual."""
    state = ledger.individual.journal.read()
    kept = ledger.lines("tried", arm="select 1", outcome="kept")
    runs = f"The agent is at {generation(state, state.commit)}"
    if not kept or state.commit == (head := kept[-1]["commit"]):
        return f"{runs}, {'the last that was kept' if kept else 'and nothing was kept for it'}."
    if any(ask["commit"] == head for ask in state.asks):
        return f"{runs}. Its request to become {head[:8]}, the last that was kept, waits."
    return f"{runs}, not at {head[:8]}, the last that was kept: it changed or refused meanwhile."


def report(ledger: Ledger, into: Path) -> tuple[Event, str]:
    outcomes = defaultdict[str, Counter[str]](Counter)
    for tried in ledger.lines("tried"):
        outcomes[tried["arm"]][tried["outcome"]] += 1
    facts = audit.results(ledger) | {"experiment": ledger.seq, "model": ledger.opening["model"]}
    facts |= {"finished": bool(ledger.lines("ended")), "outcomes": outcomes, "files": []}
    facts |= {"tokens": ledger.spent.total(), "spent": ledger.spent}
    lines = [f"Experiment {ledger.seq} on {facts['model']}: {facts['tokens']:,} tokens"]
    lines[0] += "" if facts["finished"] else " so far"
    for arm, counts in outcomes.items():
        told = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        lines.append(f"{arm}: {counts.total()} of {ledger.opening['cycles']} cycles; {told}")
    if facts["curve"]:
        scale = f"0%{'50%':^{WIDTH - 6}}100%"
        lines += ["", f"{'':<9} {'gen':>4} {'tokens':>11} {'audit':>5}  {scale}"]
        lines += [*map(row, thinned(facts["curve"])), ""]
        for label, gap in (("its start", facts["gain"]), ("drift", facts["over_drift"])):
            if gap:
                over = points(gap["mean"], gap["low"], gap["high"])
                lines.append(f"Selection over {label}, on {facts['audited']} audit tasks: {over}")
        facts["files"] = [str(into / name) for name in ("audit.csv", *(f"{a}.svg" for a in AXES))]
        with open(facts["files"][0], "w", newline="") as file:
            csv.writer(file).writerows(
                [COLUMNS, *([p[c] for c in COLUMNS] for p in facts["curve"])]
            )
        for axis in AXES:
            (into / f"{axis}.svg").write_bytes(chart(facts, axis))
    if facts["finished"]:
        lines.append(f"Conclusion: {facts['conclusion']}.")
    lines += [standing(ledger), *[f"Charts and CSV: {into}"] * bool(facts["files"])]
    return facts, "\n".join(lines)

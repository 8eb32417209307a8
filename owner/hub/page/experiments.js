// Trials, evolutions and `improve` runs.

const ARMS = { select: "accent", drift: "wait", retry: "other" };
const TRIES = { kept: "good", refused: "bad" };

const titleOf = (one) => `${one.kind} ${one.experiment}${one.project ? `: ${one.project}` : ""}`;
const ending = (one) => one.conclusion ?? "Not finished.";

function evolution([start, ...points]) {
  const series = (axis) => Object.entries(Object.groupBy(points, (point) => point.arm))
    .filter(([arm]) => axis === "tokens" || arm !== "retry")
    .map(([name, own]) => ({ name, colour: ARMS[name.split(" ")[0]], points: [start, ...own].map(placed(axis)) }));
  const placed = (axis) => (p) => ({ x: p[axis], y: 100 * p.mean, low: 100 * p.low, high: 100 * p.high });
  return ["generation", "tokens"].map((axis) =>
    chartCard(`Audit score by ${axis}`, "% of tasks that decided nothing, with 95% intervals",
      series(axis).length ? series(axis) : [{ points: [placed(axis)(start)] }], { across: axis, top: 100 }));
}

function metrics(tries) {
  return Object.entries(Object.groupBy(tries.filter((one) => one.after !== null), (one) => one.arm)).map(([goal, own]) => {
    const kept = own.filter((one) => one.outcome === "kept").map((one) => ({ x: one.cycle, y: one.after }));
    return chartCard(goal, "Each keep as it was measured then, which flatters it",
      [{ points: [{ x: 0, y: own[0].before }, ...kept] }], { across: "cycle", zero: false });
  });
}

async function experiments(seq) {
  if (!seq) {
    const all = (await get("experiments")).toReversed();
    return [h("h2", "Experiments"), all.length
      ? all.map((one) => h("a.card", { href: `#experiments/${one.experiment}` },
        h("h3", titleOf(one)), h("small", `${when(one.ts)}, on ${one.model}`), h("p.text", ending(one))))
      : h("p.faint", "None yet. Start one with ./inv trial, ./inv evolve or ./inv improve.")];
  }
  const one = await get(`experiments/${seq}`);
  const gain = one.gain && ["mean", "low", "high"].map((key) => Math.round(100 * one.gain[key]));
  return [
    h("h2", { "data-live": !one.finished && "" }, titleOf(one)),
    fields({
      Result: ending(one),
      Gain: gain && `${gain[0]} points (95% interval ${gain[1]} to ${gain[2]})`,
      Started: when(one.ts), Model: one.model, Suite: one.suite, Tokens: whole(one.tokens),
    }),
    h("div.charts", one.curve.length > 0 && evolution(one.curve), metrics(one.tries)),
    one.tries.toReversed().slice(0, 1000).map((tried) =>
      h("div.card", h(`small.${TRIES[tried.outcome] ?? ""}`, `${tried.arm}, cycle ${tried.cycle}: ${tried.outcome}`), h("p", tried.text))),
  ];
}

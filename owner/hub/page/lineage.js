// The lineage as a tree, one generation in full, and what waits for an accept.

const OUTCOMES = { hardened: "good", "rolled back": "bad", "on probation": "wait", born: "faint" };
const ROW = 44, LANE = 14, MAX_LANES = 8;

function motiveOf(given) {
  if (typeof given?.problem !== "string") return typeof given === "string" ? given : JSON.stringify(given);
  return `${given.problem}\nEvidence: lines ${given.evidence}\nExpected: ${given.expectation}`;
}

// The newest first. Each lane runs down from a generation to its parent.
function branches(generations) {
  const lanes = [], x = (lane) => LANE * (Math.min(lane, MAX_LANES) + 1);
  let widest = 0;
  const rows = generations.toReversed().map((one) => {
    const free = lanes.includes(null) ? lanes.indexOf(null) : lanes.length;
    const own = lanes.includes(one.generation) ? lanes.indexOf(one.generation) : free;
    let path = one.parent === null ? "" : `M${x(own)} ${ROW / 2}V${ROW}`;
    lanes.forEach((awaited, lane) => {
      if (awaited === one.generation) {
        path += `M${x(lane)} 0Q${x(lane)} ${ROW / 2} ${x(own)} ${ROW / 2}`;
        lanes[lane] = null;
      } else if (awaited !== null) path += `M${x(lane)} 0V${ROW}`;
    });
    lanes[own] = one.parent;
    widest = Math.max(widest, own);
    return { one, path, at: x(own) };
  });
  return rows.map((row) => ({ ...row, width: x(widest) + 10 }));
}

function tree(generations, chosen) {
  return h("ol.tree", { "aria-label": "Generations, the newest first" }, branches(generations).map(({ one, path, at, width }) =>
    h("li", h("a", { href: `#lineage/${one.generation}`, "aria-current": one === chosen && "true" },
      svg("svg", { width, height: ROW, "aria-hidden": "true" }, svg("path", { d: path }),
        svg(`circle.${OUTCOMES[one.outcome]}`, { cx: at, cy: ROW / 2, r: one.current ? 7 : 4.5 })),
      h("b", one.generation),
      h("span", motiveOf(one.motive).split("\n")[0].slice(0, 200)),
      h("small", one.current ? "runs" : one.outcome === "rolled back" && one.outcome)))));
}

function generation(one) {
  const back = async () => {
    if (!confirm(`Go to generation ${one.generation}? The conversation stays.`)) return;
    await post("back", { to: one.commit });
    await show();
  };
  return h("article",
    h("h2", `Generation ${one.generation}`, one.current && ", which runs"),
    fields({
      Outcome: [h(`span.${OUTCOMES[one.outcome]}`, one.outcome), one.reason && `: ${one.reason}`],
      Motive: motiveOf(one.motive),
      Asked: one.ts && `${when(one.ts)}, by the ${one.by}`,
      Parent: one.parent !== null && h("a", { href: `#lineage/${one.parent}` }, `generation ${one.parent}`),
      Gates: Object.entries(one.gates).map(([gate, ms]) => `✓\u00a0${gate}\u00a0${whole(ms)}\u00a0ms`).join("   "),
      Commit: h("code", one.commit.slice(0, 12)),
    }),
    !one.current && h("p", action("button", "Go back to this one", back)),
    one.diff && diff(one.diff));
}

async function lineage(number) {
  const all = await get("generations");
  const chosen = all.find((one) => (number ? String(one.generation) === number : one.current));
  return h("div.split", tree(all, chosen), generation(await get(`generations/${chosen?.commit ?? number}`)));
}

async function waiting() {
  const cards = (await get("waiting")).map(({ kind, commit, why, diff: patch }) => {
    const verdict = (yes) => async () => {
      await post("accept", { commit, yes });
      location.hash = "#talk";
    };
    const species = kind === "species";
    return h("article",
      h("h2", `${species ? "The species commit" : "The mutation"} ${commit.slice(0, 8)}`),
      h("p.text", why),
      species && h("p.wait", "It changes more than the body. Its tests and its kernel will run as you, outside the cage."),
      diff(patch),
      h("div.buttons", action("button.primary", "Accept", verdict(true)), !species && action("button", "Refuse", verdict(false))));
  });
  return cards.length ? cards : h("p", "Nothing waits for your accept.");
}

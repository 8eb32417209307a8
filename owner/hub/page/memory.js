// Searching its past, and what it believes.

function hit(found) {
  if (found.path) return h("div.card", h("small", `${found.path}:${found.line}`), h("p.text", found.text));
  const speaker = (line) => ({ reply: "agent", message: line.by })[line.type] ?? line.type;
  const around = [found, ...found.neighbours].sort((a, b) => a.seq - b.seq);
  return h("div.card",
    h("small", `Line ${found.seq}, ${speaker(found)}, ${when(found.ts)}`),
    h("p.text", found.excerpt),
    h("details", h("summary.faint", "In full, with its neighbours"),
      around.map((line) => h("pre", `${speaker(line)}: ${line.text.slice(0, 20_000)}`))));
}

function fact(one) {
  const origin = one.by === "guest" ? `noted by ${one.source}, and not checked` : when(one.ts);
  return h("div.card", h("small", `#${one.seq}, ${origin}`), h("p.text", one.text));
}

async function memory(text = "") {
  const box = h("input", { type: "search", value: text, "aria-label": "Search its memory", placeholder: "Search its memory", "data-first": "" });
  const search = (event) => {
    event.preventDefault();
    location.hash = `#memory/${encodeURIComponent(box.value.trim())}`;
  };
  const found = text ? (await get(`recall?text=${encodeURIComponent(text)}`)).map(hit) : (await get("facts")).toReversed().map(fact);
  return [
    h("form", { role: "search", submit: search }, box, h("button.primary", "Search")),
    h("h2", text ? "Recalled" : "Facts"),
    found.length ? found : h("p.faint", text ? "Nothing matches." : "It has kept no facts yet."),
  ];
}

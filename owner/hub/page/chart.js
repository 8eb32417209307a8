// A small chart. Each series has a name, a colour and points: x, y, and perhaps low and high.

const PLOT = { left: 42, right: 310, top: 8, bottom: 118 };

function chart(series, { title, across, label = brief, bars = false, top, zero = true }) {
  const points = series.flatMap((each) => each.points);
  if (!points.length) return h("p.faint", "Nothing to show yet.");
  const xs = points.map((p) => p.x), ys = points.flatMap((p) => [p.y, p.low ?? p.y, p.high ?? p.y]);
  const [first, last] = [Math.min(...xs), Math.max(...xs)];
  const least = Math.min(...ys, zero ? 0 : Infinity);
  const most = top ?? (Math.max(...ys) > least ? Math.max(...ys) : least + 1);
  const x = (value) => PLOT.left + 8 + (PLOT.right - PLOT.left - 16) * (last > first ? (value - first) / (last - first) : 0.5);
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - least)) / (most - least);

  const grid = [least, (least + most) / 2, most].map((value) => [
    svg("path.grid", { d: `M${PLOT.left} ${y(value)}H${PLOT.right}` }),
    svg("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, brief(value)),
  ]);
  const under = (at, anchor, text) => svg("text", { x: at, y: PLOT.bottom + 16, "text-anchor": anchor }, text);
  const axis = last > first
    ? [under(PLOT.left, "start", label(first)), under(176, "middle", across), under(PLOT.right, "end", label(last))]
    : under(x(first), "middle", `${across} ${label(first)}`);

  const tip = (p) => svg("title", `${across} ${label(p.x)}: ${whole(p.y)}`);
  const bar = (p) => svg("rect", { x: x(p.x) - 3, y: y(p.y), width: 6, height: PLOT.bottom - y(p.y) }, tip(p));
  const dot = (p) => [
    p.low != null && svg("path.interval", { d: `M${x(p.x)} ${y(p.low)}V${y(p.high)}` }),
    svg("circle", { cx: x(p.x), cy: y(p.y), r: 2.5 }, tip(p)),
  ];
  const drawn = series.filter((each) => each.points.length).map(({ colour = "accent", points }) =>
    svg(`g.${colour}`, bars ? points.map(bar)
      : [svg("path", { d: `M${points.map((p) => `${x(p.x)} ${y(p.y)}`).join("L")}` }), points.map(dot)]));
  const legend = series.length > 1 && h("p", series.map(({ name, colour }) => h(`small.${colour}`, `● ${name}  `)));
  return [svg("svg.chart", { viewBox: "0 0 320 140", role: "img", "aria-label": title }, grid, axis, drawn), legend];
}

const chartCard = (title, note, series, options) =>
  h("div.card", h("h3", title), h("small", note), chart(series, { title, ...options }));

// Spend, and the score of each generation up to the running one.

const MEASURES = {
  errors: "Tool errors", steps: "Steps", tokens: "Tokens", latency: "Latency (s)",
  cache: "Cache share (%)", interruptions: "Interruptions", crashes: "Crashes",
};

async function figures() {
  const [now, days, rows] = await Promise.all([get("status"), get("spend"), get("score?limit=30")]);
  const spent = [{ points: days.map(({ tokens }, at) => ({ x: at, y: tokens })) }];
  const measure = ([name, title]) => {
    const points = rows.filter((row) => row[name].mean !== null)
      .map((row) => ({ x: row.generation, y: row[name].mean, low: row[name].low, high: row[name].high }));
    const { mean, verdict } = rows.at(-1)[name];
    return chartCard(title, `${mean === null ? "No turns yet" : `Now ${brief(mean)}`}; against its parent: ${verdict}`,
      [{ points }], { across: "generation", label: whole });
  };
  return [
    h("h2", "Spend"),
    h("div.charts",
      h("div.card", h("h3", "Today"),
        h("p", `${whole(now.tokens_today)} of ${whole(now.day_tokens)} tokens`),
        h("meter", { value: now.tokens_today, max: now.day_tokens, high: 0.9 * now.day_tokens, "aria-label": "Today's budget" }),
        h("p.faint", "The budget renews at midnight UTC. Experiments count, and a cached token counts a tenth.")),
      chartCard("Tokens a day", `${whole(days.reduce((sum, day) => sum + day.tokens, 0))} in ${days.length} days`,
        spent, { across: "day", bars: true, label: (at) => days[at].day.slice(5) })),
    h("h2", "Score"),
    h("p.faint", "Means for a turn, with 95% intervals. Each generation met different work, so a change is a lead to follow, not proof of a cause."),
    h("div.charts", Object.entries(MEASURES).map(measure)),
  ];
}

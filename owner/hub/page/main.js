// Which view is shown, the line of status, and staying connected.

const VIEWS = { lineage, figures, experiments, memory, waiting };
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let turn = 0, locked = false;

function askForToken() {
  const box = h("input", { "aria-label": "The link or its token", placeholder: "The link or its token", "data-first": "" });
  const enter = (event) => {
    event.preventDefault();
    localStorage.setItem("token", box.value.match(/pharate_\w+/)?.[0] ?? "");
    location.reload();
  };
  return [
    h("h2", "This hub is locked"),
    h("p", "Each start of the hub has a new token. Run ", h("code", "./inv serve"), " for its link."),
    h("form", { submit: enter }, box, h("button.primary", "Open")),
  ];
}

// Draws the view that the address names. `again` keeps the owner's place in it.
async function show(again = false) {
  const [name, argument] = location.hash.slice(1).split("/"), mine = ++turn;
  const view = locked ? askForToken : Object.hasOwn(VIEWS, name) && VIEWS[name];
  for (const link of document.querySelectorAll("nav a")) {
    link.toggleAttribute("aria-current", false);
    if (link.hash === `#${view ? name : "talk"}`) link.setAttribute("aria-current", "page");
  }
  $("talk").hidden = Boolean(view);
  $("view").hidden = !view;
  if (!view) {
    $("scroller").scrollTop = $("scroller").scrollHeight;
    return touch.matches || $("text").focus();
  }
  const slow = setTimeout(() => again || mine !== turn || put($("view"), h("p.faint", "Reading the journal …")), 200);
  let content;
  try {
    content = await view(argument && decodeURIComponent(argument));
  } catch (error) {
    content = h("p.bad", error.message);
  }
  clearTimeout(slow);
  if (mine !== turn) return;
  const scrolled = $("view").querySelector(".tree")?.scrollTop, within = $("view").contains(document.activeElement);
  put($("view"), content);
  if (scrolled) $("view").querySelector(".tree")?.scrollTo(0, scrolled);
  if (again && !within) return;
  if (!again) $("view").scrollTop = 0;
  ($("view").querySelector("[data-first], .tree [aria-current]") ?? $("view")).focus({ preventScroll: again });
}

let asking = false, askAgain = false;

// One request at a time, and one more if anything happened meanwhile.
async function refresh() {
  if (asking) return (askAgain = true);
  asking = true;
  const now = await get("status").catch(() => null);
  if (now) {
    const doing = !now.running ? ["bad", "down"] : now.stalled ? ["wait", "waiting"]
      : now.unanswered ? ["wait", "working"] : now.pending_mutations && !now.held ? ["wait", "at the gates"] : ["good", "idle"];
    const about = [now.generation === null ? "not born" : `generation ${now.generation}${now.probation ? ", on probation" : ""}`,
      now.model, `${brief(now.tokens_today)} of ${brief(now.day_tokens)} tokens today`];
    const made = h("span", h(`span.${doing[0]}`, `● ${doing[1]}`), ` · ${about.join(" · ")}`);
    if (made.textContent !== $("state").textContent) put($("state"), made);
    atTheEnd(() => {
      $("interrupt").hidden = !now.unanswered;
      alertOf("down", "bad", !now.running && "Pharate is down. What you write is kept until ./inv up.");
      alertOf("stalled", "wait", now.running && now.stalled);
      alertOf("accept", "wait", (now.held || now.species_waiting) && h("a", { href: "#waiting" }, "A change waits for your accept."));
    });
  }
  await pause(100);
  asking = false;
  if (askAgain) {
    askAgain = false;
    refresh();
  }
}

function stirred(roles) {
  refresh();
  const news = roles.some((role) => ["good", "bad", "wait"].includes(role));
  if (news && /^#(lineage|experiments)/.test(location.hash)) show(true);
}

async function stayConnected() {
  for (;;) {
    try {
      await follow(stirred);
    } catch (error) {
      if ((locked = error instanceof Locked)) {
        for (const cause of [...alerts.keys()]) alertOf(cause);
        put($("state"));
        return show();
      }
      alertOf("hub", "bad", "The hub does not answer. Trying again …");
    }
    await pause(1000);
  }
}

addEventListener("hashchange", () => alertOf("action") || show());
setInterval(() => {
  if (document.hidden || locked) return;
  refresh(); // going down leaves no line
  if ($("view").querySelector("[data-live]")) show(true);
}, 5000);
show();
refresh();
stayConnected();

// The conversation, live.

const TAGS = new Set("p ul ol li em strong s code pre br hr blockquote table thead tbody tr th td".split(" "));
const KEPT_LINES = 600; // on the page, while it follows the end
const SILENT_MS = 45_000; // the hub speaks more often than this, so the connection is dead

function prose(node) {
  if (!Array.isArray(node)) return node;
  const [tag, ...children] = node;
  if (/^h\d$/.test(tag)) return h("h3", children.map(prose));
  return TAGS.has(tag) ? h(tag, children.map(prose)) : children.map(prose);
}

function rest(line) {
  const show = action("button", "Show all of it", async () => {
    const found = await get(`lines/${line.seq}`);
    show.replaceWith(h("pre", found.text ?? JSON.stringify(found, null, 1)));
  });
  return line.cut && show;
}

function lineOf(line) {
  const about = { "data-seq": line.seq, title: `Line ${line.seq}, ${when(line.ts)}` };
  const [title, ...more] = line.text.trim().split("\n");
  const folded = (kind, summary) =>
    h(`details.line.note.${kind}`, about, h("summary", summary), h("pre", line.text), rest(line));
  switch (line.role) {
    case "owner":
      return h("div.line.owner.text", about, line.source && h("small", line.source), line.text, rest(line));
    case "agent":
      return h("div.line.agent", about, line.prose ? prose(line.prose) : h("p.text", line.text), rest(line));
    case "guest":
      if (more.length > 5) return folded("guest", `From ${line.source}: ${title}`);
      return h("div.line.note.guest.text", about, h("small", `From ${line.source}`), line.text, rest(line));
    case "call":
      return folded("call", title);
    case "result":
      return folded(line.error ? "call.bad" : "call", `→ ${title}${more.length ? ` (+${more.length} lines)` : ""}`);
    default:
      return more.length ? folded(line.role, title) : h(`div.line.note.${line.role}`, about, title);
  }
}

// Keeps the end in view, unless the owner has scrolled away from it.
function atTheEnd(change) {
  const box = $("scroller"), following = box.scrollHeight - box.scrollTop - box.clientHeight < 60;
  change();
  if (!following) return;
  while ($("lines").childElementCount > KEPT_LINES) {
    $("lines").firstChild.remove();
    $("earlier").hidden = false;
  }
  box.scrollTop = box.scrollHeight;
}

async function showEarlier() {
  const box = $("scroller"), found = await get(`conversation?before=${$("lines").firstChild.dataset.seq}`);
  const below = box.scrollHeight - box.scrollTop;
  $("lines").prepend(...found.lines.map(lineOf));
  $("earlier").hidden = !found.more;
  box.scrollTop = box.scrollHeight - below;
}

let followed = null; // the last seq on the page

// Until the connection ends. `stirred` hears of each new batch of lines.
async function follow(stirred) {
  if (followed === null) {
    const found = await get("conversation");
    atTheEnd(() => put($("lines"), found.lines.map(lineOf)));
    $("earlier").hidden = !found.more;
    followed = found.seq;
    atTheEnd(() => {});
  }
  const connection = new AbortController();
  let timer;
  for await (const batch of events(`events?readable=true&after=${followed}`, connection.signal)) {
    alertOf("hub");
    clearTimeout(timer);
    timer = setTimeout(() => connection.abort(), SILENT_MS);
    atTheEnd(() => {
      for (const { kind, data } of batch) {
        if (kind === "draft") (data.fresh ? put : (e, text) => fill(e, [text]))($("draft"), data.text);
        else {
          $("lines").append(lineOf(data));
          followed = data.seq;
        }
      }
    });
    if (batch.some(({ kind }) => !kind)) stirred(batch.map(({ data }) => data.role));
  }
}

// What was typed stays in the box until the journal has it.
function send(event) {
  event.preventDefault();
  const text = $("text").value;
  if (!text.trim()) return;
  attempt($("compose").querySelector(".primary"), async () => {
    await post("messages", { text });
    if ($("text").value.startsWith(text)) $("text").value = $("text").value.slice(text.length);
    $("scroller").scrollTop = $("scroller").scrollHeight;
  });
}

const interrupt = () => attempt($("interrupt"), () => post("interrupt"));
const touch = matchMedia("(pointer: coarse)"); // there, Enter starts a new line

$("compose").addEventListener("submit", send);
$("interrupt").addEventListener("click", interrupt);
$("earlier").addEventListener("click", () => attempt($("earlier"), showEarlier));
$("talk").addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") interrupt();
  if (event.key === "Enter" && event.target === $("text") && !event.shiftKey && !touch.matches) send(event);
});

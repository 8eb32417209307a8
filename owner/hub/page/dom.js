// Building the page. A string only ever becomes a text node.

const $ = (id) => document.getElementById(id);

// Characters that would hide or reorder what is around them are spelt out.
const ACTIVE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const inert = (text) =>
  String(text).replaceAll("\r\n", "\n")
    .replace(ACTIVE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

function fill(element, children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child?.constructor === Object) {
      for (const [name, value] of Object.entries(child)) {
        if (typeof value === "function") element.addEventListener(name, value);
        else if (value !== false) element.setAttribute(name, value);
      }
    } else if (child || child === 0) element.append(inert(child));
  }
  return element;
}

// h("p.faint", {title: "x"}, "text"): objects are attributes and listeners, the rest children.
function maker(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    element.classList.add(...classes.filter(Boolean));
    return fill(element, children);
  };
}
const h = maker((tag) => document.createElement(tag));
const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

function put(element, ...children) {
  element.replaceChildren();
  return fill(element, children);
}

const whole = new Intl.NumberFormat().format;
const brief = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 }).format;
const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const when = (ts) => (isNaN(Date.parse(ts)) ? "" : times.format(new Date(ts)));

function fields(rows) {
  const given = Object.entries(rows).filter(([, value]) => value || value === 0);
  return h("dl", given.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

const COLOURED_LINES = 5000; // of a diff; the rest is one plain block

function diff(patch) {
  const kinds = { "+": ".good", "-": ".bad", "@": ".faint", d: ".file" };
  const lines = patch.trimEnd().split("\n");
  const first = lines.slice(0, COLOURED_LINES).map((line) => h(`span${kinds[line[0]] ?? ""}`, line));
  return h("pre.diff", first, lines.slice(COLOURED_LINES).join("\n"));
}

// One message for each cause, above the page. With no text it goes.
const alerts = new Map();

function alertOf(cause, kind, ...text) {
  const made = text.some(Boolean) && h(`p.${kind}`, text);
  if (alerts.get(cause)?.textContent === (made ? made.textContent : undefined)) return;
  if (made) alerts.set(cause, made);
  else alerts.delete(cause);
  $("alerts").replaceChildren(...alerts.values());
}

// Runs what the owner asked for, once, and says so if it fails.
async function attempt(button, action) {
  if (button.disabled) return;
  button.disabled = true;
  try {
    await action();
    alertOf("action");
  } catch (error) {
    alertOf("action", "bad", error.message);
  } finally {
    button.disabled = false;
  }
}

const action = (selector, label, work) =>
  h(selector, { type: "button", click: (event) => attempt(event.currentTarget, work) }, label);

// The way to the hub. The token leaves the address bar, and stays with this origin alone.

const linked = new URLSearchParams(location.search).get("token");
if (linked) {
  localStorage.setItem("token", linked);
  history.replaceState(null, "", location.pathname + location.hash);
}

class Locked extends Error {}

async function request(path, options = {}) {
  const token = localStorage.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The hub does not answer.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const why = typeof detail === "string" ? detail : `The hub refused that (${response.status}).`;
  throw response.status === 401 ? new Locked(why) : new Error(why);
}

const get = async (path) => (await request(path)).json();
const post = async (path, given = {}) =>
  (await request(path, { method: "POST", body: JSON.stringify(given) })).json();

// Server-sent events. EventSource cannot send a header, and would put the token in the address.
async function* events(path, signal) {
  const reader = (await request(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    const named = (block, name) => block.match(new RegExp(`^${name}: (.*)`, "m"))?.[1];
    yield blocks.filter((block) => named(block, "data"))
      .map((block) => ({ kind: named(block, "event"), data: JSON.parse(named(block, "data")) }));
  }
}

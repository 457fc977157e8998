// Calls to the server. Paths are relative, as it may be mounted under a prefix.

// The salt isolates this tab's prompts in the prefix cache, and lets the tab see its own tokens.
export const salt = crypto.getRandomValues(new Uint32Array(4)).join("-");

const headers = { "X-Cache-Salt": salt };

export function setKey(key) {
  // The key goes as UTF-8 bytes: fetch throws on a character beyond Latin-1, which would look like an outage.
  headers.Authorization = "Bearer " + String.fromCharCode(...new TextEncoder().encode(key));
}

export const hasKey = () => "Authorization" in headers;

export const authorization = () => headers.Authorization ?? "";

// nodeOf returns the name of the node that began a response, or null if the server is in no cluster.
const nodeOf = (response) => response.headers.get("X-Quire-Node");

async function send(path, options) {
  const response = await fetch(path, { cache: "no-store", headers, ...options }).catch((cause) => {
    throw new Error("no answer from the server", { cause });
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `the server answered ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

const sendJSON = (path, body, signal) =>
  send(path, { method: "POST", headers: { ...headers, "Content-Type": "application/json" }, body: JSON.stringify(body), signal });

export async function getWithNode(path) {
  const response = await send(path, { signal: AbortSignal.timeout(10_000) });
  return { body: await response.json(), node: nodeOf(response) };
}

export const get = async (path) => (await getWithNode(path)).body;

export const post = async (path, body, signal) => (await sendJSON(path, body, signal)).json();

// stream yields the server-sent events of a completion, each with the node that began it.
export async function* stream(path, body, signal) {
  const response = await sendJSON(path, { ...body, stream: true }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let complete = false;
  for (let read; !(read = await reader.read()).done; ) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if ((complete = data === "[DONE]")) break;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield { ...event, node: nodeOf(response) };
    }
  }
  if (!complete) throw new Error("the answer broke off");
}

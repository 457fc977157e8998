// Polls the server while the page is visible, and asks for the key if it wants one.

import { get, hasKey, setKey } from "./api.js";
import { byId, setText } from "./dom.js";
import { unpack } from "./snapshot.js";

// Milliseconds between polls.
const [busyPause, idlePause, retryPause] = [120, 500, 1000];

let listener;
let timer = 0;
let polling = false;
let connected = false;
let hurryUntil = 0;

// follow starts polling, and calls show with every snapshot. On each new connection it first calls connect.
export function follow(connect, show) {
  listener = { connect, show };
  poll();
}

// hurry polls now, and at the busy rate for a second, so that a short request is seen running.
export function hurry() {
  hurryUntil = performance.now() + 1000;
  poll();
}

async function poll() {
  clearTimeout(timer);
  if (document.hidden) connected = false;
  if (polling || document.hidden) return;
  polling = true;
  const pause = await refresh().catch(fail);
  polling = false;
  if (pause !== null) timer = setTimeout(poll, pause);
}

// refresh shows one snapshot, and returns the milliseconds to wait before the next.
async function refresh() {
  const model = connected ? null : (await get("v1/models")).data[0];
  const started = performance.now();
  const snapshot = unpack(await get("cache/live"));
  if (model) {
    connected = true;
    lock(false);
    setStatus("live", "Live");
    listener.connect(model, snapshot);
  }
  listener.show(snapshot);

  const busy = snapshot.sequences.length > 0 || started < hurryUntil;
  // Slow snapshots are taken less often, so that the page does not slow the server.
  return Math.max(busy ? busyPause : idlePause, Math.min(5 * (performance.now() - started), 2000));
}

function fail(error) {
  connected = false;
  if (error.status !== 401) {
    setStatus("lost", `${error.status ? error.message : "No answer from the server"}. Trying again`);
    return retryPause;
  }
  setStatus("", "Locked");
  setText(byId("key-label"), hasKey() ? "That key was refused. Try another" : "This server needs its API key");
  lock(true);
  return null;
}

function setStatus(className, text) {
  byId("status").className = className;
  setText(byId("status"), text);
}

function lock(locked) {
  if (!locked && byId("unlock").hidden) return;
  byId("unlock").hidden = !locked;
  document.querySelector("main").hidden = locked;
  byId(locked ? "key" : "prompt").focus();
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  byId("key").value = "";
  poll();
});
document.addEventListener("visibilitychange", poll);

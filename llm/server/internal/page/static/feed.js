// Polls the server while the page is visible, and asks for the key if it wants one.

import { get, getWithNode, hasKey, setKey } from "./api.js";
import { byId, setText } from "./dom.js";
import { unpack } from "./snapshot.js";

// Milliseconds without an answer, after which the page is stale.
const patience = 3000;

// Milliseconds between polls.
const [busyPause, idlePause, retryPause] = [120, 500, 1000];

let listener;
let timer = 0;
let polling = false;
let connected = false;
let hurryUntil = 0;
let shownAt = null; // the time of the last snapshot
const waiters = []; // for the next snapshot to be asked for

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

// nextSnapshot returns a snapshot that was taken after the call, or fails if that poll does.
export function nextSnapshot({ soon = false } = {}) {
  const next = new Promise((resolve, reject) => waiters.push({ resolve, reject }));
  if (soon) hurry();
  return next;
}

async function poll() {
  clearTimeout(timer);
  if (document.hidden) connected = false;
  if (polling || document.hidden) return;
  polling = true;
  const served = waiters.splice(0);
  const overdue = setTimeout(() => setStale("No answer from the server"), patience);
  const pause = await refresh(served).catch((error) => {
    for (const waiter of served) waiter.reject(error);
    return fail(error);
  });
  clearTimeout(overdue);
  polling = false;
  if (pause !== null) timer = setTimeout(poll, pause);
}

// refresh shows one snapshot, and returns the milliseconds to wait before the next.
async function refresh(served) {
  const model = connected ? null : (await get("v1/models")).data[0];
  const started = performance.now();
  const { body, node } = await getWithNode("cache/live");
  const snapshot = { ...unpack(body), node };
  if (model) {
    connected = true;
    lock(false);
    listener.connect(model, snapshot);
  }
  shownAt = new Date();
  setStatus("live", "Live");
  listener.show(snapshot);
  for (const waiter of served) waiter.resolve(snapshot);

  const busy = snapshot.sequences.length > 0 || started < hurryUntil;
  // Slow snapshots are taken less often, so that the page does not slow the server.
  return Math.max(busy ? busyPause : idlePause, Math.min(5 * (performance.now() - started), 2000));
}

function fail(error) {
  connected = false;
  if (error.status !== 401) {
    setStale(error.status ? `The server says: ${error.message}` : "No answer from the server");
    return retryPause;
  }
  setStatus("", "Locked");
  setText(byId("key-label"), hasKey() ? "That key was refused. Try another" : "This server needs its API key");
  lock(true);
  return null;
}

function setStale(cause) {
  setStatus("lost", "Not live");
  const age = shownAt ? ` What you see is from ${shownAt.toLocaleTimeString()}.` : "";
  setText(byId("stale"), `${cause}.${age} Trying again.`);
}

function setStatus(className, text) {
  document.body.classList.toggle("stale", className === "lost");
  if (className !== "lost") setText(byId("stale"), "");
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

// The prompt box. An edit shows at once which tokens are cached. A pause in typing generates a few
// short samples, which fill the cache and share the prompt's blocks. Run generates longer ones.

import { post, salt } from "./api.js";
import { byId, setText } from "./dom.js";
import { clearSamples, sample } from "./samples.js";
import { revealChange, setOutdated, setTokens, showTokens } from "./tokens.js";

const samples = 3;
const [typingTokens, runTokens] = [16, 96];
const [markAfter, sampleAfter, checkEvery] = [60, 350, 2000]; // milliseconds

const box = byId("prompt");
let server = null;
let current = null; // aborts the work on the last text
let stopper = null; // aborts the samples under way, if any
let running = false; // whether those are Run's
let reuse = null; // the last answer of /cache/explain
let unsure = false; // whether the cache may have changed since that answer
let cacheState = "";
let checkedAt = 0;

// connectPrompt looks the text up without generating: opening the page must not change the cache.
export function connectPrompt(snapshot) {
  server = { chat: snapshot.chat, blockSize: snapshot.block_size, samples: Math.min(samples, snapshot.max_sequences) };
  if (!current) attempt(lookUp);
}

// checkMarks renews the marks if the cache may have lost the prompt, to eviction or to another client, or if a
// stopped request may have left more of it.
export function checkMarks({ stats }) {
  const state = [stats.evictable_bytes, stats.held_bytes, ...stats.groups.map((group) => group.evictions)].join();
  unsure ||= state !== cacheState && reuse?.tokens > 0;
  cacheState = state;
  if (current || !unsure || performance.now() < checkedAt + checkEvery) return;
  checkedAt = performance.now();
  unsure = false;
  if (reuse) attempt(mark, { quietly: true });
}

// sampling returns a value that stands for the samples under way, or null.
export const sampling = () => stopper;

// renewMarks looks the text up again. Samples under way go on, and renew the marks at their end.
export function renewMarks() {
  unsure = stopper !== null || running;
  if (unsure) return;
  setOutdated(true);
  attempt(lookUp);
}

// attempt aborts any work under way, runs the new work, and shows its error if it fails.
// Work that the user did not ask for is done quietly: it leaves the last error standing.
async function attempt(work, { quietly = false } = {}) {
  if (!server) return;
  current?.abort();
  const own = (current = new AbortController());
  setRunning(false);
  if (!quietly) setText(byId("problem"), "");
  try {
    await work(own.signal);
  } catch (error) {
    if (!own.signal.aborted) setText(byId("problem"), `That failed: ${error.message}`);
  }
  if (current !== own) return;
  current = null;
  setRunning(false);
}

function setRunning(now) {
  running = now;
  setText(byId("run"), running ? "Stop" : "Run");
}

async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal.throwIfAborted();
}

// prompt returns the text as the fields of a request: as a user's message if the model has a chat template.
function prompt() {
  const text = server.chat ? { messages: [{ role: "user", content: box.value }] } : { prompt: box.value };
  return { ...text, cache_salt: salt };
}

// lookUp lists the text's tokens, and marks them.
async function lookUp(signal) {
  let names = [];
  try {
    if (box.value !== "") names = (await post("tokenize", { ...prompt(), return_token_strs: true }, signal)).token_strs;
  } catch (error) {
    signal.throwIfAborted();
    reuse = null;
    setTokens([], server.blockSize);
    showTokens(null);
    throw error;
  }
  signal.throwIfAborted();
  setTokens(names, server.blockSize);
  await mark(signal);
}

// mark shows what the cache has of the text. If the server cannot say, nothing is marked.
async function mark(signal) {
  let answer = null;
  try {
    if (box.value !== "") answer = await post("cache/explain", prompt(), signal);
  } finally {
    signal.throwIfAborted();
    reuse = answer;
    showTokens(reuse, "cached");
  }
}

// generate draws samples until they end or Stop is pressed, and then marks what they have left in the cache.
async function generate(maxTokens, signal) {
  if (!reuse) return;
  showTokens(reuse, "reused");
  const stop = (stopper = new AbortController());
  try {
    const request = { ...prompt(), n: server.samples, temperature: 0.8, max_tokens: maxTokens };
    await sample(request, reuse.prompt_tokens, AbortSignal.any([signal, stop.signal]));
  } catch (error) {
    if (!stop.signal.aborted) throw error;
  } finally {
    if (stopper === stop) stopper = null;
    unsure ||= stop.signal.aborted || signal.aborted;
    await mark(signal);
  }
}

async function type(signal) {
  clearSamples();
  setOutdated(true);
  await pause(markAfter, signal);
  await lookUp(signal).finally(revealChange);
  await pause(sampleAfter, signal);
  await generate(typingTokens, signal);
}

async function run(signal) {
  setRunning(true);
  clearSamples();
  await lookUp(signal).finally(revealChange);
  await generate(runTokens, signal);
}

box.addEventListener("input", () => attempt(type));
box.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) attempt(run);
});
byId("run").addEventListener("click", () => (running ? (stopper ?? current).abort() : attempt(run)));

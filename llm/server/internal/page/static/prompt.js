// The prompt box. An edit shows at once which tokens are cached. A pause in typing generates a few
// short samples, which fill the cache and share the prompt's blocks. Run generates longer ones.

import { post, salt, stream } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { hurry } from "./feed.js";
import { showTokens } from "./tokens.js";

const samples = 3;
const [typingTokens, runTokens] = [16, 96];
const [markAfter, sampleAfter] = [60, 350]; // milliseconds

const box = byId("prompt");
let limits = null;
let current = null; // aborts the work on the last text
let running = false;

// connectPrompt looks the text up without generating: opening the page must not change the cache.
export function connectPrompt(model, snapshot) {
  limits = { context: model.max_model_len, blockSize: snapshot.block_size, samples: Math.min(samples, snapshot.max_sequences) };
  if (!current) attempt(mark);
}

// attempt aborts any work under way, runs the new work, and shows its error if it fails.
async function attempt(work) {
  if (!limits) return;
  current?.abort();
  const own = (current = new AbortController());
  setRunning(false);
  setText(byId("problem"), "");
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

// mark shows what the cache has of the text, and returns its number of tokens.
async function mark(signal) {
  const prompt = box.value;
  const [{ token_strs: pieces }, { tokens: reused }] = prompt === "" ? [{ token_strs: [] }, { tokens: 0 }] : await Promise.all([
    post("tokenize", { prompt, return_token_strs: true }, signal),
    post("cache/explain", { prompt, cache_salt: salt }, signal),
  ]);
  signal.throwIfAborted();
  showTokens(pieces, reused, limits.blockSize);
  return pieces.length;
}

async function sample(promptTokens, wanted, signal) {
  const lines = Array.from({ length: promptTokens > 0 ? limits.samples : 0 }, () => element("li"));
  byId("samples").replaceChildren(...lines);
  if (lines.length === 0) return;
  const request = {
    prompt: box.value, cache_salt: salt, n: lines.length, temperature: 0.8, ignore_eos: true,
    max_tokens: Math.max(Math.min(wanted, limits.context - promptTokens), 1),
  };
  hurry();
  for await (const { choices } of stream("v1/completions", request, signal)) {
    for (const { index, text } of choices) lines[index].textContent += text;
  }
}

async function type(signal) {
  await pause(markAfter, signal);
  const tokens = await mark(signal);
  await pause(sampleAfter, signal);
  await sample(tokens, typingTokens, signal);
}

async function run(signal) {
  setRunning(true);
  await sample(await mark(signal), runTokens, signal);
}

async function clear(signal) {
  await post("cache/clear", {}, signal);
  hurry();
  await mark(signal);
}

box.addEventListener("input", () => attempt(type));
box.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) attempt(run);
});
byId("run").addEventListener("click", () => (running ? current.abort() : attempt(run)));
byId("clear").addEventListener("click", () => attempt(clear));

// Generates samples of a prompt, and shows their progress and their text.

import { stream } from "./api.js";
import { byId, counted, element, number, setText } from "./dom.js";
import { hurry } from "./feed.js";

const bar = byId("progress");
let current = null; // stands for the latest call of sample
let awaited = 0; // the prompt's tokens, while the first token of a sample is still to come

export function clearSamples() {
  awaited = 0;
  bar.hidden = true;
  byId("samples").replaceChildren();
  setText(byId("result"), "");
}

// sample streams the answers to a request for a chat or text completion, whose prompt has promptTokens tokens.
export async function sample(request, promptTokens, signal) {
  const lines = Array.from({ length: request.n }, () =>
    Object.assign(element("li", "", element("i", "quiet"), element("span")), { dir: "auto" }));
  const begin = () => {
    clearSamples();
    byId("samples").append(...lines);
  };
  const mine = (current = {});
  clearSamples();
  awaited = promptTokens;
  showProgress({ sequences: [] });
  hurry();

  const route = request.messages ? "v1/chat/completions" : "v1/completions";
  try {
    for await (const { choices, usage, node } of stream(route, { ...request, stream_options: { continuous_usage_stats: true } }, signal)) {
      signal.throwIfAborted();
      if (awaited > 0) begin();
      for (const choice of choices) extend(lines[choice.index], choice);
      if (usage) showUsage(usage, node);
    }
  } finally {
    for (const line of lines) line.dataset.end ??= "stopped";
    if (current === mine && awaited > 0) clearSamples();
    hurry();
  }
}

function showUsage({ prompt_tokens: total, prompt_tokens_details: { cached_tokens: reused } }, node) {
  const place = node === null ? "" : `, on node ${node}`;
  setText(byId("result"), `These samples reused ${number(reused)} of ${counted(total, "prompt token")}${place}`);
}

function extend(line, { text, delta, finish_reason: finish }) {
  const [thinking, answer] = line.children;
  thinking.textContent += delta?.reasoning_content ?? "";
  answer.textContent += text ?? delta?.content ?? "";
  if (finish) line.dataset.end = finish === "length" ? "cut off" : "";
}

// showProgress shows how much of the prompt the tab's newest sequence has so far.
export function showProgress({ sequences }) {
  if (awaited === 0) return;
  const sequence = sequences.findLast((s) => s.own);
  bar.hidden = false;
  if (!sequence) {
    bar.removeAttribute("value");
    setText(byId("result"), "Waiting to start");
    return;
  }
  const done = Math.min(sequence.tokens, awaited);
  Object.assign(bar, { max: awaited, value: done });
  setText(byId("result"), `Computing the prompt: ${number(done)} of ${counted(awaited, "token")}`);
}

// The prompt's tokens, block by block, marked as cached or new.

import { byId, counted, element, number, oneLine, setText } from "./dom.js";

const mostTokens = 2048; // in the list at once

const list = byId("tokens");
let texts = []; // of each token
let changed = 0; // the first token that the last edit changed
let blockSize = 1;

// setTokens takes the prompt's tokens, named as /tokenize names them.
export function setTokens(names, tokensPerBlock) {
  const latest = decode(names);
  const differing = latest.findIndex((text, i) => text !== texts[i]);
  if (differing >= 0) changed = differing;
  else if (latest.length < texts.length) changed = Math.max(latest.length - 1, 0);
  texts = latest;
  blockSize = tokensPerBlock;
}

// decode returns the text of each token. A character that is split over tokens goes to the one that completes it.
function decode(names) {
  const encoder = new TextEncoder();
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const bytesOf = (name) => (/^bytes:(\\x[0-9a-f]{2})+$/.test(name)
    ? Uint8Array.from(name.split("\\x").slice(1), (hex) => parseInt(hex, 16))
    : encoder.encode(name));
  return names.map((name, i) => decoder.decode(bytesOf(name), { stream: i < names.length - 1 }));
}

// joinClusters does likewise for characters that are drawn as one, such as a flag, or a letter and its accent.
function joinClusters(parts) {
  const joined = parts.map(() => "");
  let token = 0;
  let end = parts[0]?.length;
  for (const { segment, index } of new Intl.Segmenter().segment(parts.join(""))) {
    while (end < index + segment.length) end += parts[++token].length;
    joined[token] += segment;
  }
  return joined;
}

// showTokens lists the blocks around the last edit. reuse is the answer of /cache/explain, or null if there is none.
// word says what became of the tokens that the cache has.
export function showTokens(reuse, word) {
  const whole = reuse?.prompt_tokens === texts.length; // With context shift the server may cut the prompt.
  const mark = (text, index) => {
    const token = !whole ? element("span") : index < reuse.tokens ? element("span", "reused") : element("ins");
    token.append(oneLine(text));
    return token;
  };

  const blocks = Math.ceil(texts.length / blockSize);
  const listed = Math.ceil(mostTokens / blockSize);
  const from = Math.max(Math.min(Math.floor(changed / blockSize) - Math.floor(listed / 2), blocks - listed), 0);
  const to = Math.min(from + listed, blocks);
  const tokens = joinClusters(texts.slice(from * blockSize, to * blockSize)).map((text, i) => mark(text, from * blockSize + i));
  tokens[changed - from * blockSize]?.classList.add("changed");

  const lines = from > 0 ? [element("li", "quiet", counted(from, "earlier block"))] : [];
  for (let first = 0; first < tokens.length; first += blockSize) {
    lines.push(Object.assign(element("li", "", ...tokens.slice(first, first + blockSize)), { dir: "auto" }));
  }
  if (to < blocks) lines.push(element("li", "quiet", counted(blocks - to, "later block")));
  list.replaceChildren(...lines);
  showSummary(reuse, word);
  setOutdated(false);
}

// The summary doubles as the legend.
function showSummary(reuse, word) {
  if (!reuse) {
    setText(byId("reuse"), texts.length > 0 ? counted(texts.length, "token") : "");
    return;
  }
  const total = reuse.prompt_tokens;
  const parts = [
    element("span", "reused", `${number(reuse.tokens)} ${word}`), " and ", element("ins", "", `${number(total - reuse.tokens)} new`),
    ` of ${counted(total, "token")}, in ${counted(Math.ceil(total / blockSize), "block")}`,
    total < texts.length ? `, cut from ${number(texts.length)} to fit the context` : "",
  ];
  const summary = element("span", "", ...parts);
  if (summary.textContent !== byId("reuse").textContent) byId("reuse").replaceChildren(summary);
}

// setOutdated hides the marks and the summary until the next showTokens.
export function setOutdated(outdated) {
  for (const node of [list, byId("reuse")]) node.ariaBusy = String(outdated);
}

// revealChange scrolls the list, and not the page, to the first token that the last edit changed.
export function revealChange() {
  const token = list.querySelector(".changed")?.getBoundingClientRect();
  const view = list.getBoundingClientRect();
  if (token && (token.top < view.top || token.bottom > view.bottom)) list.scrollTop += token.top - view.top - view.height / 3;
}

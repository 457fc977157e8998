// The table of sequences.

import { byId, counted, element, number, oneLine, setText } from "./dom.js";
import { highlight } from "./map.js";
import { SHARED } from "./snapshot.js";

const mostRows = 64;
const mostRanges = 4;

const table = byId("sequences");
const rows = new Map(); // by the sequence's number

export function showSequences({ sequences, blocks, running, waiting }) {
  const listed = new Map(sequences.slice(0, mostRows).map((s) => [s.number, s]));
  for (const [key, row] of rows) {
    if (listed.has(key)) continue;
    row.remove();
    rows.delete(key);
  }
  for (const [key, sequence] of listed) {
    if (!rows.has(key)) rows.set(key, table.appendChild(newRow(sequence)));
    fill(rows.get(key), sequence, blocks);
  }
  setText(byId("load"), `${counted(running, "request")} running, ${number(waiting)} waiting`);
  const more = sequences.length > mostRows ? `And ${number(sequences.length - mostRows)} more.` : "";
  setText(byId("unlisted"), sequences.length === 0 ? "None now. Type in the prompt, or press Run." : more);
}

function newRow(sequence) {
  const name = Object.assign(element("th", "", element("span", "swatch"), ""), { scope: "row" });
  const row = element("tr", "", name, ...Array.from({ length: 4 }, () => element("td")));
  row.lastChild.append(element("bdi"));
  row.style.setProperty("--owner", `var(--owner-${sequence.colour})`);
  row.addEventListener("pointerenter", () => highlight(sequence.number));
  row.addEventListener("pointerleave", () => highlight(null));
  return row;
}

function fill(row, sequence, blocks) {
  const [name, tokens, positions, held, last] = row.cells;
  setText(name.lastChild, sequence.label);
  setText(tokens, number(sequence.tokens));
  setText(positions, sequence.tokens > 0 ? `${number(sequence.lowest)}–${number(sequence.highest)}` : "none");
  held.replaceChildren(...chips(sequence, blocks));
  setText(last.firstChild, oneLine(sequence.last ?? "private"));
  last.classList.toggle("quiet", sequence.last === undefined);
}

// chips lists a sequence's first blocks as ranges, each either all shared or all unshared.
function chips(sequence, { use }) {
  const made = [];
  let left = sequence.blocks.reduce((sum, { from, to }) => sum + to - from, 0);
  for (const { from, to } of sequence.blocks) {
    for (let first = from, end = from; first < to; first = end) {
      if (made.length === mostRanges) return [...made, `+${number(left)}`];
      while (end < to && use[end] === use[first]) end++;
      const range = end - first > 1 ? `${first}–${end - 1}` : `${first}`;
      const shared = use[first] === SHARED;
      made.push(element("span", shared ? "range shared" : "range owned", range, element("span", "unseen", shared ? " shared, " : " own, ")));
      left -= end - first;
    }
  }
  return made;
}

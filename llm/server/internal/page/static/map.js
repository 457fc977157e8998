// The block map: how much of the pool it shows, its legend, and its cursor.

import { byId, counted, number, setText, size } from "./dom.js";
import { layOut, paint } from "./paint.js";
import { CACHED, FREE, RESERVED, uses } from "./snapshot.js";

const fewestCells = 64;
const mostNames = 6;

const canvas = byId("map");
let snapshot, grid;
let cursor = 0;
let pointing = false;
let highlighted = null; // a sequence's number
let frame = 0;

export function showMap(latest) {
  snapshot = latest;
  uses.forEach((use, i) => setText(byId("count-" + use), number(snapshot.blocks.counts[i])));
  redraw();
}

// highlight fades all blocks but one sequence's. null clears the highlight.
export function highlight(sequence) {
  highlighted = sequence;
  redraw();
}

function redraw() {
  if (snapshot) frame ||= requestAnimationFrame(draw);
}

function draw() {
  frame = 0;
  const { blocks, stats } = snapshot;
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  if (width === 0) return;

  // Most pools are mostly free. Showing only the start keeps cells large, and a power of two keeps the layout stable.
  const start = 2 ** Math.ceil(Math.log2(Math.max(blocks.length, fewestCells)));
  grid = layOut(byId("whole").checked ? blocks.capacity : Math.min(start, blocks.capacity), width);
  grid.cells = Math.min(grid.rows * grid.columns, blocks.capacity);
  cursor = Math.min(cursor, grid.cells - 1);

  const inspecting = pointing || document.activeElement === canvas;
  paint(canvas, grid, snapshot, litBlocks(), inspecting ? cursor : null);
  const part = grid.cells < blocks.capacity ? `The first ${number(grid.cells)} of` : "All";
  setText(byId("extent"), `${part} ${counted(blocks.capacity, "block")}, each with the keys and values of ${snapshot.block_size} tokens. ` +
    `${size(stats.budget_bytes - stats.free_bytes)} of ${size(stats.budget_bytes)} in use.`);
  setText(byId("readout"), inspecting ? describe(cursor) : "Point at a block, or focus the map and use the arrow keys.");
}

function litBlocks() {
  const sequence = snapshot.sequences.find((s) => s.number === highlighted);
  if (!sequence) return null;
  const lit = new Uint8Array(grid.cells);
  for (const { from, to } of sequence.blocks) lit.fill(1, from, to);
  return lit;
}

function describe(id) {
  const { blocks, sequences, stats } = snapshot;
  const use = blocks.use[id] ?? FREE;
  const group = use !== FREE && stats.groups.length > 1 ? ` of group ${blocks.group[id]} (${stats.groups[blocks.group[id]].name})` : "";
  const block = `Block ${number(id)}${group}`;
  if (use === FREE) return `${block} is free.`;
  if (use === CACHED) return `${block} is cached until its memory is needed.`;
  if (use === RESERVED) return `${block} is pinned, or being written.`;

  const holders = sequences.filter((s) => s.blocks.some(({ from, to }) => from <= id && id < to));
  if (blocks.holders[id] === 1) return `${block} is held by ${holders[0].label}.`;
  const names = holders.slice(0, mostNames).map((s) => s.label);
  const others = blocks.holders[id] - names.length;
  if (others > 0) names.push(counted(others, names.length > 0 ? "other holder" : "holder"));
  return `${block} is shared by ${new Intl.ListFormat("en-GB").format(names)}.`;
}

// moveTo moves the cursor and announces its block. The readout changes too often to be a live region itself.
function moveTo(id) {
  if (!grid) return;
  if (id >= 0 && id < grid.cells) cursor = id;
  setText(byId("spoken"), describe(cursor));
  redraw();
}

canvas.addEventListener("keydown", (event) => {
  if (!grid || event.altKey || event.ctrlKey || event.metaKey) return;
  const target = {
    ArrowLeft: cursor - 1, ArrowRight: cursor + 1, ArrowUp: cursor - grid.columns, ArrowDown: cursor + grid.columns,
    PageUp: Math.max(cursor - 10 * grid.columns, 0), PageDown: Math.min(cursor + 10 * grid.columns, grid.cells - 1),
    Home: 0, End: Math.max(snapshot.blocks.length - 1, 0),
  }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  moveTo(target);
});

function point(event) {
  if (!grid) return;
  const [column, row] = [event.offsetX, event.offsetY].map((at) => Math.floor(Math.max(at, 0) * devicePixelRatio / grid.pitch));
  const id = row * grid.columns + column;
  if ((pointing = event.type !== "pointerleave" && column < grid.columns && id < grid.cells)) cursor = id;
  redraw();
}

for (const type of ["pointerdown", "pointermove", "pointerleave"]) canvas.addEventListener(type, point);
canvas.addEventListener("focus", () => moveTo(cursor));
canvas.addEventListener("blur", redraw);
byId("whole").addEventListener("change", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
new ResizeObserver(redraw).observe(canvas);

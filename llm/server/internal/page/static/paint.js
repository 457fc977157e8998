// Draws blocks on a canvas. All lengths are in the device's pixels.

import { CACHED, FREE, OWNED, RESERVED, SHARED, ownerColours, uses } from "./snapshot.js";

// In CSS pixels: the map's greatest height, a cell's greatest pitch, and the least pitches that show marks and text.
const [mapHeight, widestPitch, markedPitch, labelledPitch] = [300, 52, 10, 34];

// layOut returns the grid of the largest cells that fit.
export function layOut(cells, width) {
  const rows = (pitch) => Math.ceil(cells / Math.max(Math.floor(width / pitch), 1));
  let pitch = Math.round(widestPitch * devicePixelRatio);
  while (pitch > 1 && rows(pitch) * pitch > mapHeight * devicePixelRatio) pitch--;
  return { cells, width, pitch, columns: Math.max(Math.floor(width / pitch), 1), rows: rows(pitch) };
}

function readTheme(canvas) {
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue("--" + name).trim();
  const owners = Array.from({ length: ownerColours }, (_, i) => "owner-" + i);
  return { colour, font: style.fontFamily, fills: [...uses.slice(0, OWNED), ...owners].map(colour) };
}

// fillOf returns a block's index in the theme's fills.
function fillOf({ blocks, sequences }, id) {
  if (id >= blocks.length) return FREE;
  return blocks.use[id] === OWNED ? OWNED + sequences[blocks.owner[id]].colour : blocks.use[id];
}

const corner = ({ columns, pitch }, id) => [(id % columns) * pitch, Math.floor(id / columns) * pitch];

// paint draws the blocks. If some are lit, it fades the others. It outlines the block under the cursor.
export function paint(canvas, grid, snapshot, lit, cursor) {
  const height = grid.rows * grid.pitch;
  if (canvas.width !== grid.width || canvas.height !== height) Object.assign(canvas, { width: grid.width, height });
  const pen = canvas.getContext("2d");
  const theme = readTheme(canvas);
  pen.clearRect(0, 0, grid.width, height);
  (grid.pitch >= markedPitch * devicePixelRatio ? paintCells : paintPixels)(pen, theme, grid, snapshot, lit);
  if (cursor === null) return;

  const [x, y] = corner(grid, cursor);
  const side = Math.max(grid.pitch - 2 * devicePixelRatio, 8 * devicePixelRatio);
  const inset = (grid.pitch - side) / 2;
  pen.strokeStyle = theme.colour("ink");
  pen.lineWidth = 2 * devicePixelRatio;
  pen.beginPath();
  pen.roundRect(x + inset, y + inset, side, side, side / 7);
  pen.stroke();
}

// paintPixels makes an image with a pixel for each block and enlarges it, which costs far less than as many rectangles.
function paintPixels(pen, theme, { cells, columns, rows, pitch }, snapshot, lit) {
  const pack = (alpha) => new Uint32Array(Uint8Array.from(theme.fills.flatMap((hex) =>
    [...[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)), alpha])).buffer);
  const [solid, faded] = [pack(255), pack(64)];
  const image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  for (let id = 0; id < cells; id++) pixels[id] = (lit && !lit[id] ? faded : solid)[fillOf(snapshot, id)];

  const small = new OffscreenCanvas(columns, rows);
  small.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(small, 0, 0, columns * pitch, rows * pitch);
  if (pitch < 4) return;
  for (let x = 1; x <= columns; x++) pen.clearRect(x * pitch - 1, 0, 1, rows * pitch);
  for (let y = 1; y <= rows; y++) pen.clearRect(0, y * pitch - 1, columns * pitch, 1);
}

// paintCells gives each use a mark of its own, so that colour is not all that tells them apart.
function paintCells(pen, theme, grid, snapshot, lit) {
  const { blocks, sequences } = snapshot;
  const gap = Math.max(Math.round(grid.pitch / 20), 1);
  const side = grid.pitch - 2 * gap;
  const [stripes, dot, hole, onShared, onOwned] = [stripesOf(pen, theme), ...["quiet", "free", "on-shared", "card"].map(theme.colour)];
  Object.assign(pen, { font: `600 ${11 * devicePixelRatio}px ${theme.font}`, textAlign: "center", textBaseline: "middle" });

  for (let id = 0; id < grid.cells; id++) {
    const [x, y] = corner(grid, id).map((edge) => edge + grid.pitch / 2);
    const square = (fill, width, radius) => {
      pen.fillStyle = fill;
      pen.beginPath();
      pen.roundRect(x - width / 2, y - width / 2, width, width, radius);
      pen.fill();
    };
    const label = (fill, text) => {
      pen.fillStyle = fill;
      if (grid.pitch >= labelledPitch * devicePixelRatio) pen.fillText(text, x, y, side - 2 * gap);
    };
    const use = blocks.use[id];
    pen.globalAlpha = lit && !lit[id] ? 0.25 : 1;
    square(use === SHARED ? stripes : theme.fills[fillOf(snapshot, id)], side, side / 7);
    if (use === CACHED) square(dot, Math.max(side / 7, 3), side);
    if (use === RESERVED) square(hole, side * 0.6, side / 14);
    if (use === SHARED) label(onShared, "×" + blocks.holders[id]);
    if (use === OWNED) label(onOwned, sequences[blocks.owner[id]].label);
  }
  pen.globalAlpha = 1;
}

function stripesOf(pen, theme) {
  const period = Math.round(7 * devicePixelRatio);
  const tile = new OffscreenCanvas(period, period).getContext("2d");
  tile.fillStyle = theme.colour("shared");
  tile.fillRect(0, 0, period, period);
  Object.assign(tile, { strokeStyle: theme.colour("stripe"), lineWidth: period / 4, lineCap: "square" });
  for (const reach of [0, period, 2 * period]) {
    tile.moveTo(reach, 0);
    tile.lineTo(0, reach);
  }
  tile.stroke();
  return pen.createPattern(tile.canvas, "repeat");
}

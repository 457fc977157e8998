// The prompt's tokens, block by block, marked as reused or new.

import { byId, counted, element, number, oneLine } from "./dom.js";

const mostTokens = 2048;

export function showTokens(pieces, reused, blockSize) {
  const skipped = Math.ceil(Math.max(pieces.length - mostTokens, 0) / blockSize);
  const lines = skipped > 0 ? [element("li", "quiet", counted(skipped, "earlier block"))] : [];
  const token = (piece, index) => (index < reused ? element("span", "reused", oneLine(piece)) : element("ins", "", oneLine(piece)));
  for (let first = skipped * blockSize; first < pieces.length; first += blockSize) {
    lines.push(element("li", "", ...pieces.slice(first, first + blockSize).map((piece, i) => token(piece, first + i))));
  }
  byId("tokens").replaceChildren(...lines);

  // The summary doubles as the legend.
  const summary = [
    element("span", "reused", `${number(reused)} reused`), " and ", element("ins", "", `${number(pieces.length - reused)} new`),
    ` of ${counted(pieces.length, "token")}, in ${counted(Math.ceil(pieces.length / blockSize), "block")}`,
  ];
  byId("reuse").replaceChildren(...(pieces.length > 0 ? summary : []));
}

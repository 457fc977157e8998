// The table of nodes, with a row for each model of a node.

import { byId, counted, element, number, percent, setText, size, sum } from "./dom.js";
import { ownerColours } from "./snapshot.js";

const mostNodes = 32;

const table = byId("nodes");
const headings = [...table.parentNode.tHead.rows[0].cells].map((cell) => cell.textContent);

export function showNodes(nodes, ownName) {
  const kinds = [...new Set(nodes.flatMap((node) => node.models.map((model) => model.kind)))].sort();
  const lines = choose(nodes, ownName).flatMap((node) => node.models.map((model) => ({ node, model })));
  while (table.rows.length > lines.length) table.deleteRow(-1);
  while (table.rows.length < lines.length) table.append(newRow());
  lines.forEach(({ node, model }, i) => {
    fill(table.rows[i], node, model, node.name === ownName);
    table.rows[i].style.setProperty("--owner", `var(--owner-${kinds.indexOf(model.kind) % ownerColours})`);
  });
  const more = nodes.length - mostNodes;
  setText(byId("unlisted-nodes"),
    more > 0 ? `And ${counted(more, "more node")}: those in trouble and the busiest come first.` : "");
}

// choose keeps the order by name while all nodes are listed, so that rows stay in their places.
function choose(nodes, ownName) {
  if (nodes.length <= mostNodes) return nodes;
  const own = (node) => node.name === ownName;
  const troubled = (node) => node.leaving || node.models.some((model) => !model.healthy);
  const load = (node) => sum(node.models, "running") + sum(node.models, "waiting");
  return nodes.toSorted((a, b) => own(b) - own(a) || troubled(b) - troubled(a) || load(b) - load(a))
    .slice(0, mostNodes);
}

// newRow gives each cell a value and a remark, and its heading for a screen too narrow for columns.
function newRow() {
  const cells = headings.map((heading, i) => {
    const cell = element(i === 0 ? "th" : "td", "", element("bdi"), " ", element("small"));
    cell.dataset.heading = heading;
    return cell;
  });
  cells[0].scope = "row";
  return element("tr", "", ...cells);
}

function fill(row, node, model, own) {
  const [name, state, modelName, kind, running, waiting, prefill, cache, reuse, pulled, sent] = row.cells;
  const first = model === node.models[0]; // Transfers are the whole node's.
  const troubles = [node.leaving && "leaving", !model.healthy && "unhealthy"].filter(Boolean);
  const transfer = (bytes, rate) => (first ? [size(bytes), rate > 0 ? `${size(rate)}/s` : ""] : [""]);
  write(name, node.name, own && first ? "this node" : "");
  write(state, (node.hub ? ["hub", ...troubles] : troubles).join(", ") || "up");
  write(modelName, model.name);
  write(kind, model.kind.slice(0, 6));
  write(running, number(model.running));
  write(waiting, number(model.waiting));
  write(prefill, number(model.prefill_tokens_per_second), "tokens/s");
  write(cache, percent(model.cache_bytes, model.cache_budget_bytes), `of ${size(model.cache_budget_bytes)}`);
  write(reuse, percent(model.cached_tokens, model.prompt_tokens));
  write(pulled, ...transfer(node.pulled_bytes, node.pullRate));
  write(sent, ...transfer(node.sent_bytes, node.sendRate));

  state.title = node.hub ?? "";
  state.classList.toggle("troubled", troubles.length > 0);
  row.classList.toggle("further", !first);
  cache.style.setProperty("--fill", `${100 * model.cache_bytes / Math.max(model.cache_budget_bytes, 1)}%`);
}

function write(cell, value, remark = "") {
  setText(cell.firstChild, value);
  setText(cell.lastChild, remark);
}

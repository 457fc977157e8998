// Polls the cluster's status, and shows its totals. The feed's snapshots set the polls off, so there are none while
// the page is hidden, locked or without its server.

import { authorization, get } from "./api.js";
import { byId, counted, number, percent, setText, size, sum } from "./dom.js";
import { showNodes } from "./nodes.js";
import { withRates } from "./rates.js";

const interval = 2000; // milliseconds between the starts of polls; each costs a message to every node

const view = byId("cluster");
let ownName = null; // of the node that serves the page; null for a lone server
let polling = false;
let askedAt = -Infinity;
let refused = null; // the authorization that is not an admin's

// followCluster polls the status if the snapshot came from a node, and a poll is due.
export function followCluster({ node }) {
  ownName = node;
  byId("scope").hidden = node === null;
  setText(byId("own-node"), node ?? "");
  if (node === null || refused === authorization()) {
    view.hidden = true;
  } else if (!polling && !document.hidden && performance.now() >= askedAt + interval) {
    poll();
  }
}

async function poll() {
  const asker = authorization();
  polling = true;
  askedAt = performance.now();
  try {
    show(await get("cluster"));
  } catch (error) {
    if (error.status === 403) refused = asker;
    view.classList.add("outdated");
    setText(byId("cluster-problem"), `The cluster's figures are not live: ${error.message}. Trying again.`);
  }
  view.hidden = ownName === null || refused === asker;
  polling = false;
}

function show(status) {
  const nodes = withRates(status.nodes, performance.now() / 1000);
  const cutOff = "This node is cut off from the cluster, and serves alone. It rejoins by itself when a hub answers.";
  view.classList.remove("outdated");
  setText(byId("cluster-problem"), status.connected ? "" : cutOff);
  showCensus(nodes);
  showTotals(nodes);
  showNodes(nodes, ownName);
}

function showCensus(nodes) {
  const count = (test) => nodes.filter(test).length;
  const hubs = count((node) => node.hub);
  const leaving = count((node) => node.leaving);
  const unhealthy = count((node) => node.models.some((model) => !model.healthy));
  setText(byId("census"), [
    counted(nodes.length, "node"),
    hubs > 0 && counted(hubs, "hub"),
    leaving > 0 && `${number(leaving)} leaving`,
    unhealthy > 0 && `${number(unhealthy)} unhealthy`,
  ].filter(Boolean).join(", "));
}

function showTotals(nodes) {
  const models = nodes.flatMap((node) => node.models);
  const prompt = sum(models, "prompt_tokens");
  const totals = [
    [number(sum(models, "running")), `${number(sum(models, "waiting"))} waiting`],
    [percent(sum(models, "cached_tokens"), prompt), `of ${counted(prompt, "prompt token")}`],
    [size(sum(nodes, "pulled_bytes")), `${size(sum(nodes, "pullRate"))}/s now`],
    [number(sum(nodes, "forwarded"))],
    [number(sum(nodes, "failovers"))],
    [number(sum(nodes, "handed_over"))],
  ];
  totals.forEach((texts, i) => {
    const parts = byId("totals").children[i].querySelectorAll("dd");
    texts.forEach((text, j) => setText(parts[j], text));
  });
}

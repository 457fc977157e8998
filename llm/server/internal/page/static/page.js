// Joins the feed to the parts of the page.

import { restartCharts, showCharts } from "./charts.js";
import { followCluster } from "./cluster.js";
import { byId, setText } from "./dom.js";
import "./drop.js";
import { follow } from "./feed.js";
import { showMap } from "./map.js";
import { checkMarks, connectPrompt } from "./prompt.js";
import { showProgress } from "./samples.js";
import { showSequences } from "./sequences.js";

function connect(model, snapshot) {
  setText(byId("model"), model.id);
  restartCharts();
  connectPrompt(snapshot);
}

function show(snapshot) {
  showMap(snapshot);
  showSequences(snapshot);
  showCharts(snapshot);
  showProgress(snapshot);
  checkMarks(snapshot);
  followCluster(snapshot);
}

follow(connect, show);

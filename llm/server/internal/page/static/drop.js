// The button that drops cached blocks. The server drops none that a request or a pin holds, so the page
// drops again when the requests that were running have ended, and says what stays.

import { post } from "./api.js";
import { byId, counted, setText } from "./dom.js";
import { nextSnapshot } from "./feed.js";
import { renewMarks, sampling } from "./prompt.js";
import { clearSamples } from "./samples.js";

const note = byId("dropped");
let latest = null; // stands for the latest press

// The samples of request r7 are the sequences r7, r7/2 and so on.
const requestsOf = (sequences) => sequences.map((s) => s.label.split("/")[0]);

const heldBlocks = ({ stats }) => stats.groups.reduce((sum, group) => sum + group.held, 0);

// drop returns when nothing is left to say, or the button has been pressed again.
async function drop(press) {
  let snapshot = await nextSnapshot({ soon: true });
  const awaited = new Set(requestsOf(snapshot.sequences));
  const ownRun = sampling(); // It has no sequence yet if it is in the queue.
  await post("cache/clear", {});
  if (!sampling()) clearSamples();
  renewMarks();

  if (ownRun || awaited.size > 0) {
    let ownRunGoesOn;
    do {
      ownRunGoesOn = ownRun && sampling() === ownRun;
      setText(note, "Blocks that running requests hold will go when those end.");
      snapshot = await nextSnapshot();
      if (latest !== press) return;
      if (ownRunGoesOn) requestsOf(snapshot.sequences.filter((s) => s.own)).forEach((request) => awaited.add(request));
    } while (ownRunGoesOn || requestsOf(snapshot.sequences).some((request) => awaited.has(request)));
    await post("cache/clear", {});
    renewMarks();
  }

  snapshot = await nextSnapshot({ soon: true });
  while (latest === press && heldBlocks(snapshot) > 0) {
    const holders = snapshot.sequences.length > 0 ? "newer requests or pins" : "pins, which /cache/unpin releases";
    setText(note, `Not dropped: ${counted(heldBlocks(snapshot), "block")}, held by ${holders}.`);
    snapshot = await nextSnapshot();
  }
}

byId("clear").addEventListener("click", async () => {
  const press = (latest = {});
  setText(note, "");
  const outcome = await drop(press).then(() => "", (error) => `The drop did not finish: ${error.message}.`);
  if (latest !== press) return;
  setText(note, outcome);
  byId("prompt").addEventListener("input", () => latest === press && setText(note, ""), { once: true });
});

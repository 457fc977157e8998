// Hit rate and throughput, from the differences between snapshots.

import { byId, number, setText } from "./dom.js";

const span = 60; // seconds, and the width of a chart's viewBox

let samples = [];
let base = null; // the counters where the next sample starts

// restartCharts leaves a gap for a period without snapshots, during which the server may have restarted.
export function restartCharts() {
  base = null;
}

export function showCharts({ stats, generated_tokens: generated, computed_tokens: computed }) {
  const now = { time: performance.now() / 1000, prompt: stats.prompt_tokens, reused: stats.reused_tokens, generated, computed };
  if (base && now.computed >= base.computed && now.prompt >= base.prompt) {
    if (now.time - base.time < 1) return;
    const gain = (counter) => now[counter] - base[counter];
    samples.push({
      from: base.time, to: now.time,
      hits: gain("prompt") > 0 ? 100 * gain("reused") / gain("prompt") : null,
      speed: gain("generated") / gain("time"), work: gain("computed") / gain("time"),
    });
  }
  base = now;
  samples = samples.filter((sample) => sample.to > now.time - span);

  const { speed = 0, work = 0 } = samples.at(-1) ?? {};
  const peak = Math.max(0, ...samples.map((sample) => sample.speed));
  draw("hits", 100, "%", now.prompt > 0 ? `${number(100 * now.reused / now.prompt)}%` : "–",
    `${number(now.reused)} of ${number(now.prompt)} prompt tokens reused so far`);
  draw("speed", roundUp(peak), " tokens/s", `${number(speed)} tokens/s`, `generated; with prompts, ${number(work)} computed`);
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 10)));
  return unit * [1, 2, 5, 10].find((step) => step * unit >= value);
}

// draw plots one named value of the samples in the chart of the same name.
function draw(name, top, unit, figure, note) {
  const part = (selector) => byId(name).querySelector(selector);
  const known = samples.filter((sample) => sample[name] !== null);
  const x = (time) => (span + time - base.time).toFixed(2);
  const y = (value) => Math.min(100 - 100 * value / top, 98).toFixed(1); // 0 still shows as a sliver.
  part("path").setAttribute("d", known.map((s) => `M${x(s.from + 0.2)} 100V${y(s[name])}H${x(s.to)}V100z`).join(""));

  const values = known.map((sample) => sample[name]);
  const range = values.length > 0 ? `${number(Math.min(...values))} to ${number(Math.max(...values))}${unit}` : "nothing";
  part("svg").setAttribute("aria-label", `In the last minute: ${range}`);
  setText(part(".scale"), `0 to ${number(top)}${unit}`);
  setText(part(".figure"), figure);
  setText(part(".note"), note);
}

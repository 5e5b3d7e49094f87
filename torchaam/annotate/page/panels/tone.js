// The panel for brightness and contrast, with the image's histogram.

import { blackAndWhite, rangeOf, setTone, showBetween, sortedSample, tone } from "../canvas/tone.js";
import { toImage } from "../canvas/view.js";
import { $ } from "../core/dom.js";
import { state, watch } from "../core/state.js";

const SLIDERS = ["brightness", "contrast", "gamma"];
const BINS = 112;

export function startTonePanel() {
  for (const name of SLIDERS) {
    $(name).oninput = () => setTone({ [name]: $(name).valueAsNumber });
    $(name).onpointerup = () => $("canvas").focus();
  }
  watch(() => [tone, state.image?.picture, $("tone").hidden], draw);
}

// Spreads the shades of the part in view from black to white.
export function autoTone() {
  const { overview, shrink, range } = state.image.picture;
  const corners = [
    { x: 0, y: 0 },
    { x: $("canvas").clientWidth, y: $("canvas").clientHeight },
  ].map((each) => toImage(each));
  const sample = sortedSample(
    overview.pixels,
    corners.flatMap(({ x, y }) => [x / shrink, y / shrink]),
  );
  if (sample.length) showBetween(rangeOf(sample, 0.005), range);
}

function draw() {
  for (const name of SLIDERS) $(name).value = tone[name];
  if ($("tone").hidden || !state.image?.picture) return;
  const [{ sample, range }, { width, height }, context] = [
    state.image.picture,
    $("histogram"),
    $("histogram").getContext("2d"),
  ];
  const share = (value) => (value - range[0]) / (range[1] - range[0]);
  const bins = new Array(BINS).fill(0);
  for (const value of sample) bins[Math.min(Math.max(Math.floor(share(value) * BINS), 0), BINS - 1)] += 1;
  const [black, white] = blackAndWhite(range);
  context.clearRect(0, 0, width, height);
  context.fillStyle = "#23506e";
  context.fillRect(share(black) * width, 0, (share(white) - share(black)) * width, height);
  context.fillStyle = "#a8a8a8";
  const most = Math.max(...bins);
  bins.forEach((count, bin) =>
    context.fillRect((bin * width) / BINS, height, width / BINS, -(height - 24) * Math.sqrt(count / most)),
  );
  Object.assign(context, { font: "20px system-ui, sans-serif", fillStyle: "#e8e8e8", textAlign: "center" });
  context.fillText(`${Number(black.toPrecision(4))} to ${Number(white.toPrecision(4))}`, width / 2, 20);
}

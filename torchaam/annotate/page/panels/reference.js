// A labelled image that shows where the current landmark belongs.

import { HIGHLIGHT, drawShape, write } from "../canvas/marks.js";
import { loadPicture } from "../canvas/picture.js";
import { tone } from "../canvas/tone.js";
import { frameAround } from "../canvas/view.js";
import { $, freshContext } from "../core/dom.js";
import { call } from "../core/server.js";
import { boxOf, current, hasPosition, nameOf, positioned } from "../core/shapes.js";
import { changed, state, watch } from "../core/state.js";

let picture = null;

export function startReference() {
  watch(() => [state.news.reference?.name], load);
  const inputs = () => [
    state.news.reference,
    state.scheme,
    current(),
    picture,
    tone,
    innerWidth,
    innerHeight,
  ];
  watch(inputs, draw);
}

async function load() {
  const name = state.news.reference?.name;
  picture = null;
  const loaded =
    name &&
    (await call("image", { name })
      .then(loadPicture)
      .catch(() => null));
  if (name === state.news.reference?.name) picture = loaded;
  changed();
}

function draw() {
  const { context, width, height } = freshContext($("reference"));
  const shape = state.news.reference?.shape;
  if (!shape || positioned(shape).length < 2) {
    write(context, "The first image that you accept", width / 2, height / 2 - 4, "#a8a8a8", "center");
    write(context, "shows here which point is next.", width / 2, height / 2 + 14, "#a8a8a8", "center");
    return;
  }
  const frame = frameAround(boxOf(positioned(shape)), width, height, 0.12);
  picture?.drawOverview(context, frame);
  drawShape(context, frame, shape, { emphasised: [current()], size: 3 });
  if (current() === null) return;
  const text = nameOf(current()) + (hasPosition(shape.points[current()]) ? "" : " (not in this image)");
  write(context, text, width / 2, height - 6, HIGHLIGHT, "center");
}

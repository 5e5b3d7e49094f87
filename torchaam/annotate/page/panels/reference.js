// A labelled image that shows where the current landmark belongs.

import { HIGHLIGHT, drawShape, ring, stroke, write } from "../canvas/marks.js";
import { loadPicture } from "../canvas/picture.js";
import { tone } from "../canvas/tone.js";
import { frameAround, frameWith, toScreen } from "../canvas/view.js";
import { $, freshContext } from "../core/dom.js";
import { call } from "../core/server.js";
import { boxOf, current, hasPosition, nameOf, positioned } from "../core/shapes.js";
import { changed, state, watch } from "../core/state.js";

const CLOSE_UP = 76; // its side, in screen pixels
const CLOSER = 3;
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
    (await call("describe", { name })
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
  const frame = frameAround(boxOf(positioned(shape)), width, height, 0.1);
  picture?.drawOverview(context, frame);
  drawShape(context, frame, shape, { emphasised: [current()], size: 3 });
  if (current() === null) return;
  if (picture && hasPosition(shape.points[current()]))
    drawCloseUp(context, width, frame, shape.points[current()]);
  const text = nameOf(current()) + (hasPosition(shape.points[current()]) ? "" : " (not in this image)");
  write(context, text, width / 2, height - 6, HIGHLIGHT, "center");
}

// In the upper corner that is further from the point.
function drawCloseUp(context, width, frame, point) {
  const left = toScreen(point, frame).x < width / 2 ? width - CLOSE_UP - 3 : 3;
  const centre = { x: left + CLOSE_UP / 2, y: 3 + CLOSE_UP / 2 };
  context.save();
  context.beginPath();
  context.roundRect(left, 3, CLOSE_UP, CLOSE_UP, 4);
  context.fillStyle = "#000";
  context.fill();
  stroke(context, HIGHLIGHT, 2);
  context.clip();
  picture.drawOverview(context, frameWith(point, centre, CLOSER * frame.scale));
  ring(context, centre, 4, HIGHLIGHT, 1);
  context.restore();
}

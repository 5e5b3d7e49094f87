// Drawing points and lines. Each kind of point has a form as well as a colour, and the colours (after Okabe
// and Ito) stay apart for the colour-blind. A dark edge keeps them visible on any image.

import { element } from "../core/dom.js";
import { hasPosition, positioned } from "../core/shapes.js";
import { state } from "../core/state.js";
import { toScreen } from "./view.js";

export const MARKS = {
  placed: { title: "Placed", colour: "#56b4e9" },
  suggested: { title: "Suggested", colour: "#ffffff" },
  doubtful: { title: "Needs a look", colour: "#ffab1a" },
  hidden: { title: "Hidden", colour: "#cc79a7" },
};
export const HIGHLIGHT = "#f0e442";
const EDGE = "#000000c0";
const STAMP = 18; // screen pixels, which hold the largest mark
const stamps = new Map();
const CROWDED = 40; // points, above which marks are smaller and captions further apart

export function stroke(context, colour, width = 1.5) {
  Object.assign(context, { lineJoin: "round", lineCap: "round", strokeStyle: EDGE, lineWidth: width + 1.6 });
  context.stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.stroke();
}

export function trace(context, points) {
  points.forEach(({ x, y }, index) => context[index ? "lineTo" : "moveTo"](x, y));
}

export function ring(context, { x, y }, radius, colour, width) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  stroke(context, colour, width);
}

export function write(context, text, x, y, colour = "#fff", align = "left") {
  Object.assign(context, { font: "600 12px system-ui, sans-serif", textAlign: align, lineJoin: "round" });
  Object.assign(context, { strokeStyle: EDGE, lineWidth: 3, fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawMark(context, mark, { x, y }, size) {
  const { colour } = MARKS[mark];
  context.beginPath();
  if (mark === "hidden") {
    for (const side of [-size, size])
      trace(context, [
        { x: x - size, y: y - side },
        { x: x + size, y: y + side },
      ]);
  } else if (mark === "doubtful") {
    const far = 1.5 * size;
    trace(context, [
      { x, y: y - far },
      { x: x + far, y },
      { x, y: y + far },
      { x: x - far, y },
    ]);
    context.closePath();
  } else {
    context.arc(x, y, mark === "placed" ? size - 1.5 : size, 0, 2 * Math.PI);
  }
  stroke(context, colour, mark === "doubtful" ? 2 : 1.5);
  context.fillStyle = colour;
  if (mark === "placed") context.fill();
}

// A mark to copy. That is a little blurred, but far quicker than stroking hundreds of them.
function stamp(mark, size) {
  const key = `${mark} ${size} ${devicePixelRatio}`;
  if (!stamps.has(key)) {
    const side = Math.ceil(STAMP * devicePixelRatio);
    const context = element("canvas", { width: side, height: side }).getContext("2d");
    context.scale(side / STAMP, side / STAMP);
    drawMark(context, mark, { x: STAMP / 2, y: STAMP / 2 }, size);
    stamps.set(key, context.canvas);
  }
  return stamps.get(key);
}

// A mark for a list or a legend.
export function markSign(mark) {
  const canvas = element("canvas", { class: "sign", width: 28, height: 28 });
  canvas.getContext("2d").scale(2, 2);
  if (mark) drawMark(canvas.getContext("2d"), mark, { x: 7, y: 7 }, mark === "placed" ? 4.5 : 3.5);
  return canvas;
}

// `emphasised` are ids that get a ring and their name.
export function drawShape(context, frame, shape, { emphasised = [], captions = "none", size = 4 } = {}) {
  const at = (id) => toScreen(shape.points[id], frame);
  const steps = state.scheme.curves.flatMap(({ landmarks }) =>
    landmarks.slice(1).map((id, n) => [landmarks[n], id]),
  );
  context.beginPath();
  for (const pair of [...state.scheme.lines, ...steps]) {
    if (pair.every((id) => hasPosition(shape.points[id]))) trace(context, pair.map(at));
  }
  context.globalAlpha *= 0.6;
  stroke(context, shape.accepted ? MARKS.placed.colour : "#fff", 1);
  context.globalAlpha /= 0.6;

  const points = positioned(shape);
  const crowded = points.length > CROWDED;
  for (const { id, mark } of points) {
    const { x, y } = at(id);
    if (!crowded) drawMark(context, mark, { x, y }, size);
    else
      context.drawImage(
        stamp(mark, frame.scale < 3 ? 0.8 * size : size),
        x - STAMP / 2,
        y - STAMP / 2,
        STAMP,
        STAMP,
      );
  }
  const written = [];
  state.scheme.landmarks.forEach(({ id, name }, index) => {
    if (captions === "none" || emphasised.includes(id) || !hasPosition(shape.points[id])) return;
    const [{ x, y }, text] = [at(id), captions === "names" ? name : numberOf(name, index)];
    const room = crowded ? 34 : 14;
    if (
      written.some(
        (other) => Math.abs(other.x - x) < 7 * text.length + room / 2 && Math.abs(other.y - y) < room,
      )
    )
      return;
    written.push({ x, y });
    write(context, text, x + 8, y - 6, MARKS[shape.points[id].mark].colour);
  });
  for (const { id, name } of state.scheme.landmarks) {
    if (!emphasised.includes(id) || !hasPosition(shape.points[id])) continue;
    ring(context, at(id), size + 6, HIGHLIGHT, 1.5);
    if (captions !== "none") write(context, name, at(id).x + 13, at(id).y - 9, HIGHLIGHT);
  }
}

// Landmarks are counted from 1, unless their names are numbers already.
export const numberOf = (name, index) => (/^\d+$/.test(name) ? name : String(index + 1));

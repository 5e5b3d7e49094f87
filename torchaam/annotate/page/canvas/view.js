// Which part of the image is in view. A frame is { scale, x, y }, where x and y place the image's corner.
// Image coordinates are those of pixels' centres, so that corner is at -0.5, -0.5.

import { $, clamp } from "../core/dom.js";
import { activeShape, boxOf, positioned, shapes } from "../core/shapes.js";
import { changed, state } from "../core/state.js";

const MOST_ZOOM = 96;
const AROUND_OBJECT = 0.14; // of the view, on each side
const KEPT_IN_VIEW = 60; // screen pixels of the image
export const view = { frame: { scale: 1, x: 0, y: 0 }, fits: "image", isMoved: false };

export const toScreen = ({ x, y }, { scale, ...corner } = view.frame) => ({
  x: (x + 0.5) * scale + corner.x,
  y: (y + 0.5) * scale + corner.y,
});

export const toImage = ({ x, y }, { scale, ...corner } = view.frame) => ({
  x: (x - corner.x) / scale - 0.5,
  y: (y - corner.y) / scale - 0.5,
});

// The frame that shows the image point `point` at the screen point `at`.
export const frameWith = (point, at, scale) => ({
  scale,
  x: at.x - (point.x + 0.5) * scale,
  y: at.y - (point.y + 0.5) * scale,
});

export function frameAround({ left, top, right, bottom }, width, height, margin) {
  const scale = Math.min(
    (1 - 2 * margin) * Math.min(width / (right - left), height / (bottom - top)),
    MOST_ZOOM,
  );
  return frameWith({ x: (left + right) / 2, y: (top + bottom) / 2 }, { x: width / 2, y: height / 2 }, scale);
}

// `fits` is "image" or "object", and also holds for the images that follow.
export function fit(fits = view.fits) {
  Object.assign(view, { fits, isMoved: false });
  const points = positioned(activeShape());
  if (fits === "object" && points.length > 2)
    view.frame = frameAround(boxOf(points), ...sides(), AROUND_OBJECT);
  else if (state.image?.size) view.frame = wholeImage();
  changed();
}

export function zoom(factor, at = centre()) {
  if (!state.image?.size) return;
  const scale = clamp(view.frame.scale * factor, Math.min(wholeImage().scale / 2, 1), MOST_ZOOM);
  show(frameWith(toImage(at), at, scale));
}

export function pan(x, y) {
  if (state.image?.size) show({ scale: view.frame.scale, x: view.frame.x + x, y: view.frame.y + y });
}

export function reveal(point) {
  const [{ x, y }, [width, height]] = [toScreen(point), sides()];
  if (Math.min(x, y, width - x, height - y) > 4) return;
  pan(clamp(x, width / 4, 0.75 * width) - x, clamp(y, height / 4, 0.75 * height) - y);
}

function show({ scale, x, y }) {
  const [[width, height], [rows, columns]] = [sides(), state.image.size];
  const kept = (corner, length, room) => clamp(corner, KEPT_IN_VIEW - length * scale, room - KEPT_IN_VIEW);
  Object.assign(view, {
    frame: { scale, x: kept(x, columns, width), y: kept(y, rows, height) },
    isMoved: true,
  });
  changed();
}

// With any points that lie beyond its edge.
function wholeImage() {
  const [height, width] = state.image.size;
  const corners = [
    { x: -0.5, y: -0.5 },
    { x: width - 0.5, y: height - 0.5 },
  ];
  return frameAround(boxOf([...corners, ...shapes().flatMap(positioned)]), ...sides(), 0.015);
}

const sides = () => [$("canvas").clientWidth, $("canvas").clientHeight];

const centre = () => ({ x: sides()[0] / 2, y: sides()[1] / 2 });

// Questions about the open image's objects. A shape is { accepted, points }, with the points by landmark id.

import { state } from "./state.js";

export const LEAST_POINTS = 3; // that make a label

export const emptyShape = () => ({ accepted: false, points: {} });

export const shapes = () => state.image?.contents?.shapes ?? [];

export const activeShape = () => shapes()[state.object] ?? emptyShape();

export const hasPosition = (point) => point?.x !== undefined && point.x !== null;

export const isSuggested = (point) => point?.mark === "suggested" || point?.mark === "doubtful";

export const landmarkIds = () => state.scheme.landmarks.map(({ id }) => id);

export const nameOf = (id) => state.scheme.landmarks.find((landmark) => landmark.id === id)?.name;

export const curveOf = (id) => state.scheme.curves.find((curve) => curve.landmarks.includes(id));

// The points of removed landmarks stay in a shape, so that undoing the removal brings them back.
export function positioned(shape) {
  return landmarkIds()
    .filter((id) => hasPosition(shape.points[id]))
    .map((id) => ({ id, ...shape.points[id] }));
}

export const lacking = (shape) => landmarkIds().filter((id) => !shape.points[id]);

export const isEmpty = (shape) => lacking(shape).length === state.scheme.landmarks.length;

export function isFinished(shape) {
  return shape.accepted && landmarkIds().every((id) => shape.points[id] && !isSuggested(shape.points[id]));
}

export const isDone = (contents) => contents.shapes.length > 0 && contents.shapes.every(isFinished);

// The landmark that a click would place, or undefined.
export function target() {
  if (!state.image?.contents || state.tool !== "select") return undefined;
  return state.isArmed ? state.selected : lacking(activeShape())[0];
}

// The landmark that the keys, the list and the reference picture are about.
export const current = () => target() ?? state.selected;

export function boxOf(points) {
  const [xs, ys] = ["x", "y"].map((axis) => points.map((point) => point[axis]));
  return { left: Math.min(...xs), top: Math.min(...ys), right: Math.max(...xs), bottom: Math.max(...ys) };
}

export const distance = (first, second) => Math.hypot(first.x - second.x, first.y - second.y);

// The nearest point within `reach` pixels, as { object, id, x, y }. The active object wins a tie.
export function pointNear(position, reach) {
  let best = null;
  shapes().forEach((shape, object) => {
    for (const point of positioned(shape)) {
      const gap = distance(point, position) + (object === state.object ? 0 : reach / 10);
      if (gap <= reach && !(best?.gap <= gap)) best = { ...point, object, gap };
    }
  });
  return best;
}

export const millimetresPerPixel = () =>
  state.image?.contents?.scale ?? state.image?.file_scale ?? state.scheme.scale;

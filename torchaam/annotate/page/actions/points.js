// What can be done to the points and objects of the open image.

import { fit, reveal, view } from "../canvas/view.js";
import { clamp, counted } from "../core/dom.js";
import { amend, edit } from "../core/editing.js";
import { toast } from "../core/notices.js";
import { SCHEME, whenSaved } from "../core/saving.js";
import { call } from "../core/server.js";
import {
  activeShape,
  current,
  curveOf,
  emptyShape,
  hasPosition,
  isEmpty,
  isSuggested,
  lacking,
  landmarkIds,
  positioned,
  shapes,
} from "../core/shapes.js";
import { set, state } from "../core/state.js";

const AFTER_NUDGES_MS = 350;
const OUTSIDE = 0.08; // of the image's sides: how far beyond its edge a point may be put
let [refitting, nudgeTimer] = [null, null];

// Puts a point in a shape that is being edited. One that is hidden at a position stays hidden.
export function put(shape, id, { x, y }) {
  const [height, width] = state.image.size;
  const within = (value, side) =>
    Math.round(100 * clamp(value, -OUTSIDE * side, (1 + OUTSIDE) * side - 1)) / 100;
  const { mark, error = null } = hasPosition(shape.points[id]) ? shape.points[id] : {};
  shape.points[id] = {
    x: within(x, width),
    y: within(y, height),
    mark: mark === "hidden" ? mark : "placed",
    error,
  };
}

export function place(id, position) {
  edit(({ shape }) => put(shape, id, position));
  set({ selected: id, isArmed: false });
  refit(id);
}

// Has the server fit the free points anew, and even the curves. Its answer is dropped if more has changed since.
export function refit(moved, withModel = state.followers) {
  const [{ image, object }, { contents }, shape] = [state, state.image, activeShape()];
  const hasFree = lacking(shape).length || positioned(shape).some(isSuggested);
  if (!(withModel && state.news.model && hasFree) && !curveOf(moved)) return;
  const isCurrent = () => state.image === image && image.contents === contents && !state.isDragging;
  refitting = whenSaved(SCHEME)
    .then(() => call("refit", { name: image.name, shape, moved, with_model: withModel }))
    .then((answer) => isCurrent() && amend((copy) => void (copy.contents.shapes[object] = answer)))
    .catch((error) => toast(error.message));
}

// A curve is accepted only once its points are even.
export const whenCurvesAreEven = () => (state.scheme.curves.length ? refitting : null);

export async function refitOrFind() {
  const { image } = state;
  const { contents } = image;
  const isUntouched = shapes().every((shape) => positioned(shape).every(isSuggested));
  const { name, shape } = { name: image.name, shape: activeShape() };
  const answer =
    isUntouched && shapes().length < 2
      ? await call("find", { name, besides: null })
      : shapes().with(state.object, await call("refit", { name, shape, moved: null, with_model: true }));
  if (state.image === image && image.contents === contents)
    edit((copy) => void (copy.contents.shapes = answer));
}

export async function findAll() {
  const { image } = state;
  const found = await call("find", {
    name: image.name,
    besides: shapes().filter((shape) => !isEmpty(shape)),
  });
  if (state.image !== image) return;
  toast(
    found.length
      ? `Found ${counted(found.length, "more object")}.`
      : "Found no other object. Add places one by hand.",
  );
  if (!found.length) return;
  edit(
    ({ contents }) =>
      void (contents.shapes = [...contents.shapes.filter((shape) => !isEmpty(shape)), ...found]),
  );
  chooseObject(shapes().length - found.length);
}

export function nudge(x, y) {
  const [id, point] = [state.selected, activeShape().points[state.selected]];
  if (!hasPosition(point)) return;
  edit(({ shape }) => put(shape, id, { x: point.x + x, y: point.y + y }), {
    merges: `nudge ${state.object} ${id}`,
  });
  set({ nudgedAt: performance.now(), isArmed: false });
  const { contents } = state.image;
  clearTimeout(nudgeTimer);
  nudgeTimer = setTimeout(() => state.image.contents === contents && refit(id), AFTER_NUDGES_MS);
}

export function toggleHidden() {
  const id = current();
  edit(({ shape }) => {
    const point = shape.points[id] ?? { x: null, y: null, error: null };
    if (point.mark === "hidden" && !hasPosition(point)) delete shape.points[id];
    else shape.points[id] = { ...point, mark: point.mark === "hidden" ? "placed" : "hidden" };
  });
  set({ selected: id, isArmed: false });
}

export function togglePin() {
  const id = state.selected;
  edit(({ shape }) => {
    if (!hasPosition(shape.points[id])) return false;
    shape.points[id].mark = isSuggested(shape.points[id]) ? "placed" : "suggested";
    return true;
  });
  set({ isArmed: false });
}

// A label needs no position for a hidden point, so the model does not put the point back.
export function removePoint() {
  const id = state.selected;
  edit(({ shape }) => void (shape.points[id] = { x: null, y: null, mark: "hidden", error: null }));
  set({ isArmed: false });
}

// A click then puts the landmark there.
export function chooseLandmark(id) {
  set({ selected: id, isArmed: true });
  if (hasPosition(activeShape().points[id])) reveal(activeShape().points[id]);
}

export function stepLandmark(direction) {
  const ids = direction > 0 ? landmarkIds() : landmarkIds().reverse();
  if (ids.length) chooseLandmark(ids[(ids.indexOf(current()) + 1) % ids.length]);
}

// Through this object's points, and then those of the others.
export function nextDoubtful() {
  const all = shapes().flatMap((shape, object) =>
    landmarkIds().map((id) => ({ object, id, point: shape.points[id] })),
  );
  const after = state.object * landmarkIds().length + landmarkIds().indexOf(current()) + 1;
  const next = [...all.slice(after), ...all.slice(0, after)].find(
    ({ point }) => !point || point.mark === "doubtful",
  );
  if (!next) return toast("No point needs a look.");
  if (next.object !== state.object) chooseObject(next.object);
  return chooseLandmark(next.id);
}

export function chooseObject(object) {
  set({ object, selected: null, isArmed: false });
  if (view.fits === "object") fit();
}

export function addObject() {
  if (shapes().length && !shapes().some(isEmpty))
    edit(({ contents }) => void contents.shapes.push(emptyShape()));
  chooseObject(Math.max(0, shapes().findIndex(isEmpty)));
  set({ tool: "select" });
}

export function removeObject() {
  edit(({ contents }) => void contents.shapes.splice(state.object, 1));
  chooseObject(Math.max(0, state.object - 1));
}

// What can be done to the project's landmarks and lines. It applies to all images.

import { edit } from "../core/editing.js";
import { counts } from "../core/listing.js";
import { toast } from "../core/notices.js";
import { LEAST_POINTS, current, landmarkIds, nameOf } from "../core/shapes.js";
import { set, state } from "../core/state.js";
import { put } from "./points.js";

export function hasRoomFor(count) {
  const most = state.project.most_landmarks;
  if (state.scheme.landmarks.length + count > most) toast(`A project has at most ${most} landmarks.`);
  return state.scheme.landmarks.length + count <= most;
}

// Adds a landmark to a scheme that is being edited, and returns its id.
export function appendLandmark(scheme, name) {
  scheme.landmarks.push({ id: scheme.next_id, name });
  return scheme.next_id++;
}

// `stem` and the first number from `first` that makes it none of the names `taken`.
export function freeName(taken, stem, first) {
  const names = new Set(taken.map(({ name }) => name));
  let number = first;
  while (names.has(`${stem} ${number}`)) number += 1;
  return `${stem} ${number}`;
}

export function addLandmarkAt(position) {
  if (!hasRoomFor(1)) return;
  edit(({ scheme, shape }) => {
    put(
      shape,
      appendLandmark(scheme, freeName(scheme.landmarks, "point", scheme.landmarks.length + 1)),
      position,
    );
  });
  set({ selected: landmarkIds().at(-1), isArmed: false });
}

export function addNames(text) {
  const taken = new Set(state.scheme.landmarks.map(({ name }) => name));
  const names = [...new Set(text.split(/[\r\n\t]+/).map((name) => name.trim()))].filter(
    (name) => name && !taken.has(name),
  );
  if (!hasRoomFor(names.length)) return;
  edit(({ scheme }) => names.forEach((name) => appendLandmark(scheme, name)));
  set({ tool: "select", isArmed: false });
}

export function rename(id, text) {
  const name = text.trim();
  if (!name || name === nameOf(id)) return;
  if (state.scheme.landmarks.some((landmark) => landmark.name === name))
    toast(`A landmark is called ${name} already.`);
  else edit(({ scheme }) => void (scheme.landmarks.find((landmark) => landmark.id === id).name = name));
}

export function moveLandmark(direction) {
  const id = current();
  edit(({ scheme }) => {
    const from = landmarkIds().indexOf(id);
    scheme.landmarks.splice(Math.max(0, from + direction), 0, ...scheme.landmarks.splice(from, 1));
  });
  set({ selected: id, isArmed: true });
}

export function removeLandmark() {
  const [id, name] = [current(), nameOf(current())];
  if (counts().done && state.scheme.landmarks.length <= LEAST_POINTS) {
    toast(`Labels need ${LEAST_POINTS} landmarks. Add another before you remove this one.`);
    return;
  }
  edit(({ scheme }) => {
    scheme.landmarks = scheme.landmarks.filter((landmark) => landmark.id !== id);
    scheme.lines = scheme.lines.filter((line) => !line.includes(id));
    for (const curve of scheme.curves) curve.landmarks = curve.landmarks.filter((each) => each !== id);
    scheme.curves = scheme.curves.filter((curve) => new Set(curve.landmarks).size >= LEAST_POINTS);
  });
  set({ selected: null, isArmed: false });
  toast(`Removed ${name} from all images. Undo brings it back.`);
}

export function toggleLine(first, second) {
  edit(({ scheme }) => {
    const others = scheme.lines.filter((line) => !(line.includes(first) && line.includes(second)));
    scheme.lines = others.length < scheme.lines.length ? others : [...others, [first, second]];
  });
}

// Every change goes through `edit`, which saves it and makes it a step that can be undone.
// The scheme and an image's contents are never altered, only replaced, so a step just holds both versions.

import { SCHEME, save } from "./saving.js";
import { emptyShape, isDone, isEmpty } from "./shapes.js";
import { changed, state } from "./state.js";

const MOST_STEPS = 1000;
const MERGE_MS = 800; // nudges that follow each other so quickly are one step
export const steps = { done: [], undone: [] };

const snapshot = () => ({ scheme: state.scheme, contents: state.image.contents });

export const canEdit = () => Boolean(state.image?.contents) && !state.isLoading;

// `change` gets copies to alter: { scheme, contents, shape }. It may return false to change nothing.
export function edit(change, { merges = null, before = snapshot() } = {}) {
  if (!canEdit() || preview(change, before) === false) return;
  const last = steps.done.at(-1);
  const step = { name: state.image.name, before, after: snapshot(), merges, time: performance.now() };
  if (step.after.scheme === before.scheme && step.after.contents === before.contents) return;
  if (merges && last?.merges === merges && last.name === step.name && step.time - last.time < MERGE_MS) {
    step.before = steps.done.pop().before;
  }
  steps.done = [...steps.done.slice(1 - MOST_STEPS), step];
  steps.undone = [];
  saveSince(before);
}

// A change that completes the last step, such as the model's answer to it.
export function amend(change) {
  const [before, last] = [snapshot(), steps.done.at(-1)];
  preview(change);
  if (last?.after.contents === before.contents) last.after = snapshot();
  saveSince(before);
}

// Shows a change without saving it. A drag ends with an `edit` whose `before` is from `beginDrag`.
export function preview(change, before = snapshot()) {
  const copy = structuredClone(snapshot());
  const { contents } = copy;
  contents.shapes[state.object] ??= emptyShape();
  if (change({ ...copy, shape: contents.shapes[state.object] }) === false) return false;
  // An empty object stays only while it is the one that is being placed.
  if (contents.shapes.length === 1 && !Object.keys(contents.shapes[0].points).length) contents.shapes = [];
  if (!isSame(contents.shapes, before.contents.shapes)) {
    contents.isFresh = false;
    contents.skipped &&= before.contents.skipped === false;
  }
  state.scheme = isSame(copy.scheme, before.scheme) ? before.scheme : copy.scheme;
  state.image.contents = isSame(contents, before.contents) ? before.contents : contents;
  changed();
  return true;
}

export function beginDrag() {
  state.isDragging = true;
  return snapshot();
}

// Goes from one side of a step to the other. Its image must be the open one.
export function restore(from, to) {
  const before = snapshot();
  if (from.scheme !== to.scheme) state.scheme = { ...to.scheme, next_id: state.scheme.next_id };
  if (from.contents !== to.contents) state.image.contents = to.contents;
  state.object = Math.max(0, Math.min(state.object, state.image.contents.shapes.length - 1));
  if (!state.scheme.landmarks.some(({ id }) => id === state.selected)) state.selected = null;
  state.isArmed = false;
  saveSince(before);
}

// After another tab's change, going back to an older version would silently undo that too.
export function forgetSteps(key) {
  const isOf = (step) => (key === SCHEME ? step.before.scheme !== step.after.scheme : step.name === key);
  for (const list of ["done", "undone"]) steps[list] = steps[list].filter((step) => !isOf(step));
}

function saveSince(before) {
  const { name, fingerprint, contents } = state.image;
  if (state.scheme !== before.scheme) save(SCHEME, { scheme: state.scheme });
  if (contents !== before.contents) {
    // Suggestions that nobody has touched are not kept: a later model will make better ones.
    const shapes = contents.isFresh ? [] : contents.shapes.filter((shape) => !isEmpty(shape));
    const status = contents.skipped ? "skipped" : isDone({ shapes }) ? "done" : "draft";
    state.ownStatuses = new Map(state.ownStatuses).set(name, status);
    save(name, { name, fingerprint, contents: { ...contents, shapes } });
  }
  changed();
}

const isSame = (first, second) => JSON.stringify(first) === JSON.stringify(second);

// Opening images, finishing them, and undoing, which may lead back to an earlier one.

import { loadPicture } from "../canvas/picture.js";
import { fit } from "../canvas/view.js";
import { counted } from "../core/dom.js";
import { edit, forgetSteps, restore, steps } from "../core/editing.js";
import { chooseNext, counts, listInputs, neighbour } from "../core/listing.js";
import { toast } from "../core/notices.js";
import { revisions, waitingFor } from "../core/saving.js";
import { UNREACHABLE, call } from "../core/server.js";
import { LEAST_POINTS, isEmpty, isSuggested, lacking, positioned, shapes } from "../core/shapes.js";
import { set, state, watch } from "../core/state.js";
import { whenCurvesAreEven } from "./points.js";

let [latest, warnedAbout] = [null, null];
let ahead = null; // the next image, loaded before it is needed: { name, model, image }

export function startImages() {
  watch(
    () => [...listInputs(), state.image?.name, state.order, state.news.upcoming, state.news.model?.id],
    () => state.image && loadAhead(chooseNext()),
  );
}

async function loadAhead(name) {
  if (name !== state.next) set({ next: name });
  const model = state.news.model?.id;
  if (name === null || (ahead?.name === name && ahead.model === model)) return;
  const own = (ahead = { name, model, image: ahead?.name === name ? ahead.image : null });
  try {
    own.image = await load(name);
    const following = neighbour(1);
    if (own === ahead && following !== undefined)
      await loadPicture(await call("describe", { name: following }));
  } catch {
    // Opening the image will show what is wrong.
  }
}

// Resolves to whether it is open, and was not overtaken by another.
export async function open(name) {
  const request = (latest = Symbol(name));
  set({ isLoading: true });
  try {
    const ready = ahead?.name === name && ahead.image;
    if (ahead?.name === name) ahead = null; // it is about to be changed
    const image = { ...(ready || (await load(name))), openedAt: performance.now() };
    if (request !== latest) return false;
    const isSame = name === state.image?.name;
    const object = isSame && state.object < image.contents?.shapes.length ? state.object : 0;
    if (!waitingFor(name) && image.contents) {
      if (image.revision !== revisions.get(name)) forgetSteps(name);
      revisions.set(name, image.revision);
    }
    set({ image, object, isArmed: false, ...(isSame ? {} : { selected: null, next: null }) });
    if (!isSame) fit();
    return true;
  } catch (error) {
    toast(error.message);
    return false;
  } finally {
    if (request === latest) set({ isLoading: false });
  }
}

async function load(name) {
  const unsaved = waitingFor(name)?.contents;
  const model = state.news.model?.id;
  const image = await call("image", { name });
  if (image.problem) return image;
  try {
    image.picture = await loadPicture(image);
  } catch (error) {
    if (error.status === UNREACHABLE) throw error;
    return { name, problem: error.message };
  }
  const { shapes, skipped, checked, scale } = image;
  const saved = { shapes, skipped, checked, scale, isFresh: !image.is_saved };
  // A save that ended while this was on its way has made the answer old.
  if (image.revision < revisions.get(name) && !waitingFor(name) && unsaved) return load(name);
  const own = waitingFor(name)?.contents;
  const contents = own ? { ...own, shapes: own.isFresh ? shapes : own.shapes } : saved;
  return { ...image, contents, model };
}

export async function accept() {
  const { image } = state;
  await whenCurvesAreEven();
  if (state.image !== image || state.isLoading) return;
  const objects = shapes().filter((shape) => !isEmpty(shape));
  if (!objects.length || objects.some((shape) => positioned(shape).length < LEAST_POINTS)) {
    toast(`An object needs at least ${LEAST_POINTS} points. If the image shows none, skip it.`);
    return;
  }
  const unplaced = objects.flatMap(lacking).length;
  if (unplaced && warnedAbout !== image.contents) {
    warnedAbout = image.contents;
    toast(
      `${counted(unplaced, "point")} not placed yet. Accept again to mark ${unplaced > 1 ? "them" : "it"} as hidden.`,
    );
    return;
  }
  edit(({ contents }) => {
    contents.shapes = contents.shapes.filter((shape) => !isEmpty(shape));
    for (const shape of contents.shapes) {
      for (const id of lacking(shape)) shape.points[id] = { x: null, y: null, mark: "hidden", error: null };
      for (const { id } of positioned(shape).filter(isSuggested)) shape.points[id].mark = "placed";
      shape.accepted = true;
    }
    contents.checked ||= state.news.mistakes.some((mistake) => mistake.image === image.name);
    contents.skipped = false;
  });
  set({ tool: "select", object: 0 });
  toast("");
  await goOn();
}

export async function skip() {
  if (shapes().some((shape) => shape.accepted)) {
    toast("This image has labels. To leave it out, delete its objects first.");
    return;
  }
  edit(({ contents }) => void (contents.skipped = true));
  await goOn();
}

async function goOn() {
  const next = chooseNext();
  if (next !== null) await open(next);
  else
    toast(
      counts().todo
        ? "That was the last image of this list."
        : "Every image is done. Export saves the model and the results.",
    );
}

export const undo = () => travel("done", "undone", (step) => restore(step.after, step.before));

export const redo = () => travel("undone", "done", (step) => restore(step.before, step.after));

async function travel(from, to, apply) {
  const step = steps[from].at(-1);
  if (step.name !== state.image.name && !(await open(step.name))) return;
  if (!state.image.contents || step !== steps[from].at(-1)) return;
  steps[to].push(steps[from].pop());
  apply(step);
}

// Everything that a button or a key does. The tooltips and the page of keys are made from this table.
// A command has a `title`, and may have `keys`, `when` it can run, whether it `isOn`, and whether it `repeats`.

import { accept, open, redo, skip, undo } from "./actions/images.js";
import { moveLandmark, removeLandmark } from "./actions/landmarks.js";
import * as points from "./actions/points.js";
import { PLAIN, setTone, tone } from "./canvas/tone.js";
import { fit, view, zoom } from "./canvas/view.js";
import { $ } from "./core/dom.js";
import { canEdit, steps } from "./core/editing.js";
import { neighbour } from "./core/listing.js";
import { toast } from "./core/notices.js";
import { call } from "./core/server.js";
import { activeShape, current, shapes } from "./core/shapes.js";
import { set, state } from "./core/state.js";
import { showExport } from "./panels/export.js";
import { askForNames, startRenaming } from "./panels/landmarks.js";
import { autoTone } from "./panels/tone.js";
import { activeTool, chooseTool } from "./tools/tools.js";

const CAPTIONS = { numbers: "names", names: "none", none: "numbers" }; // each leads to the next
const hasLandmark = () => canEdit() && current() !== null;
const hasSelection = () => canEdit() && state.selected !== null;
const hasModel = () => canEdit() && Boolean(state.news.model);
const hasPicture = () => Boolean(state.image?.picture);

const tool = (name, key, title) => ({
  title,
  keys: [key],
  run: () => chooseTool(name),
  isOn: () => state.tool === name,
});

const step = (direction, keys, title) => ({
  title,
  keys,
  repeats: true,
  when: () => !state.isLoading && neighbour(direction) !== undefined,
  run: () => open(neighbour(direction)),
});

const fitting = (fits, key, title) => ({
  title,
  keys: [key],
  run: () => fit(fits),
  isOn: () => view.fits === fits && !view.isMoved,
});

function escape() {
  if (activeTool().reset?.()) return;
  if (!$("tone").hidden) $("tone").hidden = true;
  else if (state.tool === "select") set({ selected: null, isArmed: false });
  else chooseTool("select");
}

async function rescan() {
  const before = state.project.images.length;
  const { images } = await call("rescan");
  toast(
    images === before
      ? "The number of images is the same."
      : `There are now ${images.toLocaleString("en")} images.`,
  );
}

export const GROUPS = {
  Images: {
    accept: {
      title: "Accept, and go to the next",
      keys: ["Enter"],
      when: canEdit,
      run: () => (activeTool().finish ?? accept)(),
    },
    skip: { title: "Skip this image", keys: ["S"], when: () => state.image && !state.isLoading, run: skip },
    previous: step(-1, ["A", "PageUp"], "Previous in the list"),
    following: step(1, ["D", "PageDown"], "Following in the list"),
    undo: {
      title: "Undo",
      keys: ["Ctrl+Z"],
      repeats: true,
      when: () => steps.done.length && !state.isLoading,
      run: undo,
    },
    redo: {
      title: "Redo",
      keys: ["Ctrl+Y", "Ctrl+Shift+Z"],
      repeats: true,
      when: () => steps.undone.length && !state.isLoading,
      run: redo,
    },
    rescan: { title: "Look for new and renamed images", run: rescan },
    reference: {
      title: "Show this image as the reference",
      when: () => activeShape().accepted && state.news.reference?.name !== state.image.name,
      run: () => call("choose_reference", { name: state.image.name }),
    },
    export: { title: "Fit the rest, and save the model and the results", run: showExport },
  },
  Points: {
    doubtful: { title: "Next that needs a look", keys: ["N"], when: canEdit, run: points.nextDoubtful },
    before: {
      title: "Previous landmark",
      keys: ["Q"],
      repeats: true,
      when: canEdit,
      run: () => points.stepLandmark(-1),
    },
    after: {
      title: "Next landmark",
      keys: ["E"],
      repeats: true,
      when: canEdit,
      run: () => points.stepLandmark(1),
    },
    pin: { title: "Pin it where it is, or free it", keys: ["K"], when: hasSelection, run: points.togglePin },
    hide: {
      title: "Hidden in this image",
      keys: ["H"],
      when: hasLandmark,
      isOn: () => activeShape().points[current()]?.mark === "hidden",
      run: points.toggleHidden,
    },
    removePoint: {
      title: "Not in view: no position",
      keys: ["Delete", "Backspace"],
      when: canEdit,
      run: () => activeTool().takeBack?.() || (hasSelection() && points.removePoint()),
    },
    rename: { title: "Rename; Tab goes on", keys: ["F2"], when: hasLandmark, run: () => startRenaming() },
    addNames: { title: "Type or paste a list of names", when: canEdit, run: askForNames },
    moveUp: { title: "Move the landmark up the list", when: hasLandmark, run: () => moveLandmark(-1) },
    moveDown: { title: "Move the landmark down the list", when: hasLandmark, run: () => moveLandmark(1) },
    removeLandmark: { title: "Remove the landmark from all images", when: hasLandmark, run: removeLandmark },
  },
  Objects: {
    addObject: {
      title: "Add an object",
      keys: ["O"],
      when: () => canEdit() && state.scheme.landmarks.length,
      run: points.addObject,
    },
    nextObject: {
      title: "Next object",
      keys: ["W"],
      when: () => shapes().length > 1,
      run: () => points.chooseObject((state.object + 1) % shapes().length),
    },
    findAll: { title: "Find all objects", keys: ["Shift+O"], when: hasModel, run: points.findAll },
    refit: { title: "Refit with the newest model", keys: ["R"], when: hasModel, run: points.refitOrFind },
    removeObject: {
      title: "Delete the object",
      keys: ["X"],
      when: () => canEdit() && shapes().length,
      run: points.removeObject,
    },
  },
  Tools: {
    select: tool("select", "V", "Move and place points"),
    add: tool("add", "P", "Add landmarks"),
    line: tool("line", "L", "Join landmarks by lines"),
    curve: tool("curve", "C", "Trace a curve"),
    ruler: tool("ruler", "M", "Measure, to set the scale"),
    escape: { title: "Give up, or select nothing", keys: ["Escape"], run: escape },
  },
  View: {
    fitImage: fitting("image", "F", "Show the whole image"),
    fitObject: fitting("object", "Z", "Zoom to each object"),
    zoomIn: { title: "Zoom in", keys: ["+", "="], repeats: true, run: () => zoom(1.4) },
    zoomOut: { title: "Zoom out", keys: ["-"], repeats: true, run: () => zoom(1 / 1.4) },
    loupe: {
      title: "Loupe",
      keys: ["G"],
      isOn: () => state.hasLoupe,
      run: () => set({ hasLoupe: !state.hasLoupe }),
    },
    captions: {
      title: "Numbers, names or neither",
      keys: ["T"],
      run: () => set({ captions: CAPTIONS[state.captions] }),
    },
    tone: {
      title: "Brightness and contrast",
      keys: ["B"],
      isOn: () => !$("tone").hidden,
      run: () => $("tone").toggleAttribute("hidden"),
    },
    autoTone: { title: "Best contrast for the view", keys: ["Shift+B"], when: hasPicture, run: autoTone },
    invert: {
      title: "Invert",
      keys: ["I"],
      isOn: () => tone.isInverted,
      run: () => setTone({ isInverted: !tone.isInverted }),
    },
    resetTone: { title: "Reset the contrast", keys: ["0"], run: () => setTone(PLAIN) },
    help: { title: "Mouse and keys", keys: ["?", "F1"], run: () => $("help-dialog").showModal() },
  },
};

export const COMMANDS = Object.assign({}, ...Object.values(GROUPS));

// What the pointer and held keys do, for the page of keys.
export const GESTURES = {
  "Move a point, and pin it": ["Drag"],
  "Move it finely": ["Alt+drag"],
  "Move the whole object": ["Shift+drag"],
  "Nudge by 1 pixel": ["Arrows"],
  "By 0.1, or by 10": ["Alt+arrows", "Shift+arrows"],
  Zoom: ["Wheel", "Pinch"],
  Pan: ["Drag the image", "Space+drag"],
  "Contrast and brightness": ["Right drag"],
  "Look under the points": ["Hold U"],
};

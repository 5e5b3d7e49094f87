// The two tools that place and drag points. One of them makes a new landmark with each click.

import { addLandmarkAt, removeLandmark } from "../actions/landmarks.js";
import { place, put, refit } from "../actions/points.js";
import { view } from "../canvas/view.js";
import { counted, element } from "../core/dom.js";
import { beginDrag, edit, preview } from "../core/editing.js";
import { counts } from "../core/listing.js";
import { call } from "../core/server.js";
import {
  activeShape,
  curveOf,
  hasPosition,
  isDone,
  isSuggested,
  nameOf,
  positioned,
  shapes,
  target,
} from "../core/shapes.js";
import { set, state } from "../core/state.js";
import { REACH, pointAt } from "./reach.js";

const FINE = 0.2; // of the pointer's way, while Alt is held
const WHILE_ARMED = 4; // the reach, so that a point can be put close beside another

export const selectTool = {
  click(position) {
    // While points are placed in turn, one click that was lost would shift all the later ones.
    const [id, point] = [target(), pointAt(position, target() === undefined ? REACH : WHILE_ARMED)];
    const isInTurn = id !== undefined && !hasPosition(activeShape().points[id]);
    if (isRepeat(position)) return;
    if (point && !isInTurn && point.id !== id)
      set({ object: point.object, selected: point.id, isArmed: false });
    else if (id === undefined) set({ selected: null });
    else place(id, position);
  },
  drag,
  hint() {
    const [id, { contents }, { model, is_learning: isLearning }] = [target(), state.image, state.news];
    const points = positioned(activeShape());
    if (id !== undefined) {
      const rest = curveOf(id) ? "C traces its whole curve." : "H if it is hidden.";
      const help =
        model && state.followers && points.length < 2 ? " After two points, the model places the rest." : "";
      const wait = !model && isLearning && !points.length ? " Or wait a moment: the model is learning." : "";
      return ["Click where ", element("b", {}, nameOf(id)), ` is. ${rest}${help}${wait}`];
    }
    if (!state.scheme.landmarks.length) return ["There are no landmarks yet. The Landmark tool adds them."];
    if (contents.skipped) return ["This image is skipped. Accept it, or move a point, to take it up again."];
    if (isDone(contents)) return ["This image is done. A point that you move is saved at once."];
    const doubtful = shapes()
      .flatMap(positioned)
      .filter(({ mark }) => mark === "doubtful").length;
    if (doubtful)
      return [
        `${counted(doubtful, "point")} to look at; N goes to the next. Drag any that is wrong, then accept.`,
      ];
    return ["Drag any point that is wrong, then accept."];
  },
};

export const addTool = {
  click: (position) => isRepeat(position) || addLandmarkAt(position),
  // Before there are labels, deleting a point means that its landmark was a slip.
  takeBack() {
    const isSlip = state.selected !== null && !counts().done;
    if (isSlip) removeLandmark();
    return isSlip;
  },
  drag,
  hint() {
    if (!state.scheme.landmarks.length) return ["Click each landmark of the object, one after another."];
    return [
      "Each click adds a landmark; double-click one in the list to name it. Accept when all are there.",
    ];
  },
};

// The second half of a double click lands on the point that the first has just put there.
const isRepeat = (position) => pointAt(position, 0.75)?.id === state.selected && !state.isArmed;

function drag(start, event) {
  const point = pointAt(start);
  if (!point) return null;
  set({ object: point.object, selected: point.id, isArmed: false });
  return event.shiftKey ? objectDrag() : pointDrag(point);
}

function pointDrag({ id, x, y }) {
  const [before, original] = [beginDrag(), activeShape()];
  const hasFollowers = state.followers && state.news.model && positioned(original).some(isSuggested);
  let [isAsking, isOver] = [false, false];

  // One request is under way at a time, and the next takes the newest position.
  async function askForFollowers() {
    if (isAsking || !hasFollowers) return;
    isAsking = true;
    for (let asked = []; !isOver && (asked[0] !== x || asked[1] !== y);) {
      asked = [x, y];
      const answer = await call("follow", { shape: original, landmark: id, position: asked }).catch(
        () => null,
      );
      if (answer && !isOver)
        preview(({ shape }) => void (shape.points = { ...answer.points, [id]: shape.points[id] }));
    }
    isAsking = false;
  }

  return {
    move(step, event) {
      const gain = (event.altKey ? FINE : 1) / view.frame.scale;
      [x, y] = [x + step.x * gain, y + step.y * gain];
      preview(({ shape }) => put(shape, id, { x, y }));
      askForFollowers();
    },
    end() {
      isOver = true;
      set({ isDragging: false });
      edit(() => {}, { before });
      refit(id);
    },
  };
}

// Moves the whole object. Its suggested points stay suggestions, and are fitted anew where it is let go.
function objectDrag() {
  const before = beginDrag();
  return {
    move(step) {
      preview(({ shape }) => {
        for (const { id, x, y } of positioned(shape)) {
          Object.assign(shape.points[id], {
            x: x + step.x / view.frame.scale,
            y: y + step.y / view.frame.scale,
          });
        }
      });
    },
    end() {
      set({ isDragging: false });
      edit(() => {}, { before });
      refit(null);
    },
  };
}

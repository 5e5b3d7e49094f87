// Tracing an outline with clicks. The server spaces the curve's points evenly along them.

import { appendLandmark, freeName, hasRoomFor } from "../actions/landmarks.js";
import { put, refit } from "../actions/points.js";
import { HIGHLIGHT, ring, stroke, trace } from "../canvas/marks.js";
import { toScreen, view } from "../canvas/view.js";
import { $, element } from "../core/dom.js";
import { edit } from "../core/editing.js";
import { toast } from "../core/notices.js";
import { call } from "../core/server.js";
import { current, curveOf, distance } from "../core/shapes.js";
import { changed, onChange, set, state } from "../core/state.js";
import { REACH, pointAt } from "./reach.js";

const NEW = "";
let path = []; // the clicks; one on a point of the object has its id

export const curveTool = {
  start() {
    $("curve-options").onsubmit = (event) => {
      event.preventDefault();
      finish();
    };
    $("curve-choice").onchange = changed;
    onChange(() => {
      $("curve-options").hidden = state.tool !== "curve";
      $("curve-count-label").hidden = $("curve-choice").value !== NEW;
    });
  },
  begin() {
    const { curves } = state.scheme;
    const options = curves.map(({ name }, index) => element("option", { value: index }, `Trace ${name}`));
    $("curve-choice").replaceChildren(element("option", { value: NEW }, "A new curve of"), ...options);
    $("curve-choice").selectedIndex = 1 + curves.indexOf(curveOf(current()));
  },
  click(position) {
    const point = pointAt(position);
    const isNear = (other) => distance(position, other) * view.frame.scale < REACH;
    if (path.length > 2 && isNear(path[0])) path.push(path[0]);
    else if (!path.length || !isNear(path.at(-1))) path.push(isAnchor(point) ? point : position);
    else if (path.length > 1) return finish(); // a second click on the last place
    return path.length > 2 && path.at(-1) === path[0] ? finish() : changed();
  },
  draw(context) {
    context.beginPath();
    trace(
      context,
      [...path, state.pointer].filter(Boolean).map((point) => toScreen(point)),
    );
    stroke(context, HIGHLIGHT);
    for (const point of path) ring(context, toScreen(point), 2.5, HIGHLIGHT);
  },
  finish,
  takeBack: () => path.pop() !== undefined,
  reset: () => path.splice(0).length > 0,
  hint: () => [
    "Click along the outline, and press Enter at its end. To close it, click its start. Backspace takes a click back.",
  ],
};

// A curve may begin or end at a landmark. Its own old points must not catch the clicks that trace it anew.
function isAnchor(point) {
  const inner = state.scheme.curves[$("curve-choice").value]?.landmarks.slice(1, -1) ?? [];
  return point?.object === state.object && point.mark === "placed" && !inner.includes(point.id);
}

async function finish() {
  const [{ image }, clicks, known] = [state, [...path], state.scheme.curves[$("curve-choice").value]];
  if (clicks.length < 2) return toast("Click at least two places along the curve.");
  const isClosed = known ? known.landmarks[0] === known.landmarks.at(-1) : clicks[0] === clicks.at(-1);
  if (isClosed && clicks[0] !== clicks.at(-1)) clicks.push(clicks[0]);
  const count = known?.landmarks.length ?? Math.round($("curve-count").valueAsNumber || 0) + isClosed;
  if (!known && !hasRoomFor(count)) return undefined;
  const positions = await call("space", { path: clicks.map(({ x, y }) => [x, y]), count }).catch((error) =>
    toast(error.message),
  );
  if (!positions || state.image !== image || !path.length) return undefined;
  path = [];
  edit(({ scheme, shape }) => {
    const ids = known?.landmarks ?? addCurve(scheme, count, clicks[0].id, clicks.at(-1).id, isClosed);
    ids.forEach((id, index) => put(shape, id, { x: positions[index][0], y: positions[index][1] }));
  });
  set({ tool: "select", selected: null });
  $("canvas").focus();
  return refit(null);
}

function addCurve(scheme, count, first, last, isClosed) {
  const name = freeName(scheme.curves, "curve", scheme.curves.length + 1);
  const add = () => appendLandmark(scheme, freeName(scheme.landmarks, `${name}, point`, 1));
  const landmarks = [first ?? add(), ...Array.from({ length: count - 2 }, add)];
  landmarks.push(isClosed ? landmarks[0] : (last ?? add()));
  scheme.curves.push({ name, landmarks });
  return landmarks;
}

// Turning the mouse, a pen or a touchpad into clicks, drags, pans and zooms, for the active tool.

import { $, clamp } from "../core/dom.js";
import { canEdit } from "../core/editing.js";
import { toast } from "../core/notices.js";
import { distance } from "../core/shapes.js";
import { set, state } from "../core/state.js";
import { activeTool } from "../tools/tools.js";
import { setTone, tone } from "./tone.js";
import { pan, toImage, zoom } from "./view.js";

const SLOP = 3; // screen pixels that a click may move
const [MIDDLE, RIGHT] = [1, 2];
export const held = { space: false };
let press = null;

export const isPressed = () => press !== null;

export function startPointer() {
  const canvas = $("canvas");
  canvas.onpointerdown = (event) => {
    if (press) return;
    toast("");
    canvas.setPointerCapture(event.pointerId);
    const start = placeOf(event);
    const isForTool = event.button === 0 && !held.space && canEdit();
    press = { start, last: event, button: event.button, isForTool, drag: null, id: event.pointerId };
    if (event.button === MIDDLE) event.preventDefault();
  };
  canvas.onpointermove = (event) => {
    const place = placeOf(event);
    set({ pointer: toImage(place) });
    if (press?.id !== event.pointerId || (!press.drag && distance(place, press.start) < SLOP)) return;
    press.drag ??=
      (press.isForTool && activeTool().drag?.(toImage(press.start), event)) || viewDrag(press.button);
    press.drag.move({ x: event.clientX - press.last.clientX, y: event.clientY - press.last.clientY }, event);
    press.last = event;
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (press?.id !== event.pointerId) return;
    const { drag, isForTool, start } = press;
    press = null;
    if (drag) drag.end?.();
    else if (isForTool && event.type === "pointerup" && canEdit()) activeTool().click(toImage(start), event);
  };
  canvas.onpointerleave = () => set({ pointer: null });
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

// A touchpad's pinch comes as the wheel with Ctrl held, in small steps.
function onWheel(event) {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  if (!state.isDragging)
    zoom(Math.exp(-clamp(pixels * (event.ctrlKey ? 0.01 : 0.002), -0.3, 0.3)), placeOf(event));
}

// The right button sets contrast and brightness, as in radiologists' viewers.
function viewDrag(button) {
  if (button !== RIGHT) return { move: ({ x, y }) => pan(x, y) };
  return {
    move: ({ x, y }) =>
      setTone({
        contrast: clamp(tone.contrast + x / 150, -2, 12),
        brightness: clamp(tone.brightness - y / 400 / 2 ** tone.contrast, -2, 2),
      }),
  };
}

function placeOf(event) {
  const { left, top } = $("canvas").getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

// Drawing the open image with its objects, the loupe and the scale bar.

import { $, freshContext } from "../core/dom.js";
import { activeShape, current, hasPosition, millimetresPerPixel, shapes, target } from "../core/shapes.js";
import { changed, onChange, state, watch } from "../core/state.js";
import { pointAt } from "../tools/reach.js";
import { activeTool } from "../tools/tools.js";
import { HIGHLIGHT, drawShape, stroke, trace, write } from "./marks.js";
import { isPressed } from "./pointer.js";
import { tone } from "./tone.js";
import { fit, frameWith, pan, toScreen, view } from "./view.js";

const LOUPE = 168; // its side, in screen pixels
const LOUPE_ZOOM = 4;
const AFTER_NUDGE_MS = 1500; // for which the loupe stays

export function startStage() {
  let top = $("canvas").getBoundingClientRect().top;
  new ResizeObserver(() => {
    // A notice above the image must not move the point under the pointer.
    const now = $("canvas").getBoundingClientRect().top;
    if (view.isMoved || isPressed()) pan(0, top - now);
    else fit();
    top = now;
  }).observe($("canvas"));
  // The image has a canvas of its own, so that a drag draws only the points again.
  watch(
    () => [state.image?.picture, state.image?.picture?.tileCount, view.frame, tone, devicePixelRatio],
    drawPicture,
  );
  onChange(draw);
}

function drawPicture() {
  const { context, width, height } = freshContext($("picture"));
  state.image?.picture?.draw(context, view.frame, [0, 0, width, height]);
}

function draw() {
  const { context, width, height } = freshContext($("canvas"));
  if (!state.image?.picture) return;
  const hovered = state.pointer && !state.isDragging && pointAt(state.pointer);
  const suspected = state.news.mistakes.find(({ image }) => image === state.image.name)?.landmarks ?? [];
  (state.arePointsShown ? shapes() : []).forEach((shape, object) => {
    const isActive = object === state.object;
    const emphasised = [
      ...(isActive ? [current(), ...suspected] : []),
      hovered?.object === object && hovered.id,
    ];
    context.globalAlpha = isActive ? 1 : 0.6;
    drawShape(context, view.frame, shape, { emphasised, captions: isActive ? state.captions : "none" });
  });
  context.globalAlpha = 1;
  activeTool().draw?.(context);
  drawScaleBar(context, width, height);
  drawLoupe(context, width);
  const isAiming = target() !== undefined || state.tool !== "select";
  $("canvas").style.cursor = state.isDragging ? "none" : isAiming ? "crosshair" : hovered ? "move" : "grab";
}

function loupeFocus() {
  const selected = activeShape().points[state.selected];
  const sinceNudge = performance.now() - state.nudgedAt;
  if (state.nudgedAt && sinceNudge < AFTER_NUDGE_MS) setTimeout(changed, AFTER_NUDGE_MS - sinceNudge + 1);
  else if (!state.isDragging)
    return target() !== undefined || !["select", "line"].includes(state.tool) ? state.pointer : null;
  return hasPosition(selected) ? selected : null;
}

function drawLoupe(context, width) {
  const focus = state.hasLoupe && loupeFocus();
  if (!focus) return;
  const [seen, top] = [toScreen(focus), 8];
  const left = seen.x < LOUPE + 60 && seen.y < top + LOUPE + 60 ? width - LOUPE - 8 : 8; // out of the way
  const centre = { x: left + LOUPE / 2, y: top + LOUPE / 2 };
  const frame = frameWith(focus, centre, Math.max(LOUPE_ZOOM * view.frame.scale, 1));
  context.save();
  context.beginPath();
  context.roundRect(left, top, LOUPE, LOUPE, 8);
  context.fillStyle = "#000";
  context.fill();
  stroke(context, "#fff", 2);
  context.clip();
  state.image.picture.draw(context, frame, [left, top, left + LOUPE, top + LOUPE]);
  context.beginPath();
  for (const [x, y] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    trace(
      context,
      [5, 22].map((far) => ({ x: centre.x + far * x, y: centre.y + far * y })),
    );
  }
  stroke(context, HIGHLIGHT, 1);
  write(context, `${focus.x.toFixed(2)}, ${focus.y.toFixed(2)}`, centre.x, top + LOUPE - 8, "#fff", "center");
  context.restore();
}

function drawScaleBar(context, width, height) {
  if (!millimetresPerPixel()) return;
  const perScreenPixel = millimetresPerPixel() / view.frame.scale;
  const power = 10 ** Math.floor(Math.log10(140 * perScreenPixel));
  const millimetres = power * ([5, 2].find((each) => each * power <= 140 * perScreenPixel) ?? 1);
  const [right, y, length] = [width - 16, height - 14, millimetres / perScreenPixel];
  context.beginPath();
  trace(context, [
    { x: right - length, y },
    { x: right, y },
  ]);
  stroke(context, "#fff", 2);
  const [amount, unit] = millimetres < 1 ? [millimetres * 1000, "µm"] : [millimetres, "mm"];
  write(context, `${Number(amount.toPrecision(1))} ${unit}`, right - length / 2, y - 7, "#fff", "center");
}

// Measuring a known length to set the scale.

import { HIGHLIGHT, ring, stroke, trace, write } from "../canvas/marks.js";
import { toScreen } from "../canvas/view.js";
import { $ } from "../core/dom.js";
import { edit } from "../core/editing.js";
import { toast } from "../core/notices.js";
import { distance, millimetresPerPixel } from "../core/shapes.js";
import { changed, set, state } from "../core/state.js";

let ends = [];

export const rulerTool = {
  start() {
    $("ruler-dialog").querySelector("form").onsubmit = setScale;
    $("ruler-dialog").onclose = () => {
      ends = [];
      changed();
    };
  },
  click(position) {
    if (!ends.length || distance(ends[0], position) >= 1) ends.push(position);
    changed();
    if (ends.length < 2) return;
    $("ruler-pixels").textContent = distance(...ends).toFixed(1);
    $("ruler-dialog").showModal();
    $("ruler-length").select();
  },
  drag(start) {
    if (ends.length) return null; // the view may have to move to reach the other end
    ends = [start];
    return { move() {}, end: () => state.pointer && rulerTool.click(state.pointer) };
  },
  draw(context) {
    const line = [...ends, state.pointer].filter(Boolean).slice(0, 2);
    if (line.length < 2) return;
    const [first, second] = line.map((point) => toScreen(point));
    context.beginPath();
    trace(context, [first, second]);
    stroke(context, HIGHLIGHT);
    for (const end of [first, second]) ring(context, end, 4, HIGHLIGHT);
    const [pixels, scale] = [distance(...line), millimetresPerPixel()];
    const text = `${pixels.toFixed(1)} px${scale ? ` = ${(pixels * scale).toPrecision(4)} mm` : ""}`;
    write(context, text, (first.x + second.x) / 2, (first.y + second.y) / 2 - 10, HIGHLIGHT, "center");
  },
  reset: () => ends.splice(0).length > 0,
  hint: () => ["Click the two ends of something whose length you know, such as a scale bar."],
};

function setScale() {
  const scale = Number(
    (($("ruler-length").valueAsNumber * $("ruler-unit").value) / distance(...ends)).toPrecision(7),
  );
  edit(({ scheme, contents }) => {
    const isForAll = $("ruler-all").checked;
    if (isForAll) scheme.scale = scale;
    contents.scale = isForAll && !state.image.file_scale ? null : scale;
  });
  set({ tool: "select" });
  toast(`The scale is ${scale.toPrecision(4)} mm a pixel.`);
}

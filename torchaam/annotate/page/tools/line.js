// Joining landmarks by lines, and parting them again.

import { toggleLine } from "../actions/landmarks.js";
import { HIGHLIGHT, stroke, trace } from "../canvas/marks.js";
import { toScreen } from "../canvas/view.js";
import { set, state } from "../core/state.js";
import { pointAt } from "./reach.js";

let from = null; // the point that the next line starts at

export const lineTool = {
  click(position) {
    const point = pointAt(position);
    if (point && from && point.id !== from.id) toggleLine(from.id, point.id);
    from = point?.id === from?.id ? null : point;
    set({ selected: from?.id ?? null, object: from?.object ?? state.object });
  },
  drag(start) {
    if (!pointAt(start)) return null;
    from = pointAt(start);
    return {
      move() {},
      end() {
        if (state.pointer) lineTool.click(state.pointer);
        lineTool.reset();
      },
    };
  },
  draw(context) {
    if (!from || !state.pointer) return;
    context.beginPath();
    trace(
      context,
      [from, state.pointer].map((point) => toScreen(point)),
    );
    stroke(context, HIGHLIGHT);
  },
  reset() {
    const wasDrawing = from !== null;
    from = null;
    return wasDrawing;
  },
  hint: () => [
    "Click points one after another to join them; Esc ends the chain. Joining two again parts them.",
  ],
};

// A tool has `click(position)` and `hint()`. It may have `drag(start)` and `draw(context)`; `start()` for the
// page and `begin()` for each use; `finish()` for Enter; and `reset()`, which returns whether it gave anything up.

import { set, state, watch } from "../core/state.js";
import { curveTool } from "./curve.js";
import { lineTool } from "./line.js";
import { addTool, selectTool } from "./move.js";
import { rulerTool } from "./ruler.js";

const TOOLS = { select: selectTool, add: addTool, line: lineTool, curve: curveTool, ruler: rulerTool };

export const activeTool = () => TOOLS[state.tool];

export function chooseTool(tool) {
  activeTool().reset?.();
  TOOLS[tool].begin?.();
  set({ tool, isArmed: false });
}

export function startTools() {
  Object.values(TOOLS).forEach((tool) => tool.start?.());
  watch(
    () => [state.image?.name],
    () => activeTool().reset?.(),
  );
}

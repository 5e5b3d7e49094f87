// The lists of objects and of landmarks.

import { addNames, rename } from "../actions/landmarks.js";
import { chooseLandmark, chooseObject } from "../actions/points.js";
import { MARKS, markSign, numberOf } from "../canvas/marks.js";
import { $, button, element } from "../core/dom.js";
import { activeShape, current, hasPosition, nameOf, shapes } from "../core/shapes.js";
import { onChange, set, state, watch } from "../core/state.js";

const rows = new Map(); // by id. They are kept, so that a double click or a rename outlives a change.

export function startLandmarkList() {
  const legend = Object.entries(MARKS).map(([mark, { title }]) =>
    element("span", { class: "row" }, markSign(mark), title),
  );
  $("legend").append(...legend);
  $("follow").onchange = () => {
    set({ followers: $("follow").checked });
    $("canvas").focus();
  };
  $("names-dialog").querySelector("form").onsubmit = () => addNames($("names").value);
  watch(() => [state.scheme], drawRows);
  watch(() => [state.scheme, state.image?.contents, state.object, current()], drawMarks);
  watch(
    () => [current()],
    () => rows.get(current())?.scrollIntoView({ block: "nearest" }),
  );
  let objects = "";
  onChange(() => {
    if (objects !== (objects = `${shapes().length} ${state.object}`)) drawObjects();
  });
}

export function askForNames() {
  $("names").value = "";
  $("names-dialog").showModal();
}

// Enter keeps the name. Tab does too, and goes on to the next landmark's.
export function startRenaming(id = current()) {
  const name = rows.get(id).querySelector(".name");
  if (name.hidden) return;
  const input = element("input", { value: nameOf(id), "aria-label": "The landmark's name", maxlength: 200 });
  name.hidden = true;
  name.after(input);
  input.select();
  input.onblur = () => {
    input.onblur = null;
    input.remove();
    name.hidden = false;
    rename(id, input.value);
  };
  input.onkeydown = (event) => {
    if (!["Enter", "Escape", "Tab"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    if (event.key === "Escape") input.value = "";
    $("canvas").focus();
    const { landmarks } = state.scheme;
    const next =
      event.key === "Tab" &&
      landmarks[landmarks.findIndex((each) => each.id === id) + (event.shiftKey ? -1 : 1)];
    if (!next) return;
    set({ selected: next.id });
    startRenaming(next.id);
  };
}

function drawRows() {
  const nodes = state.scheme.landmarks.map(({ id, name }, index) => {
    if (!rows.has(id)) rows.set(id, newRow(id));
    const [, number, text] = rows.get(id).children;
    number.textContent = numberOf(name, index) === name ? "" : index + 1;
    text.textContent = rows.get(id).title = name;
    return rows.get(id);
  });
  const shown = $("landmarks").children;
  if (nodes.length !== shown.length || nodes.some((node, index) => node !== shown[index]))
    $("landmarks").replaceChildren(...nodes);
}

function newRow(id) {
  const handlers = { onclick: () => chooseLandmark(id), ondblclick: () => startRenaming(id) };
  const cells = ["number", "name", "tag"].map((kind) => element("span", { class: kind }));
  return element("li", { role: "option", ...handlers }, markSign(null), ...cells);
}

function drawMarks() {
  const [{ points }, chosen] = [activeShape(), current()];
  for (const { id } of state.scheme.landmarks) {
    const [row, mark, tag] = [rows.get(id), points[id]?.mark ?? "", tagOf(points[id], id === chosen)];
    // Only what has changed, since this runs at each step of a drag.
    if (row.dataset.mark !== mark) {
      row.firstChild.replaceWith(markSign(mark));
      row.dataset.mark = mark;
    }
    if (row.ariaSelected !== String(id === chosen)) row.ariaSelected = id === chosen;
    if (row.lastChild.textContent !== tag) row.lastChild.textContent = tag;
  }
}

function tagOf(point, isChosen) {
  if (!point) return isChosen ? "next" : "";
  if (point.mark === "hidden") return hasPosition(point) ? "hidden" : "not in view";
  return point.mark === "doubtful" ? "look" : "";
}

function drawObjects() {
  const chip = (_, object) =>
    button(object + 1, () => chooseObject(object), {
      "aria-pressed": object === state.object,
      "aria-label": `Object ${object + 1}`,
    });
  $("objects").replaceChildren(...(shapes().length > 1 ? shapes().map(chip) : []));
}

// Binding the commands to their buttons and keys.

import { nudge } from "./actions/points.js";
import { held, isPressed } from "./canvas/pointer.js";
import { pan } from "./canvas/view.js";
import { COMMANDS, GESTURES, GROUPS } from "./commands.js";
import { $, element } from "./core/dom.js";
import { toast } from "./core/notices.js";
import { changed, onChange, set, state } from "./core/state.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN = 60; // screen pixels for an arrow key, when no point is selected
const BY_KEY = new Map(
  Object.values(COMMANDS).flatMap((command) => (command.keys ?? []).map((key) => [key, command])),
);

export function startControls() {
  const buttons = [...document.querySelectorAll("[data-command]")].map((node) => [
    node,
    COMMANDS[node.dataset.command],
  ]);
  for (const [node, command] of buttons) {
    node.title = command.title + (command.keys ? ` (${shown(command.keys[0])})` : "");
    node.onclick = () => run(command);
  }
  for (const node of document.querySelectorAll("[data-close]"))
    node.onclick = () => node.closest("dialog").close();
  onChange(() => {
    for (const [node, command] of buttons) {
      // Not while an image loads, or they would all flicker.
      if (!state.isLoading) node.disabled = !(command.when?.() ?? true);
      if (command.isOn) node.setAttribute("aria-pressed", Boolean(command.isOn()));
    }
  });
  // A clicked button does not keep the focus, or Enter would press it again.
  addEventListener("click", (event) => {
    if (event.detail && document.activeElement.matches("button:not(dialog *)")) $("canvas").focus();
  });
  for (const dialog of document.querySelectorAll("dialog"))
    dialog.addEventListener("close", () => $("canvas").focus());
  addEventListener("keydown", onKeyDown);
  addEventListener("keyup", (event) => hold(event.key, false));
  addEventListener("blur", () => [" ", "u"].forEach((key) => hold(key, false)));
  fillHelp();
}

async function run(command) {
  if (isPressed() || !(command.when ? command.when() : true)) return;
  try {
    await command.run();
  } catch (error) {
    toast(error.message);
    if (error.status === undefined) throw error; // a fault of the page's own
  } finally {
    changed();
  }
}

function onKeyDown(event) {
  // A control keeps the keys that work it.
  if (event.target.closest("dialog, textarea, input:not([type=checkbox], [type=range])")) return;
  if (event.target.closest("button, select, input") && ["Enter", " "].includes(event.key)) return;
  if (event.target.closest("select, input") && event.key in ARROWS) return;
  const command = BY_KEY.get(nameOf(event));
  if (command) {
    if (command.repeats || !event.repeat) run(command);
  } else if (event.ctrlKey || event.metaKey) {
    if (nameOf(event) !== "Ctrl+S") return;
    toast("Each change is saved as you make it.");
  } else if (event.key in ARROWS) {
    const [[x, y], length] = [ARROWS[event.key], event.altKey ? 0.1 : event.shiftKey ? 10 : 1];
    if (state.selected === null) pan(-PAN * x, -PAN * y);
    else if (!isPressed()) nudge(length * x, length * y);
  } else if (!hold(event.key, true) && event.key !== "Alt") {
    return;
  }
  event.preventDefault();
}

function hold(key, isDown) {
  if (key === " ") held.space = isDown;
  if (key.toLowerCase() === "u") set({ arePointsShown: !isDown });
  return [" ", "u"].includes(key.toLowerCase());
}

// Such as "Ctrl+Shift+Z". On a keyboard with another alphabet, a letter goes by its place.
function nameOf({ key, code, ctrlKey, metaKey, shiftKey, altKey }) {
  const latin = /^\p{L}$/u.test(key) && !/[a-z]/i.test(key) && code.startsWith("Key") ? code.slice(3) : key;
  const isLetter = /^[a-z]$/i.test(latin);
  const modifiers = [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && isLetter && "Shift"];
  return [...modifiers.filter(Boolean), isLetter ? latin.toUpperCase() : latin].join("+");
}

const shown = (key) =>
  (navigator.platform.startsWith("Mac") ? key.replace("Ctrl+", "⌘") : key).replace("Escape", "Esc");

function fillHelp() {
  const line = ([title, keys]) =>
    element(
      "p",
      {},
      element("span", {}, title),
      element("span", {}, ...keys.map((key) => element("kbd", {}, shown(key)))),
    );
  const keyed = (group) =>
    Object.values(group)
      .filter(({ keys }) => keys)
      .map(({ title, keys }) => [title, keys]);
  const sections = [
    ["Mouse", Object.entries(GESTURES)],
    ...Object.entries(GROUPS).map(([name, group]) => [name, keyed(group)]),
  ];
  $("help").append(
    ...sections.map(([name, lines]) => element("div", {}, element("h3", {}, name), ...lines.map(line))),
  );
}

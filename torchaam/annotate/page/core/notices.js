// Telling the person: a notice stays until it is dealt with, and a toast passes.

import { $, button, element } from "./dom.js";

const TOAST_MS = 4500;
const shown = new Map();
const dismissed = new Set();
let toastTimer;

// `kind` is "info", "warning" or "fault". A fault cannot be dismissed, unless it has `isPast`.
export function notice(key, text, { kind = "info", actions = {}, isPast = false } = {}) {
  if (shown.get(key)?.text === text || dismissed.has(key + text)) return;
  withdraw(key);
  const buttons = Object.entries(actions).map(([title, action]) => button(title, action));
  const dismiss = () => {
    if (!isPast) dismissed.add(key + text);
    withdraw(key);
  };
  if (kind !== "fault" || isPast) buttons.push(button("OK", dismiss));
  const role = kind === "fault" ? "alert" : "status";
  const node = element("div", { class: `notice ${kind}`, role }, element("p", {}, text), ...buttons);
  shown.set(key, { text, node });
  $("notices")[kind === "fault" ? "prepend" : "append"](node);
}

export function withdraw(key) {
  shown.get(key)?.node.remove();
  shown.delete(key);
}

export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: !text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), TOAST_MS);
}

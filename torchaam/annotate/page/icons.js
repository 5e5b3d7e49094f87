// The buttons' icons, as paths on a square of 16.

import { svgElement } from "./core/dom.js";

const PATHS = {
  select: "M4 2v11l3-3 2 4 2-1-2-4h4z",
  add: "M8 1.5v4M8 10.5v4M1.5 8h4M10.5 8h4M8 8h.01",
  line: "M4.5 11.5l7-7M2 12.5a1.5 1.5 0 1 0 3 0 1.5 1.5 0 1 0-3 0M11 3.5a1.5 1.5 0 1 0 3 0 1.5 1.5 0 1 0-3 0",
  curve: "M2 13C3 2 8 2 8.5 8S13 13 14 3",
  ruler: "M1.5 5h13v6h-13zM4.5 5v2.5M8 5v3.5M11.5 5v2.5",
  undo: "M5.5 3l-3 3 3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H7",
  redo: "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 0 0 0 7h3",
  image: "M2 3h12v10H2zM2 11l4-4 3 3 2-1.5 3 2.5",
  object: "M2 5V2h3M11 2h3v3M14 11v3h-3M5 14H2v-3M6 8a2 2 0 1 0 4 0 2 2 0 1 0-4 0",
  loupe: "M2 6.5a4.5 4.5 0 1 0 9 0 4.5 4.5 0 1 0-9 0M10 10l4 4",
  captions: "M3 5V3h10v2M8 3v10M6 13h4",
  tone: "M2 8a6 6 0 1 0 12 0A6 6 0 1 0 2 8M8 2v12M10 3v10M12 4.5v7",
  export: "M8 10V2M5 5l3-3 3 3M2.5 10v3.5h11V10",
  help: "M5.5 5.5a2.5 2.5 0 1 1 3.6 2.2C8.3 8.1 8 8.7 8 9.7M8 13h.01",
  rescan: "M13 8a5 5 0 1 1-1.5-3.5L13 6M13 2.5V6H9.5",
  previous: "M10 3L5 8l5 5",
  following: "M6 3l5 5-5 5",
  up: "M4 10l4-4 4 4",
  down: "M4 6l4 4 4-4",
  remove: "M3 4.5h10M6 4.5v-2h4v2M4.5 4.5l.5 9h6l.5-9",
};

export function addIcons() {
  for (const node of document.querySelectorAll("[data-icon]")) {
    const path = svgElement("path", { d: PATHS[node.dataset.icon] });
    node.prepend(svgElement("svg", { viewBox: "0 0 16 16", "aria-hidden": true }, path));
  }
}

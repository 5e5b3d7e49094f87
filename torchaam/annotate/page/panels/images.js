// The list of images. Only the rows in view exist, so its length does not matter.

import { open } from "../actions/images.js";
import { $, element } from "../core/dom.js";
import { FILTERS, counts, listInputs, listed, statusInputs, statusOf } from "../core/listing.js";
import { isStuck, waitingFor } from "../core/saving.js";
import { set, state, watch } from "../core/state.js";

const ROW = 24; // pixels, as in layout.css
const STATUSES = {
  new: ["·", ""],
  suggested: ["○", "suggested"],
  doubtful: ["◇", "doubtful"],
  draft: ["◐", "unfinished"],
  done: ["●", "done"],
  suspect: ["▲", "check"],
  skipped: ["–", "skipped"],
  unreadable: ["×", "unreadable"],
};

export function startImageList() {
  $("filter").append(...Object.keys(FILTERS).map((value) => element("option", { value })));
  for (const id of ["filter", "order"]) {
    $(id).onchange = () => {
      set({ [id]: $(id).value, next: null });
      $("canvas").focus();
    };
  }
  $("search").oninput = () => set({ search: $("search").value });
  $("search").onkeydown = (event) => {
    if (event.key === "Enter" && listed().length) open(listed()[0]);
    if (["Enter", "Escape"].includes(event.key)) $("canvas").focus();
  };
  $("images").onscroll = drawRows;
  // On the press, since the rows may be drawn anew before the button is released.
  $("images").onpointerdown = (event) => {
    const row = event.target.closest("[role=option]");
    if (row && event.button === 0) open(listed()[row.dataset.place]);
  };
  new ResizeObserver(() => state.news && drawRows()).observe($("images"));
  watch(() => [...statusInputs(), state.filter], drawCounts);
  watch(() => [...listInputs(), state.image?.name, state.next, isStuck()], drawRows);
  watch(() => [state.image?.name, state.filter, state.search], scrollToOpen);
}

function drawCounts() {
  const total = counts();
  $("progress").textContent = `${total.done.toLocaleString("en")} of ${total.all.toLocaleString("en")} done`;
  for (const option of $("filter").options) {
    const text = `${FILTERS[option.value].title} (${total[option.value].toLocaleString("en")})`;
    if (option.text !== text) option.text = text;
  }
  $("filter").value = state.filter;
}

function drawRows() {
  const [names, { scrollTop, clientHeight }] = [listed(), $("images")];
  const first = Math.min(Math.floor(scrollTop / ROW), Math.max(0, names.length - 1));
  $("image-rows").style.height = `${names.length * ROW}px`;
  const skipped = folderLength();
  const inView = names.slice(first, first + Math.ceil(clientHeight / ROW) + 1);
  $("image-rows").replaceChildren(...inView.map((name, index) => row(name, first + index, skipped)));
}

function row(name, place, skipped) {
  const [status, isNext] = [statusOf(name), name === state.next];
  const [sign, word] = isStuck() && waitingFor(name) ? ["!", "not saved"] : STATUSES[status];
  const node = element(
    "div",
    {
      role: "option",
      "aria-selected": name === state.image?.name,
      title: name,
      "data-place": place,
      "data-status": status,
    },
    element("span", { class: `sign ${status}`, "aria-hidden": true }, sign),
    element("span", { class: "name" }, element("bdi", { dir: "ltr" }, name.slice(skipped))),
    element("span", { class: isNext ? "tag next" : "tag" }, isNext ? "next" : word),
  );
  node.style.top = `${place * ROW}px`;
  return node;
}

// A folder that all the images lie in, such as that of a video's frames, tells nothing.
function folderLength() {
  const { images } = state.project;
  const folder = images[0].slice(0, images[0].lastIndexOf("/") + 1);
  return folder && images.every((name) => name.startsWith(folder)) ? folder.length : 0;
}

function scrollToOpen() {
  const [top, list] = [listed().indexOf(state.image?.name) * ROW, $("images")];
  if (top < list.scrollTop || top + ROW > list.scrollTop + list.clientHeight)
    list.scrollTop = top - list.clientHeight / 2;
}

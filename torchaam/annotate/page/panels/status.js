// The words around the image: what to do now, what is open, and whether all is saved.

import { view } from "../canvas/view.js";
import { $, counted } from "../core/dom.js";
import { notice, withdraw } from "../core/notices.js";
import { isStuck, saving, unsavedCount } from "../core/saving.js";
import { onChange, state, watch } from "../core/state.js";
import { activeTool } from "../tools/tools.js";

export function startStatus() {
  $("title").textContent = state.project.title;
  $("title").title = state.project.labels;
  document.title = `${state.project.title} – torchaam label`;
  onChange(drawImage);
  onChange(drawSaved);
  watch(() => [state.image?.name, state.news.mistakes], drawMistake);
}

function drawImage() {
  const { image } = state;
  $("blank").hidden = !image?.problem;
  $("blank").textContent = image?.problem ? `${image.name} cannot be read\n${image.problem}` : "";
  const size = image?.size && `${image.size[1]} × ${image.size[0]}   ${Math.round(100 * view.frame.scale)} %`;
  $("caption").textContent = image?.picture ? `${image.name}   ${size}` : "";
  $("hint").replaceChildren(
    ...(image?.contents ? activeTool().hint() : image ? ["Skip goes on to the next image."] : []),
  );
}

function drawSaved() {
  const count = unsavedCount();
  const text = isStuck()
    ? `${counted(count, "change")} not saved`
    : count || state.isDragging
      ? "Saving…"
      : "✓ Saved";
  if ($("saved").textContent !== text) $("saved").textContent = text;
  $("saved").classList.toggle("fault", isStuck());
  if (!(count && saving.fault)) return withdraw("disk");
  const words = `Your latest changes cannot be saved: ${saving.fault}. Earlier labels are safe. This page keeps trying.`;
  return notice("disk", words, { kind: "fault" });
}

function drawMistake() {
  const mistake = state.news.mistakes.find(({ image }) => image === state.image?.name);
  if (!mistake) return withdraw("mistake");
  const words = `A possible mistake: ${mistake.reason}. Correct it, or accept the image again if it is right.`;
  return notice("mistake", words, { kind: "warning", isPast: true });
}

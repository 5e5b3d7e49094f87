// The dialog that fits the remaining images, and saves the model and the results.

import { $, counted, element } from "../core/dom.js";
import { counts } from "../core/listing.js";
import { unsavedCount } from "../core/saving.js";
import { call } from "../core/server.js";
import { changed, state, watch } from "../core/state.js";

const TITLES = {
  pts: ".pts files",
  tps: "TPS",
  dlib: "dlib XML",
  coco: "COCO",
  deeplabcut: "DeepLabCut",
  onnx: "The model as ONNX",
};
let refusal = "";

export function startExport() {
  const box = (value) =>
    element("label", {}, element("input", { type: "checkbox", value }), ` ${TITLES[value] ?? value}`);
  $("formats").append(...state.project.formats.filter((format) => format !== "csv").map(box));
  $("labels-path").textContent = state.project.labels;
  $("export-dialog").querySelector("form").onsubmit = begin;
  $("export-stop").onclick = () => call("cancel_export");
  watch(() => [state.news, refusal, unsavedCount(), $("export-dialog").open], draw);
}

export function showExport() {
  $("export-dialog").showModal();
  changed();
}

async function begin(event) {
  event.preventDefault();
  const formats = [...$("formats").querySelectorAll(":checked")].map((box) => box.value);
  const request = call("export", {
    formats,
    fit_rest: $("fit-rest").checked,
    measures: $("measures").checked,
  });
  refusal = await request.then(
    () => "",
    (error) => error.message,
  );
  changed();
}

function draw() {
  if (!$("export-dialog").open) return;
  const { export: outcome, activity } = state.news;
  const isRunning = outcome?.state === "running";
  const { all, done, skipped } = counts();
  $("fit-rest-text").textContent =
    `Fit the other ${counted(all - done - skipped, "image")}${skipped ? ", less the skipped ones" : ""}`;
  $("export-start").disabled = isRunning || unsavedCount() > 0;
  $("export-stop").hidden = $("export-progress").hidden = !isRunning;
  if (isRunning && activity?.[2]) $("export-progress").value = activity[1] / activity[2];
  else $("export-progress").removeAttribute("value");
  const lines = describe(outcome, activity);
  // Left alone while it says the same, so that the folder's name can be selected and copied.
  if (lines.map((line) => line.textContent).join("") !== $("export-state").textContent)
    $("export-state").replaceChildren(...lines);
}

function describe(outcome, activity) {
  const problem = refusal || outcome?.problem;
  if (problem) return [element("p", { class: "fault" }, `The export failed: ${problem}`)];
  if (!outcome) return [];
  if (outcome.state === "running") return [element("p", {}, `${activity?.[0] || "Starting"}…`)];
  const { labelled, fitted, doubtful, unreadable, folder, files } = outcome;
  const doubts = doubtful
    ? ` ${doubtful.toLocaleString("en")} of those are doubtful, and marked with ok = 0.`
    : "";
  const unread = unreadable ? ` ${counted(unreadable, "image")} could not be read.` : "";
  return [
    element(
      "p",
      {},
      `Saved ${counted(labelled, "labelled object")} and ${counted(fitted, "fitted one")}.${doubts}${unread}`,
    ),
    element("p", {}, "In ", element("code", {}, folder)),
    element("p", { class: "quiet" }, files.join(", ")),
  ];
}

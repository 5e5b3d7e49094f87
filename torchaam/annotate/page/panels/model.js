// How the model is doing: what it is busy with, its held-out error, and whether more labels still help.

import { open } from "../actions/images.js";
import { $, counted, element, svgElement } from "../core/dom.js";
import { counts } from "../core/listing.js";
import { set, state, watch } from "../core/state.js";

const LEVELLED = 0.93; // of the error with half as many images; a smaller gain is within its noise
const ENOUGH_TO_TELL = 12; // images
const CHART = { left: 4, right: 210, top: 12, bottom: 62 };

export function startModelPanel() {
  $("mistakes").onclick = () => {
    set({ filter: "suspect", search: "" });
    $("search").value = "";
    open(state.news.mistakes[0].image);
  };
  watch(() => [state.news], draw);
}

function draw() {
  const { activity, errors, mistakes, problem, object_size: size } = state.news;
  const [what, done, total] = activity ?? [];
  $("activity").textContent = activity
    ? `${what}${total > 100 ? ` ${Math.floor((100 * done) / total)} %` : "…"}`
    : "Up to date";
  const history = counts().done || counts().draft ? errors : [];
  const error = history.at(-1)?.[1];
  const pixels = size ? ` (${Number((error * size).toPrecision(2))} px)` : "";
  $("error").hidden = !error;
  $("error").title =
    "The mean error on labelled images that the model was not shown, in % of the object's size";
  if (error) $("error").replaceChildren("Held-out error ", element("b", {}, `${percent(error)} %`), pixels);
  $("chart").toggleAttribute("hidden", history.length < 2);
  if (history.length > 1) drawChart(history);
  $("advice").textContent = problem ? `Training failed: ${problem}` : advice(history);
  $("advice").classList.toggle("fault", Boolean(problem));
  $("mistakes").hidden = !mistakes.length;
  $("mistakes").textContent = `▲ Review ${counted(counts().suspect, "possible mistake")}`;
}

const percent = (error) => Number((100 * error).toPrecision(2));

function advice(history) {
  const { model } = state.news;
  if (!model) return "It learns from each image that you accept, from the very first.";
  if (!model.images) return "Your checkpoint suggests, until your labels have taught a better model.";
  const learnt = `Learnt from ${counted(model.images, "image")}.`;
  if (!history.length) return `${learnt} From the second on, its error shows here.`;
  const [count] = history.at(-1);
  const near = (middle) =>
    history.filter(([each]) => Math.abs(each - middle) <= Math.max(1, middle / 8)).map(([, error]) => error);
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const ratio = mean(near(count)) / mean(near(count / 2));
  if (count < ENOUGH_TO_TELL || Number.isNaN(ratio)) return `${learnt} Go on until the error levels off.`;
  if (ratio < LEVELLED) return `${learnt} The error is still falling, so more labels will help.`;
  return `${learnt} The error has levelled off. If it is small enough, Export fits the rest.`;
}

function drawChart(history) {
  const { left, right, top, bottom } = CHART;
  const [[first], [last]] = [history[0], history.at(-1)];
  const highest = Math.max(...history.map(([, error]) => error));
  const points = history.map(([count, error]) => [
    left + ((right - left) * (count - first)) / (last - first),
    bottom - ((bottom - top) * error) / highest,
  ]);
  const text = (x, y, anchor, words) => svgElement("text", { x, y, "text-anchor": anchor }, words);
  $("chart").replaceChildren(
    svgElement("path", { class: "axis", d: `M${left} ${top}H${right}M${left} ${bottom}H${right}` }),
    svgElement("polyline", { class: "curve", points: points.join(" ") }),
    svgElement("circle", { cx: points.at(-1)[0], cy: points.at(-1)[1], r: 2.5 }),
    text(right, top - 3, "end", `${percent(highest)} %`),
    text(left, bottom + 12, "start", String(first)),
    text(right, bottom + 12, "end", counted(last, "image")),
  );
}

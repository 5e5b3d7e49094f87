// Asking the server how things stand, and taking over what the model or another tab has changed.

import { open } from "./actions/images.js";
import { isPressed } from "./canvas/pointer.js";
import { fit, view } from "./canvas/view.js";
import { counted } from "./core/dom.js";
import { forgetSteps } from "./core/editing.js";
import { notice, toast, withdraw } from "./core/notices.js";
import { SCHEME, TAB, revisions, saving, unsavedCount, waitingFor } from "./core/saving.js";
import { call } from "./core/server.js";
import { shapes } from "./core/shapes.js";
import { set, state } from "./core/state.js";

const [EVERY_MS, SOON_MS] = [300, 100]; // the second while a model is about to come
// A newer model replaces suggestions only so soon after an image opens: later, the person has judged them.
// And only while it has so few images, since one more then makes it clearly better.
const [UNSEEN_MS, FEW] = [3000, 10];
let [shownNotes, lastText] = [0, ""];

export async function loadProject() {
  const project = await call("project");
  set({ project: { ...project, places: new Map(project.images.map((name, place) => [name, place])) } });
}

export function startNews() {
  saving.onSaved = (key, problem) => problem && onNotAccepted(key, problem);
  saving.onDropped = (key) => {
    forgetSteps(key);
    if (key === SCHEME) revisions.set(SCHEME, -1);
    else if (key === state.image?.name) open(key);
    state.news.revision = null;
  };
  addEventListener("pagehide", () => navigator.sendBeacon("call/leave", JSON.stringify({ tab: TAB })));
  const again = () =>
    setTimeout(() => fetchNews().catch(onCutOff).finally(again), state.news.is_learning ? SOON_MS : EVERY_MS);
  again();
}

export async function fetchNews() {
  const saved = [...state.ownStatuses].filter(([name]) => !waitingFor(name));
  const fresh = await call("news", {
    tab: TAB,
    revision: state.news?.revision ?? null,
    image: state.image?.name ?? null,
  });
  if (fresh.listing !== state.project.listing) {
    await loadProject();
    if (state.image && !state.project.places.has(state.image.name)) open(state.project.images[0]);
  }
  const settled = saved.filter(
    ([name, status]) => !waitingFor(name) && state.ownStatuses.get(name) === status,
  );
  if (settled.length)
    state.ownStatuses = new Map(
      [...state.ownStatuses].filter(([name]) => !settled.some(([each]) => each === name)),
    );
  const text = JSON.stringify(fresh);
  if (text !== lastText || state.isCutOff) set({ news: { ...state.news, ...fresh }, isCutOff: false });
  lastText = text;
  withdraw("server");
  tell(state.news);
  if (state.isLoading || isPressed()) return;
  takeOverChanges(state.news);
  await renewSuggestions(state.news);
}

function takeOverChanges({ scheme, image }) {
  const isNewer = (key, revision) => !waitingFor(key) && revision > (revisions.get(key) ?? -1);
  if (!state.scheme || isNewer(SCHEME, scheme.revision)) {
    revisions.set(SCHEME, scheme.revision);
    forgetSteps(SCHEME);
    set({ scheme, selected: null, isArmed: false });
  }
  if (state.image?.contents && image.name === state.image.name && isNewer(image.name, image.revision)) {
    forgetSteps(image.name);
    toast("This image was changed in another tab, and is shown as it is now.");
    open(image.name);
  }
}

async function renewSuggestions({ model }) {
  const { image } = state;
  if (!image?.contents?.isFresh || !model || model.id === image.model || state.tool !== "select") return;
  const isUnseen = () =>
    performance.now() - image.openedAt < UNSEEN_MS && !view.isMoved && state.selected === null;
  if (shapes().length && !(model.images <= FEW && isUnseen())) return;
  const { contents } = image;
  image.model = model.id;
  const answer = await call("image", { name: image.name });
  if (state.image !== image || image.contents !== contents || isPressed() || !answer.shapes) return;
  image.contents = { ...contents, shapes: answer.shapes };
  set({ object: 0 });
  if (!view.isMoved) fit();
}

function tell({ notes, tabs, missing }) {
  for (; shownNotes < notes.length; shownNotes++) notice(`note ${shownNotes}`, notes[shownNotes]);
  if (tabs < 2) withdraw("tabs");
  else
    notice(
      "tabs",
      "This project is open in another tab too. Each shows the other's changes, and none overwrites them unasked.",
    );
  if (!missing.count) return withdraw("missing");
  const words =
    `${counted(missing.count, "labelled image")} gone or changed (${missing.names}). ` +
    "The labels are kept aside, and return if the files do.";
  const actions = missing.are_replaced ? { "Same pictures: use the labels": keepReplaced } : {};
  return notice("missing", words, { kind: "warning", actions });
}

const keepReplaced = () => call("keep_replaced").catch((error) => toast(error.message));

function onNotAccepted(name, problem) {
  forgetSteps(name);
  const show = () => {
    withdraw("draft");
    open(name);
  };
  const words = `An object in ${name} is kept as a draft, and not as a label: ${problem}.`;
  notice("draft", words, {
    kind: "warning",
    isPast: true,
    actions: name === state.image.name ? {} : { Show: show },
  });
  if (name === state.image.name && !isPressed()) open(name);
}

function onCutOff(error) {
  if (error.status === undefined) throw error; // a fault of the page's own
  const kept = unsavedCount()
    ? "Changes that are not saved yet are kept in this browser, and the new page will save them."
    : "All your changes are saved.";
  set({ isCutOff: true });
  notice(
    "server",
    `The server has stopped. Run torchaam label again, and open the address that it prints. ${kept}`,
    { kind: "fault" },
  );
}

import { open, startImages } from "./actions/images.js";
import { startPointer } from "./canvas/pointer.js";
import { startStage } from "./canvas/stage.js";
import { startControls } from "./controls.js";
import { $ } from "./core/dom.js";
import { notice } from "./core/notices.js";
import { SCHEME, sendLeftovers, waitingFor } from "./core/saving.js";
import { set, state } from "./core/state.js";
import { addIcons } from "./icons.js";
import { fetchNews, loadProject, startNews } from "./news.js";
import { startExport } from "./panels/export.js";
import { startImageList } from "./panels/images.js";
import { startLandmarkList } from "./panels/landmarks.js";
import { startModelPanel } from "./panels/model.js";
import { startReference } from "./panels/reference.js";
import { startStatus } from "./panels/status.js";
import { startTonePanel } from "./panels/tone.js";
import { startTools } from "./tools/tools.js";

const PARTS = [
  ...[startImages, startTools, startStage, startPointer, startControls, startStatus, startImageList],
  ...[startLandmarkList, startReference, startModelPanel, startTonePanel, startExport, startNews],
];

addIcons();
try {
  await loadProject();
  await sendLeftovers();
  state.scheme = waitingFor(SCHEME)?.scheme ?? null;
  await fetchNews();
  PARTS.forEach((start) => start());
  set({ tool: state.scheme.landmarks.length ? "select" : "add" });
  await open(state.project.last_draft ?? state.news.upcoming[0] ?? state.project.images[0]);
  $("canvas").focus();
} catch (error) {
  notice("start", `The project cannot be shown: ${error.message}`, { kind: "fault" });
  throw error;
}

// Changes wait here until the server says that they are on the disk. Meanwhile the browser keeps a copy,
// which the project's next page sends if this one is closed first.

import { notice, withdraw } from "./notices.js";
import { CONFLICT, FORBIDDEN, NOT_WRITTEN, UNREACHABLE, call } from "./server.js";
import { changed, state } from "./state.js";

export const SCHEME = ""; // its key here, which no image has
export const TAB = crypto.randomUUID();
export const revisions = new Map(); // by key: the saved version that this page's changes are made to
export const saving = { fault: "", onSaved() {}, onDropped() {} };

const RETRY_MS = 1500;
const waiting = new Map(); // by key: { values, isInConflict }
let isSending = false;

export const waitingFor = (key) => waiting.get(key)?.values;

export const unsavedCount = () => waiting.size;

export function isStuck() {
  const isInConflict = [...waiting.values()].some((item) => item.isInConflict);
  return waiting.size > 0 && (Boolean(saving.fault) || state.isCutOff || isInConflict);
}

export function save(key, values) {
  waiting.set(key, { values, isInConflict: waiting.get(key)?.isInConflict });
  keepCopy();
  send();
}

// Resolves once the change is saved, or has failed to be for now.
export async function whenSaved(key) {
  while (waiting.has(key) && isSending) await new Promise((resolve) => setTimeout(resolve, 10));
}

export function sendLeftovers() {
  for (const name of Object.keys(storage() ?? {}).filter((each) => each.startsWith(prefix()))) {
    for (const [key, revision, values] of JSON.parse(storage().getItem(name))) {
      revisions.set(key, revision);
      waiting.set(key, { values });
    }
    storage().removeItem(name);
  }
  if (waiting.size)
    notice("leftovers", "An earlier page had changes that were not saved. They are taken over.");
  keepCopy();
  return send();
}

async function send() {
  if (isSending) return;
  isSending = true;
  for (let key = nextKey(); key !== undefined; key = nextKey()) {
    const item = waiting.get(key);
    try {
      const revision = revisions.has(key) ? revisions.get(key) : 0;
      const answer = await call(key === SCHEME ? "save_scheme" : "save", { ...item.values, revision });
      revisions.set(key, answer.revision);
      if (waiting.get(key) === item) waiting.delete(key);
      saving.fault = "";
      saving.onSaved(key, answer.problem);
    } catch (error) {
      if (!isSettledBy(key, error)) break;
    }
    keepCopy();
  }
  isSending = false;
  changed();
}

// The landmarks go first, since the points belong to them.
function nextKey() {
  const keys = [...waiting.keys()].filter((key) => !waiting.get(key).isInConflict);
  return keys.includes(SCHEME) ? SCHEME : keys[0];
}

function isSettledBy(key, error) {
  if (error.status === CONFLICT) {
    waiting.get(key).isInConflict = true;
    const actions = {
      "Keep mine": () => resolve(key, true),
      "Take the other tab's": () => resolve(key, false),
    };
    notice(`conflict${key}`, `${error.message}, so your change is not saved yet.`, {
      kind: "fault",
      actions,
    });
    return true;
  }
  if ([UNREACHABLE, FORBIDDEN, NOT_WRITTEN, 500].includes(error.status)) {
    saving.fault = error.status >= 500 ? error.message : "";
    setTimeout(send, RETRY_MS);
    return false;
  }
  notice(`refused${key}`, `This change was not saved. ${error.message}`, { kind: "fault", isPast: true });
  drop(key);
  return true;
}

function resolve(key, keepsOwn) {
  withdraw(`conflict${key}`);
  if (!keepsOwn) return drop(key);
  revisions.set(key, null); // whichever is there
  waiting.get(key).isInConflict = false;
  return send();
}

function drop(key) {
  waiting.delete(key);
  keepCopy();
  saving.onDropped(key);
}

const prefix = () => `torchaam ${JSON.stringify(state.project.labels)} `;

function storage() {
  try {
    return localStorage;
  } catch {
    return null; // the browser forbids it
  }
}

function keepCopy() {
  const items = [...waiting].map(([key, { values }]) => [key, revisions.get(key) ?? 0, values]);
  try {
    if (items.length) storage()?.setItem(prefix() + TAB, JSON.stringify(items));
    else storage()?.removeItem(prefix() + TAB);
  } catch {
    // The browser has no room either. Closing the page then asks first, as it always does.
  }
  changed();
}

addEventListener("beforeunload", (event) => waiting.size && event.preventDefault());

// All that the page knows. Whoever changes it calls `changed`, and the panels draw themselves again.

export const state = {
  project: null, // what does not change while the list of images is the same
  news: null, // the server's latest word on the model and the images
  scheme: null, // landmarks, lines and curves
  image: null, // the open one: name, size, fingerprint, picture, and its `contents`
  isLoading: false,
  isDragging: false,
  isCutOff: false, // from the server
  object: 0, // which of the image's shapes is worked on
  selected: null, // a landmark's id
  isArmed: false, // whether a click puts the selected landmark there
  tool: "select",
  pointer: null, // in the image's pixels
  nudgedAt: 0,
  captions: "numbers",
  hasLoupe: true,
  arePointsShown: true,
  followers: true, // whether the other points follow a moved one
  filter: "all",
  search: "",
  order: "useful",
  next: null, // the image that Accept leads to
  ownStatuses: new Map(), // of images that were changed here, until the server's news includes that
};

const listeners = [];
let isDue = false;

export const onChange = (listener) => listeners.push(listener);

// Calls `draw` only when one of the values that `inputs` lists is no longer the same.
export function watch(inputs, draw) {
  let last = [];
  onChange(() => {
    const now = inputs();
    if (now.some((value, index) => value !== last[index])) draw();
    last = now;
  });
}

export function changed() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    if (state.news) listeners.forEach((listener) => listener());
  });
}

export function set(values) {
  Object.assign(state, values);
  changed();
}

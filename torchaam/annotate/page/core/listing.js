// The images' statuses, which of them are listed, and which comes next.

import { state } from "./state.js";

const AS_GOOD = 3; // the first few of the ranking are taken as equally useful
const TO_DO = ["new", "suggested", "doubtful", "draft"];

export const FILTERS = {
  all: { title: "All" },
  todo: { title: "To do", statuses: TO_DO },
  doubtful: { title: "Doubtful", statuses: ["doubtful"] },
  draft: { title: "Unfinished", statuses: ["draft"] },
  done: { title: "Done", statuses: ["done", "suspect"] },
  suspect: { title: "Possible mistakes", statuses: ["suspect"] },
  skipped: { title: "Skipped", statuses: ["skipped"] },
  unreadable: { title: "Unreadable", statuses: ["unreadable"] },
};

export const statusInputs = () => [state.project, state.news.statuses, state.ownStatuses];

export const listInputs = () => [...statusInputs(), state.filter, state.search];

export function statusOf(name) {
  const { project, news, ownStatuses } = state;
  return ownStatuses.get(name) ?? project.statuses[news.statuses[project.places.get(name)]];
}

export const counts = remembered(statusInputs, () => {
  const byStatus = Object.fromEntries(state.project.statuses.map((status) => [status, 0]));
  for (const name of state.project.images) byStatus[statusOf(name)] += 1;
  const total = ({ statuses = state.project.statuses }) =>
    statuses.reduce((sum, each) => sum + byStatus[each], 0);
  return Object.fromEntries(Object.entries(FILTERS).map(([key, filter]) => [key, total(filter)]));
});

export const listed = remembered(listInputs, () => {
  const [{ statuses }, search] = [FILTERS[state.filter], state.search.toLowerCase()];
  const isListed = (name) =>
    (!statuses || statuses.includes(statusOf(name))) && name.toLowerCase().includes(search);
  return statuses || search ? state.project.images.filter(isListed) : state.project.images;
});

// The listed image before (-1) or after (1) the open one, which need not be listed itself.
export function neighbour(direction) {
  const { places } = state.project;
  const here = places.get(state.image?.name);
  if (direction < 0) return listed().findLast((name) => places.get(name) < here);
  return listed().find((name) => places.get(name) > here);
}

// The image that Accept leads to. It stays the same while it may, since it has been loaded ahead.
export function chooseNext() {
  const { places } = state.project;
  const isReview = !["all", "todo"].includes(state.filter);
  const isLeft = (name) => name !== state.image?.name && (isReview || TO_DO.includes(statusOf(name)));
  const left = listed().filter(isLeft);
  if (state.order === "useful" && state.filter !== "done") {
    const allowed = new Set(left);
    const best = state.news.upcoming.filter((name) => allowed.has(name)).slice(0, AS_GOOD);
    if (best.length) return best.includes(state.next) ? state.next : best[0];
  }
  return left.find((name) => places.get(name) > places.get(state.image?.name)) ?? left[0] ?? null;
}

function remembered(inputs, compute) {
  let [last, value] = [[], null];
  return () => {
    const now = inputs();
    if (now.some((each, index) => each !== last[index])) [last, value] = [now, compute()];
    return value;
  };
}

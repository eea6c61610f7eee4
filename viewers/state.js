// What the reader has chosen. Controls change it through update(); whatever shows it subscribes.

export const NO_FILTERS = Object.freeze({
  ranks: "", peer: "", tag: "", size: "", sizeTo: "",
  threads: true, states: true, regions: true, launches: true, streams: true, requests: true, arrows: true, path: true,
});

export const state = {
  tab: "timeline",
  part: "", // of the run, in the account: a phase, "step-N", or "" for all
  view: { start: 0, end: 1 }, // nanoseconds
  unfoldedRanks: new Set(),
  foldedHosts: new Set(),
  filters: NO_FILTERS,
  query: "",
  finding: null, // a position in the outline's findings
  selection: null, // an item: { rank, table, index }
  hover: null, // an item
  cursor: null, // the host or rank that Enter folds
  wait: null, // the longest wait for a root cause, while it is framed
  measure: null, // { start, end }
  theme: "light",
};

const listeners = [];

export function subscribe(keys, listener) {
  listeners.push({ keys, listener });
}

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, listener } of listeners) {
    if (keys.some((key) => changed.includes(key))) listener();
  }
}

// Sorts one rank's events into lanes. A lane is rows of bars that do not overlap, and a row is
//   planes: what to draw, bottom first, each { layers, thin, unlabelled }
//   targets: the layers that a pointer can pick, best first

import { requestTest } from "../data/filters.js";
import { PHASES, STRIP_KINDS, laneName, outline, threadName } from "../data/model.js";
import { Layer } from "./layer.js";
import { STATE_STYLES, STYLE, STYLES } from "./styles.js";

const MOST_ROWS = 96;
const MOST_NAMED_THREADS = 4;
const REQUEST_LANES = [["Receives", ["receive"]], ["Sends", ["send"]], ["Collectives", ["collective"]]];
const ROLE_STYLES = {
  post: STYLE.post, blocking: STYLE.blocking, wait: STYLE.completion, test: STYLE.completion, probe: STYLE.completion,
};
const OBSERVED_STYLES = PHASES.map((phase) => STYLE[phase]);
const INFERRED_STYLES = [STYLE.posted, STYLE.inferredStalled, STYLE.inferredMoving, STYLE.complete];

function groupRows(length, keyOf) {
  const groups = new Map();
  for (let row = 0; row < length; row++) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}

/** Each bar goes in the first row that is free, so a step's messages keep the order they were posted in. */
function pack({ start, end }, positions) {
  const rows = [];
  const busyUntil = [];
  let leftOut = 0;
  for (const position of positions) {
    let row = 0;
    while (row < rows.length && busyUntil[row] > start[position]) row++;
    if (row === MOST_ROWS) {
      leftOut++;
      continue;
    }
    (rows[row] ??= []).push(position);
    busyUntil[row] = end[position];
  }
  return { rows, leftOut };
}

function wholeTable(rank, table, styleOf) {
  const rows = new Int32Array(rank.tables[table].length).map((_, row) => row);
  return new Layer(rank, table, rows, styleOf);
}

const plainRow = (layer) => ({ planes: [{ layers: [layer] }], targets: [layer] });

const stripRows = new WeakMap();

/** The row beside a rank's name. Its last plane holds the hidden and exposed time. */
export function stripRow(rank) {
  if (!stripRows.has(rank)) {
    const { kind } = rank.tables.strip;
    const styles = STRIP_KINDS.map((name) => STYLE[name]);
    const compute = wholeTable(rank, "compute", () => STYLE.compute);
    const pauses = wholeTable(rank, "pauses", () => STYLE.paused);
    const strip = wholeTable(rank, "strip", (row) => styles[kind[row]]);
    const planes = [{ layers: [compute, pauses], unlabelled: true }, { layers: [strip] }];
    stripRows.set(rank, { planes, targets: [strip, compute, pauses], compute });
  }
  return stripRows.get(rank);
}

/** The time that may be compute or polling, as no layer or one. */
function unseenPolls(rank) {
  if (!outline.kinds_shown.includes("maybe_polling")) return [];
  const { kind, length } = rank.tables.strip;
  const rows = groupRows(length, (row) => STRIP_KINDS[kind[row]]).get("maybe_polling");
  return rows ? [new Layer(rank, "strip", rows, () => STYLE.maybe_polling)] : [];
}

function threadLane(rank, lane, positions) {
  const { role, start, end, idle, spin, held } = rank.tables.calls;
  const styles = outline.labels.calls.role.map((name) => ROLE_STYLES[name] ?? STYLE.local);
  // Folded polls may span far more compute than MPI, and must not look like one long call.
  const isSparse = (call) => 2 * (idle[call] - spin[call]) > end[call] - start[call];
  const styleOf = (call) => (outline.has_holds && held[call] ? STYLE.hold : isSparse(call) ? STYLE.polling : styles[role[call]]);
  const packed = pack(rank.tables.calls, positions);
  const rows = packed.rows.map((row) => plainRow(new Layer(rank, "calls", row, styleOf)));
  // Kernels and the threads' states have lanes of their own, which say whose the compute was.
  if (lane.main && rows.length && !rank.rows.work && !rank.rows.threads) {
    const between = [stripRow(rank).compute, ...unseenPolls(rank)];
    rows[0].planes[0].layers.unshift(...between);
    rows[0].targets.push(...between);
  }
  return { name: laneName(lane.id), kind: "threads", thread: lane.id, rows, leftOut: packed.leftOut };
}

function ofThread(title, rank, lane) {
  const alone = rank.lanes.filter((each) => each.kind === "thread").length === 1;
  return lane.kind === "thread" && (lane.main || alone) ? title : `${title}, ${lane.name}`;
}

function regionLanes(rank, lane, positions) {
  const { regions } = rank.tables;
  const { source, depth } = regions;
  return outline.labels.regions.source.map((sourceName, code) => {
    const sampled = sourceName === "sampled";
    const style = sampled ? STYLE.stack : STYLE.region;
    const chosen = positions.filter((row) => source[row] === code);
    const levels = [...groupRows(chosen.length, (i) => depth[chosen[i]])].sort(([a], [b]) => a - b);
    const packed = levels.map(([, members]) => pack(regions, members.map((i) => chosen[i])));
    const rows = packed.flatMap((level) => level.rows).map((row) => plainRow(new Layer(rank, "regions", row, () => style)));
    const name = ofThread(sampled ? "Stack" : "Regions", rank, lane);
    const leftOut = packed.reduce((sum, level) => sum + level.leftOut, 0);
    return { name, kind: "regions", thread: lane.id, rows, leftOut };
  });
}

function deviceCallLane(rank, lane, positions) {
  const { kind } = rank.tables.device_calls;
  const styles = outline.labels.device_calls.kind.map((name) => (outline.sync_kinds.includes(name) ? STYLE.blocking : STYLE.post));
  const packed = pack(rank.tables.device_calls, positions);
  const rows = packed.rows.map((row) => plainRow(new Layer(rank, "device_calls", row, (call) => styles[kind[call]])));
  return { name: ofThread("GPU calls", rank, lane), kind: "launches", thread: lane.id, rows, leftOut: packed.leftOut };
}

function streamLane(rank, lane, positions) {
  const { kind, communication } = rank.tables.work;
  const kernel = outline.labels.work.kind.indexOf("kernel");
  const styleOf = (row) => (communication[row] ? STYLE.transferring : kind[row] === kernel ? STYLE.kernel : STYLE.copy);
  const packed = pack(rank.tables.work, positions);
  const rows = packed.rows.map((row) => plainRow(new Layer(rank, "work", row, styleOf)));
  return { name: laneName(lane.id), kind: "streams", rows, leftOut: packed.leftOut };
}

function requestRow(rank, requests) {
  const { first } = rank.phaseIndex;
  const { phase, observed } = rank.tables.phases;
  const [idle, moving, complete] = [[], [], []];
  const byPhase = [idle, idle, moving, complete];
  for (const request of requests) {
    for (let p = first[request]; p < first[request + 1]; p++) byPhase[phase[p]].push(p);
  }
  const layer = (rows) => new Layer(rank, "phases", rows, (p) => (observed[p] ? OBSERVED_STYLES : INFERRED_STYLES)[phase[p]]);
  return {
    // Movement is a layer of its own so that, zoomed out, the longer stalls do not hide it.
    planes: [{ layers: [layer(complete)], thin: true, unlabelled: true }, { layers: [layer(idle), layer(moving)] }],
    targets: [new Layer(rank, "requests", requests, () => STYLE.posted)],
  };
}

function requestLanes(rank, filters) {
  const { requests } = rank.tables;
  const { kind } = requests;
  const passes = requestTest(rank, filters);
  const names = outline.labels.requests.kind.map(
    (each) => REQUEST_LANES.find(([, kinds]) => kinds.includes(each))?.[0] ?? "Other requests",
  );
  const groups = groupRows(requests.length, (row) => (passes(row) ? names[kind[row]] : null));
  return [...REQUEST_LANES.map(([name]) => name), "Other requests"].map((name) => {
    const { rows, leftOut } = pack(requests, groups.get(name) ?? []);
    return { name, kind: "requests", rows: rows.map((row) => requestRow(rank, row)), leftOut };
  });
}

/** A lane for each thread, or one for all of very many. */
function stateLanes(rank) {
  const { length, thread, state } = rank.tables.threads;
  const styles = outline.labels.threads.state.map((name) => STYLE[STATE_STYLES[name]]);
  const threads = [...groupRows(length, (row) => thread[row])].sort(([a], [b]) => a - b);
  const rows = threads.map(([, own]) => plainRow(new Layer(rank, "threads", own, (row) => styles[state[row]])));
  if (rows.length > MOST_NAMED_THREADS) {
    const leftOut = Math.max(rows.length - MOST_ROWS, 0);
    return [{ name: `${rows.length} threads' states`, kind: "states", rows: rows.slice(0, MOST_ROWS), leftOut }];
  }
  return threads.map(([number], n) => ({ name: `${threadName(rank, number)} state`, kind: "states", rows: [rows[n]], leftOut: 0 }));
}

function eventLanes(rank) {
  const [calls, regions, deviceCalls, work] = ["calls", "regions", "device_calls", "work"].map((table) => {
    const { lane } = rank.tables[table];
    return groupRows(lane.length, (row) => lane[row]);
  });
  // Streams come first: that is where a GPU's overlap shows, and the threads' stacks can be tall.
  const inOrder = rank.lanes.toSorted((a, b) => (b.kind === "stream") - (a.kind === "stream") || b.main - a.main);
  return inOrder.flatMap((lane) => [
    ...regionLanes(rank, lane, regions.get(lane.id) ?? []),
    threadLane(rank, lane, calls.get(lane.id) ?? []),
    deviceCallLane(rank, lane, deviceCalls.get(lane.id) ?? []),
    streamLane(rank, lane, work.get(lane.id) ?? []),
  ]);
}

const pathLanes = new WeakMap();

/** The rank's part of the critical path, as no lane or one. A folded rank shows it too. */
export function pathLane(rank, filters) {
  if (!filters.path || !rank.rows.path) return [];
  if (!pathLanes.has(rank)) {
    const { cause } = rank.tables.path;
    const styles = outline.path_colours.map((name) => STYLES.findIndex(({ colour }) => colour === name));
    const row = plainRow(wholeTable(rank, "path", (piece) => styles[cause[piece]]));
    pathLanes.set(rank, { name: "Critical path", kind: "path", rows: [row], leftOut: 0 });
  }
  return [pathLanes.get(rank)];
}

const built = new WeakMap();

/** [{ name, kind, rows, leftOut }]; a lane's kind is the name of the filter that hides it. */
export function lanesOf(rank, filters) {
  if (!built.has(rank)) built.set(rank, { events: [...eventLanes(rank), ...stateLanes(rank)] });
  const lanes = built.get(rank);
  const key = [filters.peer, filters.tag, filters.size, filters.sizeTo].join();
  if (lanes.key !== key) Object.assign(lanes, { key, requests: requestLanes(rank, filters) });
  return [...lanes.events, ...lanes.requests].filter((lane) => lane.rows.length && filters[lane.kind]);
}

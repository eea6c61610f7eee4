// The trace as the page sees it. An item, { rank, table, index }, names one event of one rank.

import { readBytes, readOutline } from "./blobs.js";
import { decodeRank } from "./columns.js";

export const NONE = -1;
export const PHASES = ["posted", "stalled", "moving", "complete"];

export const outline = readOutline();
export const STRIP_KINDS = outline.bin_kinds;

class Rank {
  #bytes;
  #tables;
  #phaseIndex;

  constructor(description, bytes, summary) {
    Object.assign(this, description);
    this.#bytes = bytes;
    this.summary = summary;
    this.lanes = [];
  }

  get tables() {
    return (this.#tables ??= decodeRank(this.#bytes, this.rows, outline.columns));
  }

  /** first[r] to first[r + 1] are the phases of request r; end[p] is where phase p stops. */
  get phaseIndex() {
    if (this.#phaseIndex) return this.#phaseIndex;
    const { requests, phases } = this.tables;
    const { request, start } = phases;
    const requestEnd = requests.end;
    const first = new Int32Array(requests.length + 1).fill(phases.length);
    const end = new Float64Array(phases.length);
    for (let p = phases.length - 1; p >= 0; p--) {
      first[request[p]] = p;
      end[p] = request[p + 1] === request[p] ? start[p + 1] : requestEnd[request[p]];
    }
    return (this.#phaseIndex = { first, end });
  }
}

const [events, summaries] = await Promise.all([readBytes("events"), readBytes("summary")]);

function summaryAt(slot) {
  const size = outline.bins * outline.bin_kinds.length;
  return summaries.subarray(slot * size, (slot + 1) * size);
}

function readRanks() {
  let offset = 0;
  return outline.ranks.map((description, slot) => {
    const bytes = events.subarray(offset, (offset += description.bytes));
    return new Rank(description, bytes, summaryAt(slot + 1));
  });
}

export const meanSummary = summaryAt(0);
export const ranks = readRanks();
export const rankByNumber = new Map(ranks.map((rank) => [rank.rank, rank]));
for (const lane of outline.lanes) rankByNumber.get(lane.rank).lanes.push(lane);

const laneById = new Map(outline.lanes.map((lane) => [lane.id, lane]));

/** Null for NONE. */
export function laneName(id) {
  if (!laneById.has(id)) return null;
  const { kind, name, main, device } = laneById.get(id);
  if (kind === "thread") return name || (main ? "Main thread" : "Thread");
  return device === NONE || /gpu/i.test(name) ? name : `GPU ${device} ${name}`;
}

/** Threads that call MPI come first, in the order of their lanes. */
export function threadName(rank, number) {
  return laneName(rank.lanes.filter((lane) => lane.kind === "thread")[number]?.id) ?? `thread ${number}`;
}

/** The text that a coded column holds for an item. */
export function labelOf({ rank, table, index }, column) {
  return outline.labels[table][column][rank.tables[table][column][index]] ?? "";
}

export const valueOf = ({ rank, table, index }, column) => rank.tables[table][column][index];
export const spanOf = (item) => ({ start: valueOf(item, "start"), end: valueOf(item, "end") });
export const sameItem = (a, b) => a?.rank === b?.rank && a?.table === b?.table && a?.index === b?.index;

export function phasesOf({ rank, index }) {
  const { first, end } = rank.phaseIndex;
  const { phase, observed, unwitnessed, start } = rank.tables.phases;
  const found = [];
  for (let p = first[index]; p < first[index + 1]; p++) {
    const evidence = { observed: observed[p] === 1, unwitnessed: unwitnessed[p] === 1 };
    found.push({ name: PHASES[phase[p]], ...evidence, start: start[p], end: end[p] });
  }
  return found;
}

/** The other end of a message, if the page holds it. */
export function partnerOf(request) {
  const index = valueOf(request, "partner");
  const rank = rankByNumber.get(valueOf(request, "peer"));
  return index === NONE || !rank ? null : { rank, table: "requests", index };
}

export function callOf(item, column, table = "calls") {
  const index = valueOf(item, column);
  return index === NONE ? null : { rank: item.rank, table, index };
}

/** The parts of a span whose events were left out of the page. */
export function summaryOnly(rank, { start, end }) {
  if (outline.whole) return [];
  const gaps = [];
  let from = Math.max(start, outline.extent[0]);
  const limit = Math.min(end, outline.extent[1]);
  for (const [first, last] of rank.detailed ? outline.windows : []) {
    gaps.push({ start: from, end: Math.min(first, limit) });
    from = Math.max(from, last);
  }
  return [...gaps, { start: from, end: limit }].filter((gap) => gap.end > gap.start);
}

// The moves that the pointer, the keys and the buttons share.

import { outline, rankByNumber, ranks, spanOf } from "../data/model.js";
import { NO_FILTERS, state, update } from "../state.js";
import { scrollTo, stage } from "./stage.js";

const SHORTEST_VIEW_NS = 100;
const GLIDE_MS = 220;

function padded({ start, end }, share) {
  const margin = Math.max(end - start, SHORTEST_VIEW_NS) * share;
  return { start: start - margin, end: end + margin };
}

export const openingView = padded({ start: outline.opening[0], end: outline.opening[1] }, 0.02);
const wholeRun = padded({ start: outline.extent[0], end: outline.extent[1] }, 0.005);
// An opening window may reach past the trace, to share its scale with a longer one.
const limits = { start: Math.min(wholeRun.start, openingView.start), end: Math.max(wholeRun.end, openingView.end) };

// Beside a longer run, this one zooms out past its own end.
let sharedLength = 0;

const widestView = () => Math.max(limits.end - limits.start, sharedLength);
export const viewLengths = () => ({ opening: openingView.end - openingView.start, widest: widestView() });

export function widenViews({ opening, widest }) {
  openingView.end = openingView.start + opening;
  sharedLength = widest;
}

export const wholeView = () => (sharedLength ? { start: limits.start, end: limits.start + widestView() } : wholeRun);

const allowedLength = (length) => Math.min(Math.max(length, SHORTEST_VIEW_NS), widestView());

export function clamped({ start, end }) {
  const length = allowedLength(end - start);
  const from = Math.max(Math.min((start + end - length) / 2, limits.end - length), limits.start);
  return { start: from, end: from + length };
}

let glideFrame = 0;

export function setView(view) {
  cancelAnimationFrame(glideFrame);
  update({ view: clamped(view) });
}

/** Moves there over a few frames, so that the eye can follow. */
function glideTo(view) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return setView(view);
  cancelAnimationFrame(glideFrame);
  const [from, to, began] = [state.view, clamped(view), performance.now()];
  const growth = (to.end - to.start) / (from.end - from.start);
  const step = () => {
    const eased = 1 - (1 - Math.min((performance.now() - began) / GLIDE_MS, 1)) ** 3;
    // The length changes by a steady factor, and both edges keep pace with it.
    const share = Math.abs(growth - 1) < 0.01 ? eased : (growth ** eased - 1) / (growth - 1);
    const between = (edge) => from[edge] + (to[edge] - from[edge]) * share;
    update({ view: { start: between("start"), end: between("end") } });
    if (eased < 1) glideFrame = requestAnimationFrame(step);
  };
  step();
}

/** A factor under 1 zooms in. The time `pivot` stays where it is on the screen. */
export function zoom(factor, pivot) {
  const { start, end } = state.view;
  const allowed = allowedLength((end - start) * factor) / (end - start);
  setView({ start: pivot - (pivot - start) * allowed, end: pivot + (end - pivot) * allowed });
}

/** By a share of the view's length. */
export function pan(share) {
  const { start, end } = state.view;
  setView({ start: start + share * (end - start), end: end + share * (end - start) });
}

export const zoomTo = (span) => glideTo(padded(span, 0.15));
export const showWholeRun = () => glideTo(wholeView());

function toggled(set, member) {
  const next = new Set(set);
  if (!next.delete(member)) next.add(member);
  return next;
}

export function toggleFold({ rank, host }) {
  if (rank) update({ unfoldedRanks: toggled(state.unfoldedRanks, rank.rank) });
  else update({ foldedHosts: toggled(state.foldedHosts, host) });
}

export function toggleAllFolds() {
  const unfoldedRanks = new Set(state.unfoldedRanks.size ? [] : ranks.map(({ rank }) => rank));
  update({ unfoldedRanks, foldedHosts: new Set() });
}

function unfold(wanted) {
  if (wanted.every((rank) => stage.layout.blocks.get(rank)?.folded === false)) return;
  update({
    unfoldedRanks: new Set([...state.unfoldedRanks, ...wanted.map(({ rank }) => rank)]),
    foldedHosts: new Set([...state.foldedHosts].filter((host) => !wanted.some((rank) => rank.host === host))),
  });
  if (!wanted.every((rank) => stage.layout.blocks.has(rank))) update({ filters: { ...state.filters, ranks: "" } });
}

export function scrollToRank(rank) {
  const block = stage.layout.blocks.get(rank);
  if (block) scrollTo(block.top, block.bottom);
}

export function showOpening() {
  update({ tab: "timeline", finding: null, wait: null });
  scrollToRank(rankByNumber.get(outline.leader));
  glideTo(openingView);
}

export function showFinding(position) {
  const finding = outline.findings[position];
  if (!finding) return;
  update({ tab: "timeline", finding: position, wait: null, selection: null, measure: null });
  const rank = rankByNumber.get(finding.worst_rank);
  if (!holdsSpan(finding.worst_rank, finding)) return;
  unfold([rank]);
  scrollToRank(rank);
  // More room before than after: what led up to it explains it.
  const length = Math.max(finding.end_ns - finding.start_ns, SHORTEST_VIEW_NS);
  glideTo({ start: finding.start_ns - 0.6 * length, end: finding.end_ns + 0.15 * length });
}

/** Of a rank that did not finish. */
export function showLastCall(rank) {
  const { start_ns: first, end_ns: last } = rank.last_call;
  const { start, end, length } = rank.tables.calls;
  update({ tab: "timeline", finding: null });
  glideTo(openingView.start <= first ? openingView : padded({ start: first, end: outline.extent[1] }, 0.5));
  const index = length ? start.findLastIndex((time, row) => time === first && end[row] === last) : -1;
  if (index >= 0) reveal({ rank, table: "calls", index });
  else scrollToRank(rank);
}

export function showSpan(span) {
  update({ tab: "timeline" });
  glideTo(padded(span, 0.02));
}

/** Shows the rank that waited beside the late one, and what that did meanwhile. */
export function showWait(wait) {
  const [waiter, late] = [wait.rank, wait.late].map((rank) => rankByNumber.get(rank));
  update({ tab: "timeline", finding: null, selection: null, wait, unfoldedRanks: new Set() });
  unfold([waiter, late].filter(Boolean));
  for (const rank of [late, waiter]) scrollToRank(rank);
  glideTo(padded({ start: wait.start_ns, end: wait.end_ns }, 0.5));
}

export function showMatches(query) {
  update({ tab: "timeline", query });
  const found = stage.matcher.step(1, null, state.view.start);
  if (found) reveal(found.item, { magnify: true });
}

export function holdsSpan(rank, { start_ns: start, end_ns: end }) {
  return rankByNumber.has(rank) && end >= outline.extent[0] && start <= outline.extent[1];
}

/** Selects an item and brings it into sight, keeping the zoom unless `magnify` and it is too small to see. */
export function reveal(item, { magnify = false } = {}) {
  if (!stage.layout.find(item)) unfold([item.rank]);
  if (!stage.layout.find(item)) update({ filters: NO_FILTERS });
  update({ selection: item, cursor: null });
  const line = stage.layout.find(item)?.line;
  if (line) scrollTo(line.top, line.top + line.height);
  const { start, end } = spanOf(item);
  const length = state.view.end - state.view.start;
  if (magnify && end - start < length / 200) {
    glideTo(padded({ start, end }, 10));
  } else if (end < state.view.start || start > state.view.end) {
    const from = end - start < length ? (start + end - length) / 2 : start - 0.1 * length;
    glideTo({ start: from, end: from + length });
  }
}

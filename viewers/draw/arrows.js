// Arrows from each send to its receive, from each launch to its kernel, and along the critical path.

import { NONE, labelOf, partnerOf, phasesOf, rankByNumber, spanOf, valueOf } from "../data/model.js";

// Beyond this many in view, arrows would only hide the bars; the pointed-at one is still drawn.
const MOST_ARROWS = 64;

const middleOf = ({ bar }) => bar.top + bar.height / 2;

/** Falls back on the rank's strip when its lanes are folded. */
function lineOf(layout, item) {
  return layout.find(item)?.line ?? layout.blocks.get(item.rank)?.lines[0];
}

/** From the send's first movement to the receive's last, or from post to completion with none. */
function messageArrow(layout, request) {
  const partner = partnerOf(request);
  if (!partner) return null;
  const [send, receive] = labelOf(request, "kind") === "send" ? [request, partner] : [partner, request];
  const moving = (phase) => phase.name === "moving";
  const arrives = (phasesOf(receive).findLast(moving) ?? spanOf(receive)).end;
  const moves = phasesOf(send).filter(moving);
  const began = (moves.find((move) => move.observed) ?? moves[0])?.start ?? Infinity;
  const leaves = began <= arrives ? began : valueOf(send, "start");
  return { from: lineOf(layout, send), leaves, to: lineOf(layout, receive), arrives };
}

function launchArrow(layout, work) {
  const thread = valueOf(work, "launch_lane");
  const lines = layout.blocks.get(work.rank)?.lines;
  if (thread === NONE || !lines) return null;
  const from = lines.findLast((line) => line.lane?.thread === thread) ?? lines[0];
  return { from, leaves: valueOf(work, "launch"), to: lineOf(layout, work), arrives: valueOf(work, "start") };
}

/** Where the path comes over from another rank. */
function pathArrow(layout, piece) {
  const before = rankByNumber.get(valueOf(piece, "from_rank"));
  if (before === piece.rank) return null;
  const from = layout.blocks.get(before)?.lines.find((line) => line.lane?.kind === "path");
  const at = valueOf(piece, "start");
  return { from, leaves: at, to: lineOf(layout, piece), arrives: at };
}

function arrowOf(layout, item) {
  const arrow = { requests: messageArrow, work: launchArrow, path: pathArrow }[item?.table]?.(layout, item);
  return arrow?.from && arrow.to ? arrow : null;
}

function drawArrow({ context, scale }, { from, leaves, to, arrives }) {
  let [x0, y0, x1, y1] = [scale.x(leaves), middleOf(from), scale.x(arrives), middleOf(to)];
  if (Math.max(x0, x1) < scale.left || Math.min(x0, x1) > scale.right) return;
  const angle = Math.atan2(y1 - y0, x1 - x0);
  // Canvases lose precision on huge coordinates, so far ends are moved in along the line.
  const slope = (y1 - y0) / (x1 - x0);
  if (x0 < -1e4) [x0, y0] = [-1e4, y0 + (-1e4 - x0) * slope];
  if (x1 > 1e4) [x1, y1] = [1e4, y1 + (1e4 - x1) * slope];
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  context.stroke();
  context.beginPath();
  context.moveTo(x1, y1);
  for (const turn of [-0.4, 0.4]) context.lineTo(x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn));
  context.fill();
}

function itemsInView({ scale, lines }, kind) {
  const layers = lines.filter((line) => line.lane?.kind === kind).map((line) => line.row.targets[0]);
  const ranges = layers.map((layer) => layer.range(scale));
  // A message has two ends.
  const most = kind === "requests" ? 2 * MOST_ARROWS : MOST_ARROWS;
  if (ranges.reduce((sum, [first, last]) => sum + last - first, 0) > most) return [];
  return layers.flatMap((layer, i) => {
    const [first, last] = ranges[i];
    return Array.from({ length: last - first }, (_, step) => layer.item(first + step));
  });
}

export function drawArrows(frame) {
  const { context, layout, palette, state } = frame;
  if (state.filters.arrows) {
    const arrows = new Map();
    for (const item of ["requests", "streams", "path"].flatMap((kind) => itemsInView(frame, kind))) {
      if (item.table === "requests" && layout.blocks.get(partnerOf(item)?.rank)?.folded !== false) continue;
      const arrow = arrowOf(layout, item);
      if (arrow) arrows.set(`${arrow.from.top} ${arrow.leaves} ${arrow.to.top} ${arrow.arrives}`, arrow);
    }
    Object.assign(context, { strokeStyle: palette.muted, fillStyle: palette.muted, lineWidth: 1, globalAlpha: 0.4 });
    for (const arrow of arrows.values()) drawArrow(frame, arrow);
  }
  Object.assign(context, { strokeStyle: palette.text, fillStyle: palette.text, lineWidth: 1.5, globalAlpha: 1 });
  for (const item of [state.selection, state.hover]) {
    const arrow = arrowOf(layout, item);
    if (arrow) drawArrow(frame, arrow);
  }
}

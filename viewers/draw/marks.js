// What points at things: the selection, a finding's worst instance, the opening caption, a measurement.

import { outline, rankByNumber, spanOf } from "../data/model.js";
import { formatDuration } from "../format.js";
import { RULER_HEIGHT } from "./axes.js";
import { drawPill, fillBox, shortened } from "./canvas.js";
import { font } from "./palette.js";

const MOST_OUTLINES = 200;
const POINTER = 6;

function outlineItem({ context, scale, layout }, item, colour, lineWidth) {
  const bar = item && layout.find(item)?.line.bar;
  if (!bar) return;
  const { start, end } = spanOf(item);
  const left = scale.clampedX(start);
  Object.assign(context, { strokeStyle: colour, lineWidth });
  context.strokeRect(left, bar.top, Math.max(scale.clampedX(end) - left, 2), bar.height);
}

/** A frame round a span of one rank's lanes, and a label that points at it from the roomier side. */
function drawCallout({ context, scale, layout, palette }, { rank, start_ns: start, end_ns: end, text }) {
  const block = layout.blocks.get(rankByNumber.get(rank));
  if (!block || end < scale.start || start > scale.end) return;
  const [left, right] = [scale.clampedX(start) - 2, scale.clampedX(end) + 2];
  Object.assign(context, { strokeStyle: palette.text, lineWidth: 2 });
  context.beginPath();
  context.roundRect(left, block.top + 2, right - left, block.bottom - block.top - (block.folded ? 3 : 7), 4);
  context.stroke();

  context.font = font(12, 600);
  const onLeft = left - scale.left >= scale.right - right;
  const room = Math.max(left - scale.left, scale.right - right) - POINTER - 4;
  const label = shortened(context, text, Math.max(room, 260) - 16);
  const width = context.measureText(label).width + 16;
  const middle = block.top + block.lines[0].height / 2;
  if (width > room) return drawPill(context, label, scale.left + 4, middle, width, palette.text, palette.panel);
  drawPill(context, label, onLeft ? left - POINTER - width : right + POINTER, middle, width, palette.text, palette.panel);
  const back = onLeft ? -POINTER - 1 : POINTER + 1;
  context.fillStyle = palette.text;
  context.fill(new Path2D(`M${onLeft ? left : right} ${middle}l${back} -6v12z`));
}

export function drawMarks(frame) {
  const { palette, scale, state } = frame;
  const finding = outline.findings[state.finding];
  if (finding) {
    for (const [rank, index] of finding.requests.slice(0, MOST_OUTLINES)) {
      outlineItem(frame, { rank: rankByNumber.get(rank), table: "requests", index }, palette.muted, 1);
    }
    const text = `${finding.kind}: the worst instance${finding.worst_cost ? ` costs ${finding.worst_cost}` : ""}`;
    drawCallout(frame, { ...finding, rank: finding.worst_rank, text });
  } else if (state.wait) {
    drawCallout(frame, { ...state.wait, text: `waited ${formatDuration(state.wait.ns)} for rank ${state.wait.late}` });
  } else if (outline.caption && scale.end - scale.start < 4 * (outline.opening[1] - outline.opening[0])) {
    drawCallout(frame, outline.caption);
  } else {
    for (const { rank, lane, folded } of frame.lines) {
      if (rank?.last_call && !lane && !folded) drawCallout(frame, { ...rank.last_call, rank: rank.rank });
    }
  }
  outlineItem(frame, state.hover, palette.text, 1);
  outlineItem(frame, state.selection, palette.text, 2);
}

/** In the canvas's own coordinates, over the ruler. */
export function drawMeasure({ context, scale, palette, height, state: { measure } }) {
  if (!measure || measure.end < scale.start || measure.start > scale.end) return;
  const left = Math.max(scale.x(measure.start), scale.left);
  const right = Math.min(scale.x(measure.end), scale.right);
  fillBox(context, palette.accent, left, 0, right - left, height, 0.12);
  for (const x of [left, right]) fillBox(context, palette.accent, Math.round(x), 0, 1, height);
  context.font = font(12, 600);
  const label = formatDuration(measure.end - measure.start);
  const width = context.measureText(label).width + 16;
  const x = Math.min(Math.max((left + right - width) / 2, scale.left), scale.right - width);
  drawPill(context, label, x, RULER_HEIGHT / 2, width, palette.accent, palette.panel);
}

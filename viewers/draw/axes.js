// What frames the bars: the ruler above them, its grid, and the names beside them.

import { formatCount, formatDuration, formatInstant } from "../format.js";
import { GUTTER, drawText, fillBox, shortened } from "./canvas.js";
import { font } from "./palette.js";

export const RULER_HEIGHT = 24;
const TICK_SPACING = 110;

function ticks(scale) {
  const rough = Math.max(TICK_SPACING / scale.perNs, 1);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const times = [];
  for (let time = Math.ceil(scale.start / step) * step; time < scale.end; time += step) times.push(time);
  return { step, times };
}

export function drawGrid({ context, scale, palette, top, bottom }) {
  for (const time of ticks(scale).times) fillBox(context, palette.grid, Math.round(scale.x(time)), top, 1, bottom - top);
}

export function drawRuler({ context, scale, palette, width }) {
  fillBox(context, palette.panel, 0, 0, width, RULER_HEIGHT);
  fillBox(context, palette.line, 0, RULER_HEIGHT - 1, width, 1);
  context.font = font(11);
  drawText(context, `${formatDuration(scale.end - scale.start)} across`, 12, RULER_HEIGHT / 2, palette.muted);
  const { step, times } = ticks(scale);
  for (const time of times) {
    const x = Math.round(scale.x(time));
    const label = formatInstant(time, step, scale.end);
    fillBox(context, palette.line, x, 6, 1, RULER_HEIGHT - 6);
    if (x + 5 + context.measureText(label).width < width) drawText(context, label, x + 5, RULER_HEIGHT / 2, palette.muted);
  }
}

function drawFoldMark(context, x, y, folded, colour) {
  context.fillStyle = colour;
  context.fill(new Path2D(folded ? `M${x + 1} ${y - 4}l6 4l-6 4z` : `M${x} ${y - 3}h8l-4 6z`));
}

function drawHost({ context, palette, width }, { host, members, folded, top, height }) {
  const middle = top + height / 2;
  fillBox(context, palette.band, 0, top, width, height);
  drawFoldMark(context, 10, middle, folded, palette.muted);
  context.font = font(11, 600);
  const name = shortened(context, host || "unknown host", width / 2);
  drawText(context, name, 24, middle + 0.5, palette.muted);
  const after = 32 + context.measureText(name).width;
  context.font = font(11);
  drawText(context, `${members.length} ${members.length === 1 ? "rank" : "ranks"}`, after, middle + 0.5, palette.muted);
}

function drawRank({ context, palette, width }, { rank, folded, top, height }) {
  const middle = top + height / 2;
  fillBox(context, folded ? palette.grid : palette.line, 0, top, width, 1);
  drawFoldMark(context, 10, middle, folded, palette.muted);
  context.font = font(12, 650);
  drawText(context, `Rank ${rank.rank}`, 24, middle + 0.5, palette.text);
  const nameWidth = context.measureText(`Rank ${rank.rank}`).width;
  context.font = font(10);
  const room = GUTTER - 36 - nameWidth;
  const exposed = formatDuration(rank.exposed_ns);
  const notes = rank.ended === "finalized" ? [`${exposed} exposed`, exposed] : [rank.ended];
  const note = notes.find((text) => context.measureText(text).width <= room) ?? notes.at(-1);
  // When one rank fails, the launcher ends the others, so "unfinished" blames nobody.
  const isAtFault = ["aborted", "missing"].includes(rank.ended);
  drawText(context, note, GUTTER - 8, middle + 0.5, isAtFault ? palette.transfer : palette.muted, "right");
}

function drawLaneName({ context, palette }, { lane, top, height }) {
  context.font = font(12);
  const middle = top + Math.max(height, 14) / 2;
  drawText(context, shortened(context, lane.name, GUTTER - 32), 24, middle, palette.muted);
  if (lane.leftOut) {
    context.font = font(10);
    drawText(context, `${formatCount(lane.leftOut)} more do not fit`, 24, middle + 15, palette.transfer);
  }
}

export function drawNames(frame) {
  const { context, palette, lines, state } = frame;
  for (const line of lines) {
    if (!line.rank) drawHost(frame, line);
    else if (!line.lane) drawRank(frame, line);
    else if (line.rowNumber === 0) drawLaneName(frame, line);
    if (!line.lane && state.cursor === (line.rank ?? line.host)) {
      fillBox(context, palette.accent, 0, line.top, 3, line.height);
    }
  }
}

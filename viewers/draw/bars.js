// The bars of the visible rows, with their hatching and labels.

import { barLabels } from "../data/describe.js";
import { outline, summaryOnly } from "../data/model.js";
import { drawText, fillBox, shortened } from "./canvas.js";
import { font } from "./palette.js";
import { Atlas } from "./raster.js";
import { drawSummary } from "./summary.js";

const UNMATCHED_OPACITY = 0.22;
const TINT_OPACITY = 0.09;
// The least widths, in CSS pixels, worth hatching and labelling.
const HATCHED_WIDTH = 8;
const LABELLED_WIDTH = 34;
const LABEL_PADDING = 4;
// Names can be cut short and still be recognised; "mov…" would only be noise.
const SHORTENED_TABLES = ["calls", "regions", "device_calls", "work"];

const atlas = new Atlas();
const labelWidths = new Map();

function labelWidth(context, text) {
  if (labelWidths.size > 20000) labelWidths.clear();
  if (!labelWidths.has(text)) labelWidths.set(text, context.measureText(text).width);
  return labelWidths.get(text);
}

function fittingLabel(context, item, room) {
  const labels = barLabels(item);
  // No character is narrower than this, which spares measuring most labels.
  const fitting = labels.find((text) => text.length * 4 <= room && labelWidth(context, text) <= room);
  return fitting ?? (SHORTENED_TABLES.includes(item.table) ? shortened(context, labels.at(-1), room) : "");
}

function rasterise({ scale, ratio, palette, matcher }, planes) {
  atlas.begin(scale, Math.round(scale.width * ratio), planes.length, palette.pixels);
  const roomy = HATCHED_WIDTH * ratio;
  planes.forEach((plane, number) => {
    const paint = (layer, opacity) => ({ layer, wide: atlas.paint(number, layer, opacity, roomy) });
    plane.number = number;
    plane.painted = plane.layers.map((layer) => paint(layer, matcher ? UNMATCHED_OPACITY : 1));
    if (matcher) {
      const matching = plane.layers.map((layer) => layer.matching(matcher)).filter(Boolean);
      plane.painted = matching.map((layer) => paint(layer, 1));
    }
  });
  atlas.finish();
}

function decorate({ context, scale, palette }, { painted, unlabelled, top, height }) {
  for (const { layer, wide } of painted) {
    for (const position of wide) {
      const left = Math.max(scale.x(layer.start[position]), scale.left);
      const width = Math.min(scale.x(layer.end[position]), scale.right) - left;
      const style = palette.styles[layer.style[position]];
      const labelled = !unlabelled && height >= 12 && width >= LABELLED_WIDTH;
      const label = labelled && fittingLabel(context, layer.item(position), width - 2 * LABEL_PADDING);
      if (style.hatched) {
        fillBox(context, palette.hatch, left, top, width - 1, height);
        if (label) fillBox(context, style.fill, left + 2, top + 2, labelWidth(context, label) + 4, height - 4);
      }
      if (label) drawText(context, label, left + LABEL_PADDING, top + height / 2 + 0.5, style.ink);
    }
  }
}

/** Covers what a large trace's page has no events for, and draws its summary in the strip. */
function drawGaps({ context, scale, palette, layout }, rank) {
  const { top, bottom, folded, lines } = layout.blocks.get(rank);
  const strip = lines[0];
  for (const gap of summaryOnly(rank, scale)) {
    const [left, width] = [scale.x(gap.start), scale.x(gap.end) - scale.x(gap.start)];
    fillBox(context, palette.band, left, top + 1, width, bottom - top - 1);
    drawSummary(context, palette, rank.summary, scale, gap, strip.bar.top, strip.bar.height);
    if (!folded && width > 110 && lines.length > 1) {
      drawText(context, "summary only", left + width / 2, (top + strip.height + bottom) / 2, palette.muted, "center");
    }
  }
}

export function drawBars(frame) {
  const { context, scale, layout, lines } = frame;
  const ranks = [...new Set(lines.map((line) => line.rank))].filter(Boolean);
  // A rank's strip tints all of its lanes, so it is needed even when scrolled out of sight.
  const drawn = new Set([...ranks.map((rank) => layout.blocks.get(rank).lines[0]), ...lines]);
  const planes = [...drawn].filter((line) => line.rank).flatMap((line) => {
    const { top, height } = line.bar;
    const thin = { top: top + Math.floor((height - 2) / 2), height: 2 };
    return line.row.planes.map((plane) => ({ ...plane, line, ...(plane.thin ? thin : { top, height }) }));
  });
  rasterise(frame, planes);

  context.imageSmoothingEnabled = false;
  context.globalAlpha = TINT_OPACITY;
  for (const rank of ranks) {
    const { bottom, folded, lines: [strip] } = layout.blocks.get(rank);
    if (folded) continue;
    const { number, top, height } = planes.findLast((plane) => plane.line === strip);
    atlas.stretch(context, number, scale.left, top + height, scale.width, bottom - top - height);
  }
  context.globalAlpha = 1;
  for (const { number, top, height } of planes) atlas.stretch(context, number, scale.left, top, scale.width, height);

  context.font = font(11, 500);
  for (const plane of planes) decorate(frame, plane);
  if (!outline.whole) for (const rank of ranks) drawGaps(frame, rank);
}

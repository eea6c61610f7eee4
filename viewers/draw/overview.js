// The whole run in one strip, with the part in view framed.

import { meanSummary, outline } from "../data/model.js";
import { formatDuration } from "../format.js";
import { Scale, drawText, fillBox } from "./canvas.js";
import { font } from "./palette.js";
import { drawSummary } from "./summary.js";

const [start, end] = outline.extent;
const MARGIN = 4;

export const overviewScale = (width) => new Scale({ start, end }, width);

export function drawOverview(context, { width, height, palette, state }) {
  const scale = overviewScale(width);
  const inner = height - 2 * MARGIN;
  fillBox(context, palette.panel, 0, 0, width, height);
  context.font = font(11);
  drawText(context, `Overview, ${formatDuration(end - start)}`, 12, height / 2, palette.muted);
  fillBox(context, palette.band, scale.left, MARGIN, scale.width, inner);
  drawSummary(context, palette, meanSummary, scale, scale, MARGIN, inner);

  const within = (time) => Math.min(Math.max(scale.x(time), scale.left), scale.right);
  const [left, right] = [within(state.view.start), within(state.view.end)];
  for (const [first, last] of outline.whole ? [] : outline.windows) {
    fillBox(context, palette.text, within(first), height - 3, Math.max(within(last) - within(first), 2), 3);
  }
  Object.assign(context, { strokeStyle: palette.accent, lineWidth: 2 });
  context.beginPath();
  context.roundRect(left - 1, MARGIN - 2, Math.max(right - left, 1) + 2, inner + 4, 3);
  context.stroke();
}

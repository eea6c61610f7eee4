// Draws the ruler and the visible lanes, for the screen and for a saved picture alike.

import { drawArrows } from "./arrows.js";
import { RULER_HEIGHT, drawGrid, drawNames, drawRuler } from "./axes.js";
import { drawBars } from "./bars.js";
import { Scale, fillBox } from "./canvas.js";
import { drawMarks, drawMeasure } from "./marks.js";

function inLanes(frame, left, width, draw) {
  const { context, top, bottom } = frame;
  context.save();
  context.translate(0, RULER_HEIGHT - top);
  context.beginPath();
  context.rect(left, top, width, bottom - top);
  context.clip();
  draw();
  context.restore();
}

/** `scene` is { width, height, ratio, scrollTop, state, layout, palette, matcher }. */
export function drawScene(context, scene) {
  const { width, height, layout, palette, state } = scene;
  const top = Math.round(scene.scrollTop);
  const bottom = top + height - RULER_HEIGHT;
  const scale = new Scale(state.view, width);
  const frame = { ...scene, context, scale, top, bottom, lines: layout.between(top, bottom) };

  fillBox(context, palette.panel, 0, 0, width, height);
  inLanes(frame, 0, width, () => {
    drawGrid(frame);
    drawNames(frame);
  });
  inLanes(frame, scale.left, scale.width, () => {
    drawBars(frame);
    drawArrows(frame);
    drawMarks(frame);
  });
  drawRuler(frame);
  drawMeasure(frame);
}

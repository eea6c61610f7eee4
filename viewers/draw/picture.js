// The current view as a picture that stands on its own in a bug report.

import { outline } from "../data/model.js";
import { drawText, fillBox, shortened, sizedContext } from "./canvas.js";
import { drawLegend, legendHeight } from "./legend.js";
import { font } from "./palette.js";
import { drawScene } from "./scene.js";

const RATIO = 2;
const HEADING_HEIGHT = 58;

function subtitle(finding) {
  if (finding) return `${finding.kind} at ${finding.site}: ${finding.summary}`;
  return [...outline.meters.map(({ name, text }) => `${name} ${text}`), outline.about].join(" · ");
}

export function drawPicture(scene) {
  const { width, height, palette, state } = scene;
  const canvas = document.createElement("canvas");
  const total = HEADING_HEIGHT + height + legendHeight(width);
  const context = sizedContext(canvas, width, total, RATIO);
  fillBox(context, palette.panel, 0, 0, width, total);
  context.font = font(15, 650);
  drawText(context, shortened(context, outline.verdict, width - 120), 12, 21, palette.text);
  context.font = font(12);
  drawText(context, "overlaptrace", width - 12, 21, palette.muted, "right");
  drawText(context, shortened(context, subtitle(outline.findings[state.finding]), width - 24), 12, 42, palette.muted);
  context.translate(0, HEADING_HEIGHT);
  drawScene(context, { ...scene, ratio: RATIO, state: { ...state, hover: null, cursor: null } });
  context.translate(0, height);
  fillBox(context, palette.line, 0, 0, width, 1);
  drawLegend(context, scene);
  return canvas;
}

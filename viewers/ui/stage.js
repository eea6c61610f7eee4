// Keeps the canvases in step with the state, and says what lies under a point of the lanes.

import { outline, spanOf } from "../data/model.js";
import { Matcher } from "../data/search.js";
import { RULER_HEIGHT } from "../draw/axes.js";
import { Scale, sizedContext } from "../draw/canvas.js";
import { drawLegend, legendHeight, legendText } from "../draw/legend.js";
import { drawOverview } from "../draw/overview.js";
import { readPalette } from "../draw/palette.js";
import { drawScene } from "../draw/scene.js";
import { Layout } from "../lanes/layout.js";
import { state, subscribe } from "../state.js";
import { byId } from "./dom.js";

const PICK_PIXELS = 3;
const LEAST_LANES_HEIGHT = 160;
// Long enough for the first frame to reach the screen.
export const AFTER_PAINT_MS = 50;
const [lanes, scroller, overview, legend] = ["lanes", "scroller", "overview", "legend"].map(byId);

export const stage = { layout: null, palette: null, matcher: null };

let pendingFrame = 0;

export const currentScale = () => new Scale(state.view, scroller.clientWidth);

export function currentScene() {
  const { clientWidth: width, clientHeight: height, scrollTop } = scroller;
  return { ...stage, state, width, height, scrollTop, ratio: devicePixelRatio };
}

export function draw() {
  cancelAnimationFrame(pendingFrame);
  pendingFrame = 0;
  if (!scroller.clientWidth) return; // another view is shown
  const scene = currentScene();
  drawScene(sizedContext(lanes, scene.width, scene.height), scene);
  const strip = { ...scene, width: overview.clientWidth, height: overview.clientHeight };
  drawOverview(sizedContext(overview, strip.width, strip.height), strip);
}

/** Draws the whole run unseen, which builds the indexes that the first zoom out would otherwise wait for. */
function buildIndexes() {
  if (!scroller.clientWidth) return;
  const [start, end] = outline.extent;
  const scene = { ...currentScene(), state: { ...state, view: { start, end } } };
  drawScene(sizedContext(new OffscreenCanvas(1, 1), scene.width, scene.height), scene);
}

function drawSoon() {
  pendingFrame ||= requestAnimationFrame(draw);
}

function showLegend() {
  const width = legend.clientWidth;
  if (!width) return;
  const height = legendHeight(width);
  legend.style.height = `${height}px`;
  const context = sizedContext(legend, width, height);
  context.clearRect(0, 0, width, height);
  drawLegend(context, { width, palette: stage.palette });
}

/** The lanes get what the rest of the first screen leaves. If that is too little, the page scrolls. */
export function fitCanvas() {
  if (!scroller.clientWidth) return;
  const rest = byId("screen").offsetHeight - scroller.offsetHeight;
  scroller.style.maxHeight = `${Math.max(innerHeight - rest, LEAST_LANES_HEIGHT)}px`;
  lanes.style.height = `${scroller.clientHeight}px`;
}

function arrange() {
  stage.layout = new Layout(state);
  byId("content").style.height = `${RULER_HEIGHT + stage.layout.height}px`;
  fitCanvas();
}

function recolour() {
  document.documentElement.dataset.theme = state.theme;
  stage.palette = readPalette();
  showLegend();
}

function rematch() {
  stage.matcher = state.query.trim() ? new Matcher(state.query, state.filters) : null;
}

/** { line, item, time } at a pointer event; the first two may be null. */
export function pick({ clientX, clientY }) {
  const box = lanes.getBoundingClientRect();
  const [x, y] = [clientX - box.left, clientY - box.top];
  const scale = currentScale();
  const time = scale.time(x);
  const line = y < RULER_HEIGHT ? null : stage.layout.lineAt(y - RULER_HEIGHT + scroller.scrollTop);
  const onNames = x < scale.left;
  for (const layer of onNames ? [] : (line?.row?.targets ?? [])) {
    const position = layer.nearest(time, PICK_PIXELS / scale.perNs);
    if (position >= 0) return { line, time, onNames, item: layer.item(position) };
  }
  return { line, time, onNames, item: null };
}

/** Where an item is drawn, in the window's coordinates; null if its lane is not laid out. */
export function boxOf(item) {
  const bar = stage.layout.find(item)?.line.bar;
  if (!bar) return null;
  const box = lanes.getBoundingClientRect();
  const scale = currentScale();
  const { start, end } = spanOf(item);
  const [left, right] = [Math.max(scale.x(start), scale.left), Math.min(scale.x(end), scale.right)];
  const y = box.top + RULER_HEIGHT + bar.top - scroller.scrollTop;
  return { x: box.left + left, y, width: right - left, height: bar.height };
}

/** Scrolls as little as shows a range of the layout, or its top if it does not fit. */
export function scrollTo(top, bottom) {
  const room = scroller.clientHeight - RULER_HEIGHT;
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, bottom - room));
}

export function startStage() {
  legend.ariaLabel = legendText;
  recolour();
  rematch();
  arrange();
  subscribe(["unfoldedRanks", "foldedHosts", "filters"], arrange);
  subscribe(["theme"], recolour);
  subscribe(["query", "filters"], rematch);
  subscribe(Object.keys(state), drawSoon);
  scroller.addEventListener("scroll", drawSoon);
  const refit = () => {
    showLegend();
    fitCanvas();
    drawSoon();
  };
  addEventListener("resize", refit);
  // In the next frame, since the lanes' own height is part of what is observed.
  new ResizeObserver(() => requestAnimationFrame(refit)).observe(byId("screen"));
  requestAnimationFrame(() => setTimeout(buildIndexes, AFTER_PAINT_MS));
}

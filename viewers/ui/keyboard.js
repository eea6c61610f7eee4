// The keys. Letters work anywhere on the page; the arrows and Enter only while the lanes have the focus.

import { outline, spanOf } from "../data/model.js";
import { state, update } from "../state.js";
import { byId } from "./dom.js";
import { pan, reveal, showFinding, showOpening, showWholeRun, toggleFold, zoom, zoomTo } from "./navigate.js";
import { pointedTime } from "./pointer.js";
import { scrollTo, stage } from "./stage.js";

// While a key is held. A tap counts as TAP_SECONDS.
const ZOOM_PER_SECOND = 14;
const VIEWS_PER_SECOND = 1.2;
const TAP_SECONDS = 0.08;

function focusTime() {
  const { start, end } = state.view;
  const selected = state.selection && spanOf(state.selection);
  if (!selected || selected.end < start || selected.start > end) return (start + end) / 2;
  return (Math.max(selected.start, start) + Math.min(selected.end, end)) / 2;
}

// By position on the keyboard, so that the four keep their shape on any layout.
const MOTIONS = {
  KeyW: (seconds) => zoom(ZOOM_PER_SECOND ** -seconds, pointedTime() ?? focusTime()),
  KeyS: (seconds) => zoom(ZOOM_PER_SECOND ** seconds, pointedTime() ?? focusTime()),
  KeyA: (seconds) => pan(-VIEWS_PER_SECOND * seconds),
  KeyD: (seconds) => pan(VIEWS_PER_SECOND * seconds),
};

// The list numbers the groups of findings, as the terminal does.
const leads = outline.findings.flatMap(({ group }, position, all) => (all[position - 1]?.group === group ? [] : [position]));

const held = new Set();
let movingFrame = 0;

function keepMoving(since) {
  movingFrame = requestAnimationFrame((now) => {
    for (const code of held) MOTIONS[code](Math.min(Math.max(now - since, 0) / 1000, TAP_SECONDS));
    if (held.size) keepMoving(now);
  });
}

function hold(code) {
  if (held.has(code)) return;
  held.add(code);
  MOTIONS[code](TAP_SECONDS);
  cancelAnimationFrame(movingFrame);
  keepMoving(performance.now());
}

function currentLine() {
  const { layout } = stage;
  if (state.selection) return layout.find(state.selection)?.line;
  return layout.lines.find((line) => !line.lane && state.cursor === (line.rank ?? line.host));
}

function nearestItem(line, time) {
  const layer = line.row?.targets.find((each) => each.length);
  return layer ? layer.item(layer.nearest(time)) : null;
}

function stepRow(direction) {
  const { lines } = stage.layout;
  const current = currentLine() ?? null;
  const line = current ? lines[lines.indexOf(current) + direction] : stage.layout.between(byId("scroller").scrollTop, Infinity)[0];
  if (!line) return;
  if (line.lane) return reveal(nearestItem(line, focusTime()));
  update({ cursor: line.rank ?? line.host, selection: null });
  byId("status").value = `${line.rank ? `Rank ${line.rank.rank}` : line.host}: Enter ${line.folded ? "unfolds" : "folds"} it`;
  scrollTo(line.top, line.top + line.height);
}

function stepAlong(direction) {
  const found = state.selection && stage.layout.find(state.selection);
  if (found) {
    const position = found.position + direction;
    if (position >= 0 && position < found.layer.length) reveal(found.layer.item(position));
    return;
  }
  const line = currentLine() ?? stage.layout.between(byId("scroller").scrollTop, Infinity).find((each) => each.rank);
  const item = line && nearestItem(line, focusTime());
  if (item) reveal(item);
}

function foldCurrent() {
  const line = currentLine();
  if (!line) return;
  update({ cursor: line.rank ?? line.host, selection: null });
  toggleFold(line);
}

function closeMenus() {
  for (const menu of document.querySelectorAll(".menu")) menu.open = false;
}

function clear() {
  closeMenus();
  update({ query: "", selection: null, finding: null, wait: null, measure: null, cursor: null });
}

const LANE_KEYS = {
  arrowup: () => stepRow(-1),
  arrowdown: () => stepRow(1),
  arrowleft: () => stepAlong(-1),
  arrowright: () => stepAlong(1),
  enter: foldCurrent,
};

const PAGE_KEYS = {
  f() {
    const span = state.measure ?? (state.selection && spanOf(state.selection));
    if (span) zoomTo(span);
  },
  m: () => update({ measure: state.selection && spanOf(state.selection) }),
  "[": () => byId("previous-step").click(),
  "]": () => byId("next-step").click(),
  t: showOpening,
  0: showWholeRun,
  "/"() {
    update({ tab: "timeline" });
    byId("search").select();
  },
  "?": () => byId("help").toggleAttribute("open"),
  escape: clear,
};

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (key !== "escape") return;
    if (event.target === byId("search")) update({ query: "" });
    closeMenus();
    byId("lanes").focus({ preventScroll: true });
    return;
  }
  const inLanes = event.target === byId("lanes");
  if (event.code in MOTIONS) hold(event.code);
  else if (/^[1-9]$/.test(key)) showFinding(leads[Number(key) - 1]);
  else if (inLanes && key in LANE_KEYS) LANE_KEYS[key]();
  else if (key in PAGE_KEYS) PAGE_KEYS[key]();
  else return;
  event.preventDefault();
}

export function startKeyboard() {
  addEventListener("keydown", press);
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
}

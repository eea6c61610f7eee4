// The mouse and touch, on the lanes and on the overview.

import { sameItem, spanOf } from "../data/model.js";
import { overviewScale } from "../draw/overview.js";
import { state, update } from "../state.js";
import { hideTooltip, showTooltip } from "./details.js";
import { byId } from "./dom.js";
import { pan, setView, toggleFold, zoom, zoomTo } from "./navigate.js";
import { currentScale, pick } from "./stage.js";

const DRAG_PIXELS = 4;
const ZOOM_PER_PIXEL = 0.0025;
const PIXELS_PER_LINE = 32;

let pointing = null;

/** The time under the pointer, or null if it is elsewhere. */
export const pointedTime = () => (pointing ? pick(pointing).time : null);

const ordered = (a, b) => ({ start: Math.min(a, b), end: Math.max(a, b) });
const foldable = ({ line, onNames }) => line && !line.lane && (onNames || !line.rank);

/** `begin(event)` gives { drag, click }; a press is one or the other. */
function onPress(canvas, begin) {
  canvas.addEventListener("pointerdown", (down) => {
    if (down.button > 1) return;
    const { drag, click } = begin(down);
    const press = new AbortController();
    const listen = (type, listener) => canvas.addEventListener(type, listener, { signal: press.signal });
    let dragging = false;
    canvas.setPointerCapture(down.pointerId);
    listen("pointermove", (event) => {
      dragging ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) >= DRAG_PIXELS;
      if (dragging) drag(event);
    });
    listen("pointerup", () => dragging || click());
    listen("lostpointercapture", () => press.abort());
  });
}

function pressLanes(down) {
  const pressed = pick(down);
  const panning = down.shiftKey || down.button === 1 || down.pointerType === "touch";
  const { view } = state;
  const { perNs } = currentScale();
  return {
    drag(event) {
      if (panning) {
        const shift = (down.clientX - event.clientX) / perNs;
        setView({ start: view.start + shift, end: view.end + shift });
      } else if (!pressed.onNames) {
        update({ measure: ordered(pressed.time, Math.min(Math.max(pick(event).time, view.start), view.end)) });
      }
    },
    click() {
      if (foldable(pressed)) toggleFold(pressed.line);
      else update({ selection: pressed.item, measure: null, cursor: null });
    },
  };
}

function pressOverview(down) {
  const box = byId("overview").getBoundingClientRect();
  const scale = overviewScale(box.width);
  const timeOf = (event) => scale.time(event.clientX - box.left);
  const { start, end } = state.view;
  const pressed = timeOf(down);
  const grip = DRAG_PIXELS / scale.perNs;
  const onFrame = pressed > start - grip && pressed < end + grip && end - start < 0.9 * (scale.end - scale.start);
  const shifted = (shift) => ({ start: start + shift, end: end + shift });
  return {
    drag: (event) => setView(onFrame ? shifted(timeOf(event) - pressed) : ordered(pressed, timeOf(event))),
    click: () => setView(shifted(pressed - (start + end) / 2)),
  };
}

function stopHovering() {
  hideTooltip();
  update({ hover: null });
}

function hover(event) {
  const picked = pick(event);
  pointing = picked.onNames ? null : event;
  event.target.style.cursor = foldable(picked) ? "pointer" : "default";
  if (event.buttons || !picked.item) return stopHovering();
  if (!sameItem(picked.item, state.hover)) update({ hover: picked.item });
  showTooltip(state.hover, event);
}

function wheel(event) {
  const { onNames, time } = pick(event);
  if (onNames) return;
  event.preventDefault();
  stopHovering();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_LINE;
  const [across, down] = [event.deltaX * unit, event.deltaY * unit];
  if (event.shiftKey || Math.abs(across) > Math.abs(down)) pan((across || down) / currentScale().width);
  // A pinch arrives as a wheel with the control key, in much smaller steps.
  else zoom(Math.exp(down * ZOOM_PER_PIXEL * (event.ctrlKey && Math.abs(down) < 50 ? 4 : 1)), time);
}

export function startPointer() {
  const lanes = byId("lanes");
  onPress(lanes, pressLanes);
  onPress(byId("overview"), pressOverview);
  lanes.addEventListener("pointermove", hover);
  lanes.addEventListener("wheel", wheel, { passive: false });
  lanes.addEventListener("dblclick", () => state.selection && zoomTo(spanOf(state.selection)));
  lanes.addEventListener("pointerleave", () => {
    pointing = null;
    stopHovering();
  });
  addEventListener("keydown", stopHovering);
}

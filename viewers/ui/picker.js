// Goes to a step or a phase, and says which step is in view. Steps count from 1, as --steps counts them.

import { capital } from "../data/describe.js";
import { outline, rankByNumber, summaryOnly } from "../data/model.js";
import { readViews } from "../data/views.js";
import { formatCount } from "../format.js";
import { lowerBound } from "../lanes/layer.js";
import { state, subscribe } from "../state.js";
import { byId, element } from "./dom.js";
import { showSpan } from "./navigate.js";

// With more steps than this across the view, no one of them is the current one.
const MOST_IN_VIEW = 3;

let picker = null;

const placeOf = (number) => Math.min(lowerBound(picker.numbers, number), picker.numbers.length - 1);

/** Of a sample of the steps, it shows the next that is known. */
export async function showSteps(first, last = first) {
  ({ picker } = await readViews());
  showSpan({ start: picker.starts[placeOf(first)], end: picker.ends[placeOf(last)] });
}

/** The place of the step whose middle is nearest to the view's. */
function nearest() {
  const middle = (state.view.start + state.view.end) / 2;
  const distance = (place) => Math.abs((picker.starts[place] + picker.ends[place]) / 2 - middle);
  const after = Math.min(lowerBound(picker.starts, middle), picker.starts.length - 1);
  return [after - 2, after - 1, after].filter((place) => place >= 0).reduce((a, b) => (distance(b) < distance(a) ? b : a));
}

function current() {
  const [place, { start, end }] = [nearest(), state.view];
  const step = { start: picker.starts[place], end: picker.ends[place] };
  const isInView = step.start < end && step.end > start && end - start <= MOST_IN_VIEW * (step.end - step.start);
  return isInView ? { ...step, number: picker.numbers[place] } : null;
}

function follow() {
  const step = current();
  const lacksEvents = step && summaryOnly(rankByNumber.get(outline.leader), step).length;
  byId("step").value = step?.number ?? "";
  byId("step-note").value = [
    `of ${formatCount(picker.count)}`,
    picker.held.includes(step?.number) && "held",
    lacksEvents && `in full with --steps ${step.number}`,
  ].filter(Boolean).join(", ");
}

function move(direction) {
  const place = Math.min(Math.max(nearest() + (current() ? direction : 0), 0), picker.numbers.length - 1);
  showSteps(picker.numbers[place]);
}

export async function startPicker() {
  ({ picker } = await readViews());
  if (!picker.numbers.length) return;
  const [step, phase] = [byId("step"), byId("phase")];
  step.onchange = async () => {
    if (step.value) await showSteps(Number(step.value));
    follow();
  };
  byId("previous-step").onclick = () => move(-1);
  byId("next-step").onclick = () => move(1);
  phase.append(...picker.phases.map(({ name }, value) => element("option", { value }, name === "steps" ? "All steps" : capital(name))));
  phase.onchange = () => {
    showSpan(picker.phases[phase.value]);
    phase.value = "";
  };
  byId("picker").hidden = false;
  follow();
  subscribe(["view"], follow);
}

// The top of the page: the verdict, apparent against hidden overlap, the root cause and the findings.

import { outline } from "../data/model.js";
import { formatDuration, formatShare } from "../format.js";
import { state, subscribe } from "../state.js";
import { byId, element } from "./dom.js";
import { showFinding } from "./navigate.js";

function fill(from, to, colour, opacity = 1) {
  const bar = element("i", {});
  Object.assign(bar.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%`, background: `var(--${colour})`, opacity });
  return bar;
}

function meter(name, share, fills, note) {
  return [
    element("span", {}, name),
    element("div", { className: "meter" }, ...fills),
    element("b", {}, formatShare(share)),
    element("small", {}, note),
  ];
}

function meters({ apparent, hidden, hidden_low: low, hidden_high: high, basis }) {
  const bounded = low !== null && high !== null;
  const bounds = bounded && formatShare(low) !== formatShare(high) ? `${formatShare(low)} to ${formatShare(high)}` : null;
  const hiddenFills = [fill(0, hidden ?? low ?? 0, "hidden"), ...(bounded ? [fill(low, high, "hidden", 0.35)] : [])];
  return [
    ...meter("Apparent overlap", apparent, [fill(0, apparent ?? 0, "local")], "what a plain timeline suggests"),
    ...meter("Really hidden", hidden, hiddenFills, [bounds, basis].filter(Boolean).join(", ")),
  ];
}

function findingEntry(finding, position, findings) {
  const same = findings[position - 1]?.group === finding.group;
  const share = outline.run_seconds ? ` · ${formatShare(finding.seconds / outline.run_seconds)} of the run` : "";
  const gain = finding.short_gain === null || same ? "" : ` · fix gains ${finding.short_gain}`;
  const cost = formatDuration(finding.seconds * 1e9) + (finding.follows ? " that follows from it" : same ? " of the same time" : share) + gain;
  const where = [finding.site, finding.ranks, finding.basis].filter(Boolean).join(" · ");
  const button = element(
    "button",
    { onclick: () => showFinding(position), title: finding.summary },
    element("span", { className: "number" }, String(position + 1)),
    element("span", { className: "where" }, element("b", {}, finding.kind), where),
    element("span", { className: "cost" }, cost),
    element("span", { className: "what" }, finding.summary),
  );
  return element("li", { className: same ? "same" : "" }, button);
}

function markChosen() {
  byId("findings").querySelectorAll("button").forEach((button, position) => {
    button.setAttribute("aria-pressed", position === state.finding);
  });
}

export function startVerdict() {
  document.title = `overlaptrace: ${outline.about}`;
  Object.assign(byId("about"), { textContent: outline.about, title: outline.about });
  const sentences = outline.verdict.split(/(?<=\. )/);
  byId("verdict").replaceChildren(...sentences.map((sentence) => element("span", {}, sentence)));
  byId("meters").append(...meters(outline.overlap));
  byId("root-causes").append(...outline.root_causes.map((text) => element("p", {}, element("b", {}, "Root cause"), text)));
  const none = element("li", { className: "none" }, "No findings: none of the known causes costs 1% of the run.");
  byId("findings").append(...(outline.findings.length ? outline.findings.map(findingEntry) : [none]));
  byId("notices").append(...outline.notices.map((text) => element("p", {}, text)));
  byId("notes").append(...outline.notes.map((text) => element("li", {}, text)));
  markChosen();
  subscribe(["finding"], markChosen);
}

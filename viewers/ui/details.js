// The tooltip and the detail panel.

import { describe, describeFinding } from "../data/describe.js";
import { outline, rankByNumber, summaryOnly } from "../data/model.js";
import { state, subscribe, update } from "../state.js";
import { byId, element } from "./dom.js";
import { holdsSpan, reveal } from "./navigate.js";
import { fitCanvas, scrollTo, stage } from "./stage.js";

const OFFSET = 14;

let described = null;

function factList(facts, className = "") {
  const fact = ([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text));
  return element("dl", { className: `facts ${className}` }, ...facts.map(fact));
}

export function showTooltip(item, { clientX, clientY }) {
  const tooltip = byId("tooltip");
  if (item !== described) {
    const { title, facts } = describe(item);
    tooltip.replaceChildren(element("h2", {}, title), factList(facts));
    described = item;
  }
  Object.assign(tooltip.style, { left: 0, top: 0 });
  tooltip.hidden = false;
  const beside = (at, length, room) => `${at + OFFSET + length < room ? at + OFFSET : Math.max(at - OFFSET - length, 0)}px`;
  Object.assign(tooltip.style, {
    left: beside(clientX, tooltip.offsetWidth, document.documentElement.clientWidth),
    top: beside(clientY, tooltip.offsetHeight, innerHeight),
  });
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

function currentSubject() {
  if (state.selection) return describe(state.selection);
  const finding = outline.findings[state.finding];
  if (!finding) return null;
  const subject = describeFinding(finding);
  const { worst_rank: rank, start_ns: start, end_ns: end } = finding;
  if (!holdsSpan(rank, finding)) {
    subject.more.push(["Worst instance", `on rank ${rank}, outside this page's cut`]);
  } else if (summaryOnly(rankByNumber.get(rank), { start, end }).length) {
    const window = `--from ${Math.floor(start / 1000)}us --to ${Math.ceil(end / 1000)}us`;
    subject.more.push(["Worst instance", `not all in this page; run overlaptrace view with ${window}`]);
  }
  return subject;
}

function showDetails() {
  const panel = byId("details");
  const subject = currentSubject();
  panel.hidden = !subject;
  if (!subject) return fitCanvas();
  const button = (text, action) =>
    element("button", {
      onclick() {
        byId("lanes").focus({ preventScroll: true });
        action();
      },
    }, text);
  const links = subject.links.map(([text, item]) => button(text, () => reveal(item)));
  const close = button("Close", () => update(state.selection ? { selection: null } : { finding: null }));
  const example = subject.code ? [["For example", element("pre", { className: "example" }, subject.code)]] : [];
  panel.replaceChildren(
    element("div", { className: "heading" }, element("h2", {}, subject.title), ...links, close),
    factList([...subject.facts, ...example], state.selection ? "" : "prose"),
    factList(subject.more, "aside"),
  );
  // The panel takes its room from the lanes.
  fitCanvas();
  const line = state.selection && stage.layout.find(state.selection)?.line;
  if (line) scrollTo(line.top, line.top + line.height);
}

export function startDetails() {
  showDetails();
  subscribe(["selection", "finding"], showDetails);
  // Under a long list of findings, the remedy may lie below the window's edge.
  subscribe(["finding"], () => state.finding === null || byId("details").scrollIntoView({ block: "nearest" }));
}

// The top of the page: the verdict, apparent against hidden overlap, the root cause, the findings and notices.
// The words and figures are the terminal report's, as overlaptrace/render/timeline/outline.py hands them over.

import { outline, rankByNumber } from "../data/model.js";
import { state, subscribe } from "../state.js";
import { byId, element } from "./dom.js";
import { showFinding, showLastCall } from "./navigate.js";
import { stackedBar } from "./stacked.js";

const GROUPS_SHOWN = 3;
const NOTICES_SHOWN = 4;

function meter({ name, colour, low, high, text, note }) {
  const bar = stackedBar([[colour, low], ["maybe_hidden", high - low]], 1);
  bar.classList.add("meter");
  return [element("span", {}, name), bar, element("b", {}, text), element("small", {}, note ?? "")];
}

function findingButton(finding, className, ...children) {
  const position = outline.findings.indexOf(finding);
  return element("button", { className, value: position, onclick: () => showFinding(position) }, ...children);
}

function memberLine([relation, members]) {
  const isAlone = ({ kind }) => members.filter((other) => other.kind === kind).length === 1;
  const name = (finding) => (isAlone(finding) ? [] : [` at ${finding.site}`]);
  const buttons = members.map((finding) => findingButton(finding, "member", element("b", {}, finding.kind), ...name(finding)));
  return element("p", { className: "members" }, `${relation}:`, ...buttons);
}

function groupEntry([lead, ...members], number, groups) {
  const isNew = groups.findIndex(([first]) => first.summary === lead.summary) === number;
  const button = findingButton(
    lead,
    "lead",
    element("span", { className: "number" }, String(number + 1)),
    element("span", { className: "what" }, element("b", {}, lead.kind), ` at ${lead.site}`, isNew ? `. ${lead.summary}` : ""),
    element("span", { className: "cost" }, lead.cost),
  );
  return element("li", {}, button, ...[...Map.groupBy(members, (member) => member.relation)].map(memberLine));
}

/** The first few, and a button that shows the rest. */
function folded(entries, shown, tag) {
  if (entries.length <= shown) return entries;
  const rest = entries.slice(shown);
  const button = element("button", { className: "link", onclick: () => fold(!rest[0].hidden) });
  function fold(hidden) {
    for (const entry of rest) entry.hidden = hidden;
    button.textContent = hidden ? `Show ${rest.length} more` : "Show fewer";
  }
  fold(true);
  return [...entries, element(tag, { className: "more" }, button)];
}

/** With the commands that the terminal puts in backticks as code. */
const withCode = (text) => text.split(/`([^`]+)`/).map((part, n) => (n % 2 ? element("code", {}, part) : part));

function notice({ text, rank }) {
  const own = rankByNumber.get(rank);
  const show = own?.last_call && element("button", { className: "link", onclick: () => showLastCall(own) }, "Show");
  return element("p", {}, ...withCode(text), ...(show ? [" ", show] : []));
}

function markChosen() {
  for (const button of byId("findings").querySelectorAll("button[value]")) {
    button.setAttribute("aria-pressed", Number(button.value) === state.finding);
  }
}

export function startVerdict() {
  document.title = `overlaptrace: ${outline.about}`;
  byId("about").textContent = outline.about;
  byId("verdict").textContent = outline.verdict;
  byId("meters").append(...outline.meters.flatMap(meter));
  byId("root-causes").append(...outline.root_causes.map((text) => element("p", {}, element("b", {}, "Root cause"), text)));
  const groups = [...Map.groupBy(outline.findings, (finding) => finding.group).values()];
  const closing = outline.closing.map((text) => element("li", { className: "closing" }, text));
  byId("findings").append(...folded([...groups.map(groupEntry), ...closing], GROUPS_SHOWN, "li"));
  byId("ranked").hidden = !groups.length && !closing.length;
  byId("notices").append(...folded(outline.notices.map(notice), NOTICES_SHOWN, "p"));
  byId("notes").append(...outline.notes.map((text) => element("li", {}, ...withCode(text))));
  markChosen();
  subscribe(["finding"], markChosen);
}

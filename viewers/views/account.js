// The account of time: a column for each step, and a row for each rank in the run, a phase or a step.

import { capital } from "../data/describe.js";
import { outline } from "../data/model.js";
import { readViews } from "../data/views.js";
import { formatCount, formatDuration, formatShare } from "../format.js";
import { state, subscribe, update } from "../state.js";
import { element } from "../ui/dom.js";
import { showSteps } from "../ui/picker.js";
import { stackedBar } from "../ui/stacked.js";
import { button, card, coverage, hint, key, row, sum, table } from "./parts.js";

const RANKS_SHOWN = 32;
const MOST_LABELS = 12;

const stepName = ({ first, last }) => (first === last ? `step ${formatCount(first)}` : `steps ${formatCount(first)} to ${formatCount(last)}`);
const partOf = ({ first }) => `step-${first}`;

/** Each of `ns` is [kind][rank]. */
const added = (tables) => tables[0].map((own, kind) => own.map((_, rank) => sum(tables.map((ns) => ns[kind][rank]))));

function chooser(label, options, value, choose) {
  const select = element("select", { ariaLabel: label, onchange: () => choose(select.value) });
  select.append(...options.map(([own, text]) => element("option", { value: own }, text)));
  select.value = value;
  return select;
}

function stepsCard(views) {
  const { kinds, ranks, steps } = views.account;
  const plot = element("div", { className: "columns" });
  const top = element("span", { className: "top" });
  const mark = () => [...plot.children].forEach((column) => column.setAttribute("aria-pressed", column.value === state.part));
  function fill(slot) {
    const amounts = steps.map(({ ns }) => ns.map((own) => (slot === "" ? sum(own) / own.length : own[slot])));
    const longest = Math.max(...amounts.map(sum));
    top.textContent = formatDuration(longest);
    plot.replaceChildren(...steps.map((step, n) => {
      const parts = kinds.map((kind, k) => [kind, amounts[n][k]]).filter(([, amount]) => amount > 0);
      const lines = parts.map(([kind, amount]) => `${outline.names[kind]} ${formatDuration(amount)}`);
      const title = [`${capital(stepName(step))}: ${formatDuration(sum(amounts[n]))}`, ...lines].join("\n");
      const onclick = () => update({ part: state.part === partOf(step) ? "" : partOf(step) });
      const label = n % Math.ceil(steps.length / MOST_LABELS) ? [] : [element("small", {}, formatCount(step.first))];
      return element("button", { title, onclick, value: partOf(step) }, stackedBar(parts, longest), ...label);
    }));
    mark();
  }
  fill("");
  subscribe(["part"], mark);
  plot.style.columnGap = steps.length > 100 ? "0" : "2px";
  const options = [["", "Mean of the ranks"], ...ranks.map((rank, slot) => [slot, `Rank ${rank}`])];
  const shared = steps.some(({ first, last }) => first !== last) ? " A column is the mean of neighbouring steps." : "";
  const sampled = views.picker.is_sample ? " Only a sample of the steps is known." : "";
  const used = kinds.filter((_, k) => steps.some(({ ns }) => sum(ns[k]) > 0));
  return card(
    "Each step",
    [element("span", { className: "keys" }, ...used.map(key)), chooser("Rank", options, "", fill)],
    element("div", { className: "plot" }, top, plot),
    hint(`Click a step to see its ranks.${shared}${sampled}${coverage(views)}`),
  );
}

function rankTable({ kinds, ranks }, ns, order, redraw) {
  const shown = kinds.map((_, k) => k).filter((k) => sum(ns[k]) > 0);
  const totals = ranks.map((_, slot) => sum(ns.map((own) => own[slot])));
  const longest = totals.reduce((a, b) => Math.max(a, b), 0);
  const slots = ranks.map((_, slot) => slot);
  if (order.kind !== null) slots.sort((a, b) => ns[order.kind][b] - ns[order.kind][a]);
  const bar = (amount, whole) => stackedBar(shown.map((k) => [kinds[k], amount(k)]), whole);
  const rows = slots.slice(0, order.all ? Infinity : RANKS_SHOWN).map((slot) =>
    row(`Rank ${ranks[slot]}`, bar((k) => ns[k][slot], longest), ...shown.map((k) => formatDuration(ns[k][slot]))));
  const share = (k) => element("span", {}, formatDuration(sum(ns[k])), element("small", {}, formatShare(sum(ns[k]) / sum(totals))));
  const all = row("All ranks", bar((k) => sum(ns[k]), longest * ranks.length), ...shown.map(share));
  all.className = "total";
  const sorter = (content, kind) => {
    const made = button(content, () => redraw({ ...order, kind }), "sorter");
    made.ariaPressed = kind !== null && order.kind === kind;
    return made;
  };
  const headings = [sorter("Rank", null), "", ...shown.map((k) => sorter(key(kinds[k]), k))];
  const more = button(`Show all ${formatCount(ranks.length)} ranks`, () => redraw({ ...order, all: true }), "link");
  return [table(headings, [all, ...rows]), ...(rows.length < ranks.length ? [hint(more)] : [])];
}

function ranksCard({ account }, order, redraw) {
  const phases = Object.keys(account.phases).filter((name) => name !== "run");
  const step = account.steps.find((each) => partOf(each) === state.part);
  const part = step || phases.includes(state.part) ? state.part : "";
  const ns = step?.ns ?? (part ? account.phases[part] : added(Object.values(account.phases)));
  const options = [
    ["", capital(outline.whole_name)],
    ...phases.map((name) => [name, name === "steps" ? "All steps" : capital(name)]),
    ...account.steps.map((each) => [partOf(each), capital(stepName(each)) + (each.first === each.last ? "" : ", on average")]),
  ];
  const controls = [
    ...(step ? [button("Show in the timeline", () => showSteps(step.first, step.last))] : []),
    ...(options.length > 1 ? [chooser("Part of the run", options, part, (value) => update({ part: value }))] : []),
  ];
  const note = "Each moment of a rank is in one class. Hidden communication lies behind the compute, and takes no time of its own.";
  return card("Each rank", controls, ...rankTable(account, ns, order, redraw), hint(note));
}

export async function showAccount(section) {
  const views = await readViews();
  let order = { kind: null, all: false };
  let current = element("div", {});
  function redraw(changed = order) {
    const focused = [...current.querySelectorAll("select, button")].find((each) => each === document.activeElement);
    order = changed;
    current.replaceWith((current = ranksCard(views, order, redraw)));
    const isSame = (each) => each.tagName === focused?.tagName && each.textContent === focused.textContent;
    [...current.querySelectorAll("select, button")].find(isSame)?.focus({ preventScroll: true });
  }
  section.append(...(views.account.steps.length ? [stepsCard(views)] : []), current);
  redraw();
  subscribe(["part"], redraw);
}

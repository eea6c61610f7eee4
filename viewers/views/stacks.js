// Cost by call stack, as a tree that opens along its costliest paths, and the functions that compute was in.

import { readViews } from "../data/views.js";
import { formatCount, formatDuration, formatShare } from "../format.js";
import { element } from "../ui/dom.js";
import { showMatches } from "../ui/navigate.js";
import { stackedBar } from "../ui/stacked.js";
import { button, card, coverage, hint, key, row, sum, table } from "./parts.js";

// A frame starts unfolded from this share of the whole.
const OPEN_SHARE = 0.05;
const FUNCTIONS_SHOWN = 12;
const INDENT = 14;
const DEEPEST_INDENT = 20;

function treeCard(views) {
  const { kinds, roots } = views.stacks;
  const whole = sum(roots.map(({ ns }) => sum(ns)));
  if (!whole) return card("Cost by call stack", [], hint("No communication was exposed."));
  const shown = kinds.map((_, k) => k).filter((k) => roots.some(({ ns }) => ns[k] > 0));
  const made = table(["Caller, then what it called", "", "cost", "share", ...shown.map((k) => key(kinds[k]))], []);
  made.className = "tree";

  function* rowsOf(nodes, depth, caller) {
    for (const node of nodes) {
      const cost = sum(node.ns);
      node.open ??= cost >= OPEN_SHARE * whole;
      const toggle = () => {
        node.open = !node.open;
        fill();
        node.handle.focus({ preventScroll: true });
      };
      const label = [element("span", {}, node.name), ...(node.line ? [element("small", {}, node.line)] : [])];
      if (node.children.length) {
        node.handle = element("button", { className: "frame", onclick: toggle }, ...label);
        node.handle.setAttribute("aria-expanded", node.open);
      } else {
        const query = caller ? caller.line || caller.name : node.name;
        const find = /^MPIX?_/.test(node.name) ? [button("Find", () => showMatches(query), "link")] : [];
        node.handle = element("span", { className: "leaf" }, ...label, ...find);
      }
      node.handle.style.marginLeft = `${INDENT * Math.min(depth, DEEPEST_INDENT)}px`;
      const bar = stackedBar(shown.map((k) => [kinds[k], node.ns[k]]), whole);
      yield row(node.handle, bar, formatDuration(cost), formatShare(cost / whole), ...shown.map((k) => formatDuration(node.ns[k])));
      if (node.open) yield* rowsOf(node.children, depth + 1, node);
    }
  }
  const fill = () => made.tBodies[0].replaceChildren(...rowsOf(roots, 0, null));
  fill();
  const note = `${formatDuration(whole)} in all, summed over ranks. A caller's cost includes all that lies below it.`;
  return card("Cost by call stack", [], made, hint(note + coverage(views)));
}

function functionsCard(functions) {
  const rows = functions.filter(({ share }) => share >= 0.01).slice(0, FUNCTIONS_SHOWN).map(({ function: name, share, samples }) =>
    row(name, stackedBar([["compute", share]], 1), formatShare(share), formatCount(samples)));
  const made = table(["Function", "", "share", "samples"], rows);
  made.className = "tree";
  return card("Compute by function", [], made, hint("Sampled on all threads of all ranks, whether or not they call MPI."));
}

export async function showStacks(section) {
  const views = await readViews();
  const { functions } = views.stacks;
  section.append(treeCard(views), ...(functions.length ? [functionsCard(functions)] : []));
}

// Each root cause of waiting, and the chain of ranks along which its delay travelled.

import { capital } from "../data/describe.js";
import { readViews } from "../data/views.js";
import { formatDuration, formatShare } from "../format.js";
import { element } from "../ui/dom.js";
import { holdsSpan, showWait } from "../ui/navigate.js";
import { stackedBar } from "../ui/stacked.js";
import { button, card, coverage, hint } from "./parts.js";

const box = (className, ranks, ...lines) =>
  element("li", { className }, element("b", {}, capital(ranks)), ...lines.map((line) => element("span", {}, line)));

function linkBoxes({ ranks, awaited, ns, site, is_only_site: isOnlySite, goes_on: goesOn }) {
  const waited = box("waiter", ranks, `waited ${formatDuration(ns)} for ${awaited.startsWith("ranks") ? "them" : awaited}`, `${isOnlySite ? "at" : "most at"} ${site}`);
  return [waited, ...(goesOn ? [box("waiter", "further ranks", "waited in turn")] : [])];
}

function causeCard({ text, site, ranks, share, chain, longest }) {
  const controls = [element("span", { className: "share" }, `${formatShare(share)} of all causes`, stackedBar([["waiting", share]], 1))];
  if (!chain.length) return card(text, controls, hint("Most of the waiting for these ranks has other causes."));
  if (longest && holdsSpan(longest.rank, longest)) controls.unshift(button(`Show the longest wait for rank ${longest.late}`, () => showWait(longest)));
  const origin = box("origin", ranks, "began it, with the time", `before ${site}`);
  return card(text, controls, element("ol", { className: "chain" }, origin, ...chain.flatMap(linkBoxes)));
}

export async function showCauses(section) {
  const views = await readViews();
  if (!views.causes.length) {
    section.append(card("Root causes", [], hint("No waiting was traced to a late rank. That takes MPI calls that are matched across ranks.")));
    return;
  }
  const note = "Waiting is followed back through the ranks that only passed it on. Each later box sums its ranks' waiting for the box before it, whatever began that.";
  section.append(...views.causes.map(causeCard), hint(note + coverage(views)));
}

// What the views beside the timeline are made of.

import { MEANINGS } from "../data/describe.js";
import { outline } from "../data/model.js";
import { formatShare } from "../format.js";
import { element } from "../ui/dom.js";
import { swatch } from "../ui/stacked.js";

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const hint = (...text) => element("p", { className: "hint" }, ...text);
export const button = (text, onclick, className = "") => element("button", { onclick, className }, text);

export function card(title, controls, ...content) {
  const heading = element("div", { className: "heading" }, element("h2", {}, title), ...controls);
  return element("div", { className: "card view" }, heading, ...content);
}

/** A kind of time, as its colour and its name. */
export const key = (kind) => element("span", { className: "key", title: MEANINGS[kind] }, swatch(kind), outline.names[kind]);

/** A sentence for a page that was made from an excerpt, and else nothing. */
export function coverage({ covered }) {
  return covered < 1 ? ` This covers only the ${formatShare(covered)} of the run that the page was made from.` : "";
}

export function table(headings, rows) {
  const head = element("thead", {}, element("tr", {}, ...headings.map((heading) => element("th", {}, heading))));
  return element("table", {}, head, element("tbody", {}, ...rows));
}

export const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

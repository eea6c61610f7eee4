// The state in the address's fragment, so that a link or a reload restores the view.

import { outline, rankByNumber } from "../data/model.js";
import { NO_FILTERS, state, subscribe } from "../state.js";
import { byId } from "./dom.js";
import { clamped, openingView } from "./navigate.js";

// Browsers limit how often a page may rewrite its address.
const SETTLE_MS = 250;
const SELECTABLE = ["calls", "requests", "regions", "device_calls", "work", "compute", "strip", "pauses", "path", "threads"];

const spanText = ({ start, end }) => `${Math.round(start)}~${Math.round(end)}`;

function readSpan(text) {
  const [start, end] = (text ?? "").split("~").map(Number);
  return Number.isFinite(start) && Number.isFinite(end) && end > start ? { start, end } : null;
}

function readItem(text) {
  const [, number, table, index] = /^(\d+)\.(\w+)\.(\d+)$/.exec(text ?? "") ?? [];
  const rank = rankByNumber.get(Number(number));
  return SELECTABLE.includes(table) && Number(index) < rank?.rows[table] ? { rank, table, index: Number(index) } : null;
}

export function fragment() {
  const { view, unfoldedRanks, foldedHosts, filters, query, finding, selection, measure } = state;
  const fields = new URLSearchParams({ view: spanText(view), open: [...unfoldedRanks].join(".") });
  fields.set("y", Math.round(byId("scroller").scrollTop));
  for (const host of foldedHosts) fields.append("fold", host);
  for (const [name, value] of Object.entries(filters)) if (value !== NO_FILTERS[name]) fields.set(name, value);
  if (state.tab !== "timeline") fields.set("tab", state.tab);
  if (state.part) fields.set("part", state.part);
  if (query) fields.set("q", query);
  if (finding !== null) fields.set("finding", finding + 1);
  if (selection) fields.set("item", `${selection.rank.rank}.${selection.table}.${selection.index}`);
  if (measure) fields.set("measure", spanText(measure));
  return `#${fields.toString().replaceAll("%7E", "~")}`;
}

/** The state and scroll position that the address asks for. What it omits or garbles gets its default. */
export function readLink(hash = location.hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const unfolded = outline.ranks.filter((rank) => rank.unfolded).map(({ rank }) => rank);
  const open = fields.get("open")?.split(".").filter(Boolean).map(Number) ?? unfolded;
  const filter = ([name, usual]) => [name, typeof usual === "boolean" ? fields.get(name) !== "false" : (fields.get(name) ?? usual)];
  const finding = Number(fields.get("finding")) - 1;
  return {
    scrollTop: fields.has("y") ? Number(fields.get("y")) : null,
    changes: {
      view: clamped(readSpan(fields.get("view")) ?? openingView),
      unfoldedRanks: new Set(open.filter((rank) => rankByNumber.has(rank))),
      foldedHosts: new Set(fields.getAll("fold")),
      filters: Object.fromEntries(Object.entries(NO_FILTERS).map(filter)),
      tab: fields.get("tab") ?? "timeline",
      part: fields.get("part") ?? "",
      query: fields.get("q") ?? "",
      finding: outline.findings[finding] ? finding : null,
      selection: readItem(fields.get("item")),
      measure: readSpan(fields.get("measure")),
    },
  };
}

let outerLink = null;

/** In a frame, only the page round it has an address. `link` brings that up to date, and returns it. */
export const linkThrough = (link) => (outerLink = link);

export function currentLink() {
  if (outerLink) return outerLink();
  const link = location.href.split("#")[0] + fragment();
  // A page shown from a string, in a frame, has no address to rewrite.
  if (["file:", "http:", "https:"].includes(location.protocol)) history.replaceState(null, "", link);
  return link;
}

export function startLink() {
  let timer = 0;
  const soon = () => {
    clearTimeout(timer);
    timer = setTimeout(currentLink, SETTLE_MS);
  };
  subscribe(["tab", "part", "view", "unfoldedRanks", "foldedHosts", "filters", "query", "finding", "selection", "measure"], soon);
  byId("scroller").addEventListener("scroll", soon);
}

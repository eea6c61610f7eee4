// The buttons, the search box and the filters.

import { outline, ranks } from "../data/model.js";
import { drawPicture } from "../draw/picture.js";
import { formatCount, parseBytes } from "../format.js";
import { NO_FILTERS, state, subscribe, update } from "../state.js";
import { byId, element } from "./dom.js";
import { currentLink } from "./link.js";
import { reveal, showOpening, showWholeRun, toggleAllFolds } from "./navigate.js";
import { currentScene, stage } from "./stage.js";

function follow(keys, show) {
  show();
  subscribe(keys, show);
}

function startSearch() {
  const [search, matches] = [byId("search"), byId("matches")];
  follow(["query", "filters"], () => {
    const total = stage.matcher?.count();
    search.value = state.query;
    matches.value = stage.matcher ? `${formatCount(total)} ${total === 1 ? "match" : "matches"}` : "";
  });
  search.addEventListener("input", () => update({ query: search.value }));
  search.addEventListener("keydown", (event) => {
    const found = event.key === "Enter" && stage.matcher?.step(event.shiftKey ? -1 : 1, state.selection, state.view.start);
    if (!found) return;
    matches.value = `${formatCount(found.position)} of ${formatCount(found.total)}`;
    reveal(found.item, { magnify: true });
  });
}

function startFilters() {
  const form = byId("filters");
  const fields = Object.keys(NO_FILTERS).map((name) => {
    const field = form.elements[name];
    return { name, field, property: field.type === "checkbox" ? "checked" : "value" };
  });
  follow(["filters"], () => {
    for (const { name, field, property } of fields) {
      if (field[property] !== state.filters[name]) field[property] = state.filters[name];
    }
    for (const field of [form.elements.size, form.elements.sizeTo]) {
      field.setCustomValidity(field.value && parseBytes(field.value) === null ? "Give a size such as 4096, 64K or 1GB." : "");
    }
    byId("filter-menu").classList.toggle("active", fields.some(({ name }) => state.filters[name] !== NO_FILTERS[name]));
  });
  form.addEventListener("input", () => {
    update({ filters: Object.fromEntries(fields.map(({ name, field, property }) => [name, field[property]])) });
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("clear-filters").onclick = () => update({ filters: NO_FILTERS });
}

async function copyLink() {
  const link = currentLink();
  try {
    await navigator.clipboard.writeText(link);
    byId("status").value = "Link copied";
  } catch {
    byId("status").value = "Copy the link from the address bar";
  }
}

function savePicture() {
  drawPicture(currentScene()).toBlob((blob) => {
    const href = URL.createObjectURL(blob);
    element("a", { href, download: "timeline.png" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  });
}

function closeOtherMenus({ target }) {
  for (const menu of document.querySelectorAll(".menu")) menu.open &&= menu.contains(target);
}

export function startToolbar() {
  startSearch();
  startFilters();
  if (ranks.some((rank) => rank.last_call)) byId("show-step").textContent = "Last calls";
  else if (!outline.has_steps) byId("show-step").textContent = "Opening view";
  byId("show-step").onclick = showOpening;
  byId("show-all").onclick = showWholeRun;
  byId("fold-all").onclick = toggleAllFolds;
  byId("copy-link").onclick = copyLink;
  byId("save-png").onclick = savePicture;
  byId("theme").onclick = () => update({ theme: state.theme === "dark" ? "light" : "dark" });
  follow(["theme"], () => (byId("theme").textContent = state.theme === "dark" ? "Light" : "Dark"));
  follow(["unfoldedRanks"], () => (byId("fold-all").textContent = state.unfoldedRanks.size ? "Fold all" : "Unfold all"));
  subscribe(["view", "selection", "unfoldedRanks", "foldedHosts"], () => (byId("status").value = ""));
  addEventListener("pointerdown", closeOtherMenus);
}

// The row of views. Each but the timeline is built when it is first shown, to keep the first paint quick.

import { state, subscribe, update } from "../state.js";
import { byId } from "./dom.js";

const sectionOf = (name) => byId(byId(`show-${name}`).getAttribute("aria-controls"));

/** `builders` has, by name, a function that fills the section of each view that this page has. */
export function startTabs(builders) {
  const names = Object.keys(builders);
  const unbuilt = new Set(names);
  const show = () => {
    const shown = names.includes(state.tab) ? state.tab : "timeline";
    for (const name of names) {
      byId(`show-${name}`).setAttribute("aria-selected", name === shown);
      sectionOf(name).hidden = name !== shown;
    }
    byId("save-png").hidden = shown !== "timeline";
    if (unbuilt.delete(shown)) builders[shown](sectionOf(shown));
    // Figures that were out of sight when the window changed have its old width.
    else if (shown === "charts") dispatchEvent(new Event("resize"));
  };
  for (const name of names) Object.assign(byId(`show-${name}`), { hidden: false, onclick: () => update({ tab: name }) });
  show();
  subscribe(["tab"], show);
}

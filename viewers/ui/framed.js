// What a page that shows this one in a frame may do with it, as the diff does.

import { subscribe, update } from "../state.js";
import { fragment, linkThrough } from "./link.js";
import { openingView, setView, viewLengths, wholeView, widenViews } from "./navigate.js";

export const framed = {
  subscribe, update, fragment, linkThrough, viewLengths, widenViews,
  // Two timelines that follow each other's zoom cannot both glide.
  jumpToOpening: () => setView(openingView),
  jumpToWholeRun: () => setView(wholeView()),
};

// What a page that shows this one in a frame may do with it, as the diff does.

import { subscribe, update } from "../state.js";
import { fragment, linkThrough } from "./link.js";
import { openingView, setView, wholeView, widenTo, widestView } from "./navigate.js";

export const framed = {
  subscribe, update, fragment, linkThrough, widestView, widenTo,
  // Two timelines that follow each other's zoom cannot both glide.
  jumpToOpening: () => setView(openingView),
  jumpToWholeRun: () => setView(wholeView()),
};

// Starts the page. Data flows one way: data/ -> lanes/ -> draw/ -> ui/, round the one `state`.

import { outline, rankByNumber } from "./data/model.js";
import { state, update } from "./state.js";
import { startCharts } from "./ui/charts.js";
import { startDetails } from "./ui/details.js";
import { byId } from "./ui/dom.js";
import { framed } from "./ui/framed.js";
import { startKeyboard } from "./ui/keyboard.js";
import { readLink, startLink } from "./ui/link.js";
import { scrollToRank, setView } from "./ui/navigate.js";
import { startPointer } from "./ui/pointer.js";
import { boxOf, draw, startStage } from "./ui/stage.js";
import { startToolbar } from "./ui/toolbar.js";
import { startVerdict } from "./ui/verdict.js";

function restoreScroll({ scrollTop }) {
  if (scrollTop === null) scrollToRank(rankByNumber.get(outline.leader));
  else byId("scroller").scrollTop = scrollTop;
}

const darkScreen = matchMedia("(prefers-color-scheme: dark)");
const followScreen = () => update({ theme: darkScreen.matches ? "dark" : "light" });
darkScreen.addEventListener("change", followScreen);
followScreen();

const opened = readLink();
update(opened.changes);
startVerdict();
startStage();
startToolbar();
startDetails();
startPointer();
startKeyboard();
restoreScroll(opened);
draw();
startLink();
startCharts(outline.charts);

function restore(hash) {
  const link = readLink(hash);
  update(link.changes);
  restoreScroll(link);
}
addEventListener("hashchange", () => restore(location.hash));

// For a page that embeds this one, and for the tests and the benchmark.
window.timeline = { state, setView, draw, boxOf, extent: outline.extent, framed: { ...framed, restore } };
performance.mark("timeline-drawn");

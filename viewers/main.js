// Starts the page. Data flows one way: data/ -> lanes/ -> draw/ -> ui/ -> views/, round the one `state`.

import { outline, rankByNumber } from "./data/model.js";
import { plot } from "./shell/plots.js";
import { state, update } from "./state.js";
import { startDetails } from "./ui/details.js";
import { byId, element } from "./ui/dom.js";
import { framed } from "./ui/framed.js";
import { startKeyboard } from "./ui/keyboard.js";
import { readLink, startLink } from "./ui/link.js";
import { scrollToRank, setView } from "./ui/navigate.js";
import { startPicker } from "./ui/picker.js";
import { startPointer } from "./ui/pointer.js";
import { AFTER_PAINT_MS, boxOf, draw, startStage } from "./ui/stage.js";
import { startTabs } from "./ui/tabs.js";
import { startToolbar } from "./ui/toolbar.js";
import { startVerdict } from "./ui/verdict.js";
import { showAccount } from "./views/account.js";
import { showCauses } from "./views/causes.js";
import { showStacks } from "./views/stacks.js";

function restoreScroll({ scrollTop }) {
  if (scrollTop === null) scrollToRank(rankByNumber.get(outline.leader));
  else byId("scroller").scrollTop = scrollTop;
}

function showCharts(section) {
  section.append(...Array.from({ length: outline.charts }, () => element("div", { className: "card" })));
  plot(section.children);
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
startLink();
startTabs({
  timeline: draw,
  ...(outline.has_time ? { account: showAccount, stacks: showStacks, causes: showCauses } : {}),
  ...(outline.charts ? { charts: showCharts } : {}),
});
requestAnimationFrame(() => setTimeout(startPicker, AFTER_PAINT_MS));

function restore(hash) {
  const link = readLink(hash);
  update(link.changes);
  restoreScroll(link);
}
addEventListener("hashchange", () => restore(location.hash));

// For a page that embeds this one, and for the tests and the benchmark.
window.timeline = { state, setView, draw, boxOf, extent: outline.extent, framed: { ...framed, restore } };
performance.mark("timeline-drawn");

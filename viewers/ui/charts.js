// The plotly charts. plotly.js is unpacked only when they come into sight, to keep the first paint quick.

import { readText } from "../data/blobs.js";
import { subscribe } from "../state.js";
import { byId, element } from "./dom.js";
import { stage } from "./stage.js";

const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };

function themed(layout) {
  const { panel, text, muted, grid, line } = stage.palette;
  const axis = (given) => ({ ...given, gridcolor: grid, linecolor: line, color: muted });
  return {
    ...layout,
    paper_bgcolor: panel,
    plot_bgcolor: panel,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: text },
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
}

async function plot(holders) {
  const [library, figures] = await Promise.all([readText("plotly"), readText("figures").then(JSON.parse)]);
  document.head.append(element("script", { textContent: library }));
  const drawAll = () => figures.forEach(({ data, layout }, i) => window.Plotly.react(holders[i], data, themed(layout), CONFIG));
  drawAll();
  subscribe(["theme"], drawAll);
}

export function startCharts(count) {
  const charts = byId("charts");
  byId("show-charts").hidden = !count;
  if (!count) return;
  byId("show-charts").onclick = () => charts.scrollIntoView();
  charts.append(...Array.from({ length: count }, () => element("div", {})));
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    plot(charts.children);
  }, { rootMargin: "0px 0px -8px 0px" });
  observer.observe(charts);
}

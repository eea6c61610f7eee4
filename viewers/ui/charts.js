// The plotly charts. plotly.js is unpacked only when they come into sight, to keep the first paint quick.

import { plot } from "../shell/plots.js";
import { byId, element } from "./dom.js";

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

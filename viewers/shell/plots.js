// Draws the plotly figures that overlaptrace/render/page.py embeds, in the colours of the page's theme.

import { readText } from "../data/blobs.js";
import { element } from "../ui/dom.js";

// The buttons are listed, since plotly's own choice has one that uploads the chart.
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** A figure may give a colour as var(--name), which plotly.js cannot read by itself. */
function withColours(key, value) {
  const name = key.endsWith("color") && /^var\(--([\w-]+)\)$/.exec(value)?.[1];
  return name ? colour(name) : value;
}

function themed(layout) {
  const [panel, text, muted, grid, line] = ["panel", "text", "muted", "grid", "line"].map(colour);
  const axes = new Set(["xaxis", "yaxis", ...Object.keys(layout).filter((key) => /^[xy]axis\d+$/.test(key))]);
  const axis = (name) => [name, { ticklabelstandoff: 4, ...layout[name], gridcolor: grid, linecolor: line, color: muted }];
  return {
    ...layout,
    ...Object.fromEntries([...axes].map(axis)),
    paper_bgcolor: panel,
    plot_bgcolor: panel,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: text },
    // Keeps the reader's zoom when the theme changes.
    uirevision: true,
  };
}

/** One figure in each of the elements, in order. */
export async function plot(holders) {
  const [library, figures] = await Promise.all([readText("plotly"), readText("figures")]);
  document.head.append(element("script", { textContent: library }));
  const draw = ({ data, layout }, i) => window.Plotly.react(holders[i], data, themed(layout), CONFIG);
  const drawAll = () => JSON.parse(figures, withColours).forEach(draw);
  drawAll();
  new MutationObserver(drawAll).observe(document.documentElement, { attributeFilter: ["data-theme"] });
}

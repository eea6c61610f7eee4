// The key to the colours. It is drawn, not HTML, so that a saved picture carries it too.

import { outline } from "../data/model.js";
import { STATE_STYLES, STYLE } from "../lanes/styles.js";
import { drawText, fillBox } from "./canvas.js";
import { font } from "./palette.js";

const LINE_HEIGHT = 18;
const PADDING = 4;
const SWATCH = 14;

const RANK_KINDS = ["hidden", "maybe_hidden", "transfer", "waiting", "overhead", "file_io", "off_cpu", "idle", "maybe_polling", "left_out"]
  .filter((kind) => outline.kinds_shown.includes(kind))
  .map((kind) => [kind, outline.names[kind]]);
const HOLDS = outline.has_holds ? [["hold", "held post"]] : [];

// Each group is shown if any rank has rows in the table named first.
const GROUPS = [
  ["strip", "Rank", RANK_KINDS],
  ["calls", "Thread", [
    ["compute", "compute"], ["post", "post"], ["completion", "Test, Wait"], ["polling", "polls amid compute"],
    ["blocking", "blocking"], ...HOLDS,
  ]],
  ["threads", "State", outline.thread_states.map((name) => [STATE_STYLES[name], name])],
  ["device_calls", "GPU call", [["post", "launch"], ["blocking", "sync"]]],
  ["work", "Stream", [["kernel", "compute kernel"], ["transferring", "communication"], ["copy", "copy"]]],
  ["requests", "Request", [
    ["posted", "posted"], ["stalled", "stalled"], ["moving", "moving"], ["complete", "complete"],
    ["inferredMoving", "inferred, not observed"],
  ]],
  ["path", "Critical path", [["pathWork", "work"]]],
].filter(([table]) => outline.ranks.some((rank) => rank.rows[table]));

export const legendText = GROUPS.map(([, title, keys]) => `${title}: ${keys.map(([, word]) => word).join(", ")}`).join(". ");

const measurer = new OffscreenCanvas(1, 1).getContext("2d");

function arrange(width) {
  const placed = [];
  let [x, line] = [12, 0];
  const lengthOf = ({ style, text }) => {
    measurer.font = font(11, style ? 400 : 650);
    return measurer.measureText(text).width + (style ? SWATCH + 14 : 8);
  };
  for (const [, title, keys] of GROUPS) {
    const entries = [{ text: title }, ...keys.map(([style, text]) => ({ style, text }))];
    let needed = entries.reduce((sum, entry) => sum + lengthOf(entry), 0);
    for (const entry of entries) {
      if (x > 12 && x + Math.max(needed, lengthOf(entry)) > width) [x, line] = [12, line + 1];
      placed.push({ ...entry, x, y: PADDING + (line + 0.5) * LINE_HEIGHT });
      x += lengthOf(entry);
      needed = 0;
    }
    x += 14;
  }
  return { placed, height: (line + 1) * LINE_HEIGHT + 2 * PADDING };
}

export const legendHeight = (width) => arrange(width).height;

export function drawLegend(context, { width, palette }) {
  for (const { style, text, x, y } of arrange(width).placed) {
    context.font = font(11, style ? 400 : 650);
    drawText(context, text, x + (style ? SWATCH + 4 : 0), y + 0.5, style ? palette.muted : palette.text);
    if (!style) continue;
    const { fill, hatched } = palette.styles[STYLE[style]];
    const height = style === "complete" ? 2 : 10;
    fillBox(context, fill, Math.round(x), y - height / 2, SWATCH, height);
    if (hatched) fillBox(context, palette.hatch, Math.round(x), y - height / 2, SWATCH, height);
  }
}

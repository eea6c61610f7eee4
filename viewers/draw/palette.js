// The colours of the current theme, in the forms that the canvases need.

import { STYLES } from "../lanes/styles.js";

const FAMILY = "Inter, system-ui, sans-serif";
export const font = (size, weight = 400) => `${weight} ${size}px ${FAMILY}`;

const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

function inkOn([red, green, blue]) {
  return 0.299 * red + 0.587 * green + 0.114 * blue > 135 ? "#141b26" : "#ffffff";
}

function hatchPattern(colour) {
  const tile = new OffscreenCanvas(6, 6).getContext("2d");
  Object.assign(tile, { strokeStyle: colour, globalAlpha: 0.45, lineWidth: 1.4 });
  tile.stroke(new Path2D("M-1 7L7 -1M-1 1L1 -1M5 7L7 5"));
  return tile.createPattern(tile.canvas, "repeat");
}

export function readPalette() {
  const computed = getComputedStyle(document.documentElement);
  const colour = (name) => computed.getPropertyValue(`--${name}`).trim();
  const palette = Object.fromEntries(
    ["page", "panel", "band", "line", "grid", "text", "muted", "accent", "transfer"].map((name) => [name, colour(name)]),
  );
  palette.hatch = hatchPattern(palette.panel);
  palette.styles = STYLES.map(({ colour: name, hatched }) => {
    const rgb = channels(colour(name));
    return { fill: colour(name), ink: inkOn(rgb), rgb, hatched };
  });
  // As in ImageData on a little-endian machine, without alpha.
  palette.pixels = Uint32Array.from(palette.styles, ({ rgb }) => rgb[0] | (rgb[1] << 8) | (rgb[2] << 16));
  return palette;
}

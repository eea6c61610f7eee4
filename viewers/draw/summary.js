// Binned shares of hidden, exposed and compute time, as stacked columns.

import { outline } from "../data/model.js";
import { STYLE } from "../lanes/styles.js";

const images = new WeakMap();

function render(shares, palette, height) {
  const { bins } = outline;
  // Colours weighted by how much of each pixel they cover, then that coverage.
  const sums = new Float32Array(4 * height);
  const colours = outline.bin_kinds.map((kind) => palette.styles[STYLE[kind]].rgb);
  const image = new ImageData(bins, height);
  for (let bin = 0; bin < bins; bin++) {
    sums.fill(0);
    let level = 0;
    colours.forEach((rgb, kind) => {
      const reach = Math.min(level + (shares[kind * bins + bin] / 255) * height, height);
      for (let y = Math.floor(level); y < reach; y++) {
        const covered = Math.min(reach, y + 1) - Math.max(level, y);
        for (let channel = 0; channel < 3; channel++) sums[4 * y + channel] += rgb[channel] * covered;
        sums[4 * y + 3] += covered;
      }
      level = reach;
    });
    for (let y = 0; y < level; y++) {
      const at = 4 * ((height - 1 - y) * bins + bin);
      for (let channel = 0; channel < 3; channel++) image.data[at + channel] = sums[4 * y + channel] / sums[4 * y + 3];
      image.data[at + 3] = 255 * sums[4 * y + 3];
    }
  }
  const context = new OffscreenCanvas(bins, height).getContext("2d");
  context.putImageData(image, 0, 0);
  return context.canvas;
}

export function drawSummary(context, palette, shares, scale, span, top, height) {
  if (images.get(shares)?.palette !== palette) images.set(shares, { palette, image: render(shares, palette, height) });
  const [start, end] = outline.extent;
  const perNs = outline.bins / (end - start);
  const [first, bins] = [(span.start - start) * perNs, (span.end - span.start) * perNs];
  const [left, width] = [scale.x(span.start), scale.x(span.end) - scale.x(span.start)];
  context.imageSmoothingEnabled = bins > width;
  context.drawImage(images.get(shares).image, first, 0, bins, height, left, top, width, height);
}

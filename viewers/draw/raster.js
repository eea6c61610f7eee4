// Turns layers into lines of pixels, at a cost that follows the pixels and not the bars.
// Each plane is one line of an atlas, which is then stretched to the height of its row.

import { lowerBound } from "../lanes/layer.js";

// A lone bar narrower than a pixel must still be seen. In a crowd, opacity shows the time covered.
const LONE_OPACITY = 0.7;
const CROWD_OPACITY = 0.1;
const LONE_PIXELS = 4;
const PARTED_PIXELS = 5;
// With more bars to a pixel than this, no one of them can be seen, and cells two pixels wide do as well.
const DENSE_BARS = 2;

function over(colour, opacity, below) {
  if (!below) return colour | ((opacity * 255) << 24);
  const kept = ((below >>> 24) / 255) * (1 - opacity);
  const alpha = opacity + kept;
  const share = opacity / alpha;
  const red = (colour & 255) * share + (below & 255) * (1 - share);
  const green = ((colour >>> 8) & 255) * share + ((below >>> 8) & 255) * (1 - share);
  const blue = ((colour >>> 16) & 255) * share + ((below >>> 16) & 255) * (1 - share);
  return red | (green << 8) | (blue << 16) | ((alpha * 255) << 24);
}

export class Atlas {
  #context = new OffscreenCanvas(1, 1).getContext("2d");
  #image = new ImageData(1, 1);
  #pixels;

  begin(view, width, lines, colours) {
    if (this.#image.width !== width || this.#image.height < lines) {
      this.#image = new ImageData(width, lines + 32);
      Object.assign(this.#context.canvas, { width, height: this.#image.height });
    }
    this.#pixels = new Uint32Array(this.#image.data.buffer).fill(0, 0, width * lines);
    Object.assign(this, { view, width, lines, colours });
  }

  /** Paints a layer on a line, and returns the positions of its bars at least `roomy` pixels wide. */
  paint(line, layer, opacity, roomy) {
    const { view, width, colours } = this;
    const { start, end, style } = layer;
    const pixels = this.#pixels.subarray(line * width, (line + 1) * width);
    const origin = view.start;
    const perNs = width / (view.end - origin);
    const alpha = Math.round(opacity * 255) << 24;
    const wide = [];
    let [i, last] = layer.range(view);
    const cell = last - i > DENSE_BARS * width ? 2 : 1;
    while (i < last) {
      const from = (start[i] - origin) * perNs;
      const to = (end[i] - origin) * perNs;
      if (to - from >= cell) {
        const left = Math.max(Math.round(from), 0);
        const right = Math.min(Math.round(to), width);
        const colour = colours[style[i]] | alpha;
        for (let x = right - (right - left >= PARTED_PIXELS ? 2 : 1); x >= left; x--) pixels[x] = colour;
        if (right - left >= roomy) wide.push(i);
        i++;
        continue;
      }
      const x = Math.max(Math.floor(from / cell), 0) * cell;
      let next = Math.min(lowerBound(start, origin + (x + cell) / perNs, i + 1), last);
      if (next - 1 > i && (end[next - 1] - start[next - 1]) * perNs >= cell) next--;
      const { totals } = layer;
      const covered = Math.min((totals[next] - totals[i]) * perNs / cell, 1);
      const lone = i === 0 || (start[i] - end[i - 1]) * perNs > LONE_PIXELS;
      const least = lone ? LONE_OPACITY : CROWD_OPACITY;
      const colour = colours[style[layer.uniform ? i : layer.longest(i, next)]];
      const strength = opacity * (least + (1 - least) * covered);
      for (let at = x; at < x + cell; at++) pixels[at] = over(colour, strength, pixels[at]);
      i = next;
    }
    return wide;
  }

  finish() {
    if (this.lines) this.#context.putImageData(this.#image, 0, 0, 0, 0, this.width, this.lines);
  }

  stretch(context, line, x, y, width, height) {
    context.drawImage(this.#context.canvas, 0, line, this.width, 1, x, y, width, height);
  }
}

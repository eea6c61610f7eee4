// Small things that every canvas here needs.

/** The width of the column of names, left of the time axis. */
export const GUTTER = 176;
export const RIGHT_MARGIN = 8;

/** A context that counts in CSS pixels and is as sharp as the screen. */
export function sizedContext(canvas, width, height, ratio = devicePixelRatio) {
  const [columns, rows] = [width, height].map((length) => Math.max(Math.round(length * ratio), 1));
  if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.textBaseline = "middle";
  return context;
}

/** Maps nanoseconds to CSS pixels and back, for a canvas `width` wide. */
export class Scale {
  constructor({ start, end }, width) {
    Object.assign(this, { start, end, left: GUTTER, right: Math.max(width - RIGHT_MARGIN, GUTTER + 1) });
    this.width = this.right - this.left;
    this.perNs = this.width / (end - start);
  }

  x(time) {
    return this.left + (time - this.start) * this.perNs;
  }

  /** Just outside the canvas at worst, since canvases lose precision on huge coordinates. */
  clampedX(time) {
    return Math.min(Math.max(this.x(time), this.left - 8), this.right + 8);
  }

  time(x) {
    return this.start + (x - this.left) / this.perNs;
  }
}

export function fillBox(context, colour, x, y, width, height, alpha = 1) {
  context.fillStyle = colour;
  context.globalAlpha = alpha;
  context.fillRect(x, y, width, height);
  context.globalAlpha = 1;
}

export function drawText(context, text, x, y, colour, align = "left") {
  context.fillStyle = colour;
  context.textAlign = align;
  context.fillText(text, x, y);
}

/** As much of a text as fits, in the context's font. */
export function shortened(context, text, width) {
  let kept = text.slice(0, Math.ceil(width / 2));
  let needed = context.measureText(kept).width;
  if (kept === text && needed <= width) return text;
  do {
    kept = kept.slice(0, Math.min(kept.length - 1, Math.floor((kept.length * width) / needed)));
    needed = context.measureText(`${kept}…`).width;
  } while (kept && needed > width);
  return kept && `${kept}…`;
}

/** Text in a rounded box, centred on `y`. */
export function drawPill(context, text, x, y, width, fill, ink) {
  context.fillStyle = fill;
  context.beginPath();
  context.roundRect(x, y - 10, width, 20, 5);
  context.fill();
  drawText(context, text, x + width / 2, y + 0.5, ink, "center");
}

// Bars and swatches in HTML, with the same look for each kind of time as on the canvases.

import { STYLE, STYLES } from "../lanes/styles.js";
import { element } from "./dom.js";

export function swatch(kind) {
  const { colour, hatched } = STYLES[STYLE[kind]];
  const made = element("i", { className: hatched ? "hatched" : "" });
  made.style.backgroundColor = `var(--${colour})`;
  made.dataset.kind = kind;
  return made;
}

/** `parts` are [kind, amount] pairs, and `whole` is the amount that would fill the bar. */
export function stackedBar(parts, whole) {
  const segment = ([kind, amount]) => {
    const made = swatch(kind);
    made.style.flexBasis = `${(100 * amount) / whole}%`;
    return made;
  };
  return element("span", { className: "stacked" }, ...parts.filter(([, amount]) => amount > 0).map(segment));
}

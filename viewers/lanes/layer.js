// Sorted, disjoint bars, indexed so that any run of them can be summed up in logarithmic time.

/** The first position from `low` on whose value is at least `target`. Nearby answers come fastest. */
export function lowerBound(values, target, low = 0) {
  let step = 1;
  let high = low;
  while (high < values.length && values[high] < target) {
    low = high + 1;
    high += step;
    step *= 2;
  }
  high = Math.min(high, values.length);
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] < target) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Runs no longer than this are scanned, which is quicker than a walk through the tree.
const SHORT_RUN = 12;

export class Layer {
  #totals;
  #tree;
  #matching = { matcher: null, layer: null };

  /** `rows` are positions in one of the rank's tables; `styleOf` maps a position to a style. */
  constructor(rank, table, rows, styleOf) {
    const { start } = rank.tables[table];
    const { end } = table === "phases" ? rank.phaseIndex : rank.tables[table];
    Object.assign(this, { rank, table, styleOf, rows: Int32Array.from(rows), length: rows.length });
    this.start = new Float64Array(rows.length);
    this.end = new Float64Array(rows.length);
    this.style = new Uint8Array(rows.length);
    for (let i = 0; i < rows.length; i++) {
      this.start[i] = start[rows[i]];
      this.end[i] = end[rows[i]];
      this.style[i] = styleOf(rows[i]);
    }
    this.uniform = this.style.every((style) => style === this.style[0]);
  }

  item(position) {
    return { rank: this.rank, table: this.table, index: this.rows[position] };
  }

  /** The positions, first to last + 1, of the bars that touch a span. */
  range({ start, end }) {
    const first = lowerBound(this.end, start);
    return [first, lowerBound(this.start, end, first)];
  }

  /** The position of the bar closest to a time, or -1 if none is within `tolerance`. */
  nearest(time, tolerance = Infinity) {
    const after = lowerBound(this.end, time);
    const ahead = after < this.length ? Math.max(this.start[after] - time, 0) : Infinity;
    const behind = after > 0 ? time - this.end[after - 1] : Infinity;
    if (!this.length || Math.min(ahead, behind) > tolerance) return -1;
    return ahead <= behind ? after : after - 1;
  }

  /** totals[i] is the summed length of the bars before i. */
  get totals() {
    if (!this.#totals) {
      const totals = (this.#totals = new Float64Array(this.length + 1));
      for (let i = 0; i < this.length; i++) totals[i + 1] = totals[i] + this.end[i] - this.start[i];
    }
    return this.#totals;
  }

  #longer(a, b) {
    return this.end[b] - this.start[b] > this.end[a] - this.start[a] ? b : a;
  }

  /** The position of the longest bar from `first` up to `last`, exclusive. */
  longest(first, last) {
    let best = first;
    if (last - first <= SHORT_RUN) {
      for (let i = first + 1; i < last; i++) best = this.#longer(best, i);
      return best;
    }
    const tree = (this.#tree ??= this.#buildTree());
    for (let low = first + this.length, high = last + this.length; low < high; low >>= 1, high >>= 1) {
      if (low & 1) best = this.#longer(best, tree[low++]);
      if (high & 1) best = this.#longer(best, tree[--high]);
    }
    return best;
  }

  #buildTree() {
    const tree = new Int32Array(2 * this.length);
    for (let i = 0; i < this.length; i++) tree[this.length + i] = i;
    for (let node = this.length - 1; node > 0; node--) tree[node] = this.#longer(tree[2 * node], tree[2 * node + 1]);
    return tree;
  }

  /** The bars that a search matches, as a layer, or null for none. */
  matching(matcher) {
    if (this.#matching.matcher !== matcher) {
      const test = matcher.test(this.rank, this.table);
      const layer = test && new Layer(this.rank, this.table, this.rows.filter(test), this.styleOf);
      this.#matching = { matcher, layer };
    }
    return this.#matching.layer;
  }
}

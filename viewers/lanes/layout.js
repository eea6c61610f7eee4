// Stacks hosts, ranks and the rows of their lanes. Positions are CSS pixels from the first line's top.

import { rankTest } from "../data/filters.js";
import { ranks, valueOf } from "../data/model.js";
import { lanesOf, pathLane, stripRow } from "./lanes.js";
import { lowerBound } from "./layer.js";

const HOST_HEIGHT = 22;
const LANE_GAP = 6;
const RANK_GAP = 4;

/** Such as the deep frames of an import, which would otherwise leave a tall gap in every step. */
function rarelyUsed(row, outermost) {
  const covered = ({ targets: [layer] }) => layer.totals[layer.length];
  return covered(row) < 0.02 * covered(outermost);
}

function rowHeight({ kind, rows }, row) {
  if (kind === "regions") return rows.length > 6 && rarelyUsed(row, rows[0]) ? 3 : 16;
  if (kind === "threads" && rows.length <= 2) return 24;
  if (kind === "streams" && rows.length <= 2) return 20;
  return rows.length <= 12 ? 17 : Math.max(Math.floor(204 / rows.length), 3);
}

/** One line of the layout: a host, a rank with its strip, or one row of a lane. */
class Line {
  constructor(fields) {
    Object.assign(this, fields);
  }

  get row() {
    return this.lane ? this.lane.rows[this.rowNumber] : this.rank && stripRow(this.rank);
  }

  /** The part that bars fill. */
  get bar() {
    if (!this.lane) return { top: this.top + (this.height - this.barHeight) / 2, height: this.barHeight };
    return { top: this.top, height: this.height - 1 };
  }
}

export class Layout {
  lines = [];
  height = 0;
  /** rank -> { top, bottom, lines } */
  blocks = new Map();

  constructor({ unfoldedRanks, foldedHosts, filters }) {
    const hosts = new Map();
    for (const rank of ranks.filter(rankTest(filters))) {
      if (!hosts.has(rank.host)) hosts.set(rank.host, []);
      hosts.get(rank.host).push(rank);
    }
    for (const [host, members] of hosts) {
      const folded = foldedHosts.has(host);
      this.#add({ host, members, folded, height: HOST_HEIGHT });
      if (folded) continue;
      for (const rank of members) this.#addRank(rank, !unfoldedRanks.has(rank.rank), filters);
    }
    this.bottoms = Float64Array.from(this.lines, (line) => line.top + line.height);
  }

  #add(fields) {
    this.lines.push(new Line({ ...fields, top: this.height }));
    this.height += fields.height;
  }

  #addRank(rank, folded, filters) {
    const [top, first] = [this.height, this.lines.length];
    this.#add({ rank, folded, height: folded ? 20 : 26, barHeight: 16 });
    for (const lane of [...(folded ? [] : lanesOf(rank, filters)), ...pathLane(rank, filters)]) {
      lane.rows.forEach((row, rowNumber) => this.#add({ rank, lane, rowNumber, height: rowHeight(lane, row) }));
      this.height += LANE_GAP;
    }
    if (!folded) this.height += RANK_GAP;
    this.blocks.set(rank, { top, bottom: this.height, folded, lines: this.lines.slice(first) });
  }

  between(top, bottom) {
    const first = lowerBound(this.bottoms, top);
    return this.lines.slice(first, lowerBound(this.bottoms, bottom, first) + 1);
  }

  lineAt(y) {
    const line = this.lines[lowerBound(this.bottoms, y)];
    return line && y >= line.top ? line : null;
  }

  /** The line that draws an item, and the item's place in it; null if it is folded or filtered away. */
  find(item) {
    const start = valueOf(item, "start");
    for (const line of this.blocks.get(item.rank)?.lines ?? []) {
      for (const layer of line.row.targets) {
        if (layer.table !== item.table) continue;
        for (let position = lowerBound(layer.start, start); layer.start[position] === start; position++) {
          if (layer.rows[position] === item.index) return { line, layer, position };
        }
      }
    }
    return null;
  }
}

// Finds events by function, source line, communicator, cause, or region or kernel name.

import { rankTest, requestTest } from "./filters.js";
import { outline, ranks, valueOf } from "./model.js";

// table -> the filter that hides its lanes
const SHOWN_BY = {
  calls: "threads", requests: "requests", regions: "regions", device_calls: "launches", work: "streams", threads: "states",
};
const TABLES = Object.keys(SHOWN_BY);

export class Matcher {
  /** table -> [column, whether each of its codes matches] */
  #columns;
  #filters;

  /** What the filters hide does not match. */
  constructor(query, filters) {
    this.#filters = filters;
    const needle = query.trim().toLowerCase();
    const flags = (texts) => texts.map((text) => text.toLowerCase().includes(needle));
    const named = (table, column) => [column, flags(outline.labels[table][column])];
    const sites = ["site", flags(outline.sites.map((site) => `${site.label} ${site.function} ${site.stack}`))];
    const columns = {
      calls: [named("calls", "function"), sites],
      device_calls: [named("device_calls", "function"), sites],
      requests: [
        named("requests", "function"),
        named("requests", "cause"),
        ["comm", flags(outline.communicators.map((communicator) => communicator.name))],
      ],
      regions: [named("regions", "name")],
      work: [named("work", "name"), sites],
      threads: [named("threads", "function")],
    };
    this.#columns = Object.fromEntries(
      TABLES.map((table) => [table, columns[table].filter(([, hits]) => hits.includes(true))]),
    );
  }

  /** A test of row positions in one table of one rank, or null if no row can match. */
  test(rank, table) {
    if (table === "phases") {
      const ofRequest = this.test(rank, "requests");
      const { request } = rank.tables.phases;
      return ofRequest && ((index) => ofRequest(request[index]));
    }
    const checks = (this.#columns[table] ?? []).map(([column, hits]) => [rank.tables[table][column], hits]);
    if (!checks.length || !this.#filters[SHOWN_BY[table]]) return null;
    const passes = table === "requests" ? requestTest(rank, this.#filters) : () => true;
    return (index) => checks.some(([codes, hits]) => hits[codes[index]]) && passes(index);
  }

  #each(visit) {
    for (const rank of ranks.filter(rankTest(this.#filters))) {
      for (const table of TABLES) {
        const matches = this.test(rank, table);
        if (!matches) continue;
        const { start } = rank.tables[table];
        for (let index = 0; index < start.length; index++) {
          if (matches(index)) visit(start[index], rank, table, index);
        }
      }
    }
  }

  count() {
    let total = 0;
    this.#each(() => total++);
    return total;
  }

  /**
   * The match after (direction 1) or before (-1) an item, or else a time, wrapping round at the ends.
   * Matches go in order of start, and those that start together in the order that #each visits them.
   */
  step(direction, item, time) {
    const from = item ? valueOf(item, "start") : time;
    let passed = false;
    let next = null;
    let wrapped = null;
    let earlier = 0;
    let total = 0;
    const better = (start, best) => !best || (direction > 0 ? start < best.start : start >= best.start);
    this.#each((start, rank, table, index) => {
      const current = rank === item?.rank && table === item.table && index === item.index;
      const after = start > from || (start === from && (passed || !item));
      const before = !after && !current;
      passed ||= current;
      total++;
      if (direction > 0 ? !after : before) earlier++;
      if ((direction > 0 ? after : before) && better(start, next)) next = { start, rank, table, index };
      if (better(start, wrapped)) wrapped = { start, rank, table, index };
    });
    if (!total) return null;
    const { rank, table, index } = next ?? wrapped;
    const position = direction > 0 ? (next ? earlier + 1 : 1) : next ? earlier : total;
    return { item: { rank, table, index }, position, total };
  }
}

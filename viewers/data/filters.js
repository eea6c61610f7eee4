// What the filters let through, for the lanes and the search alike.

import { parseBytes } from "../format.js";
import { NONE } from "./model.js";

export function rankTest({ ranks }) {
  const runs = [...ranks.matchAll(/(\d+)(?:\s*-\s*(\d+))?/g)].map(([, first, last]) => [+first, +(last ?? first)]);
  return ({ rank }) => !runs.length || runs.some(([first, last]) => rank >= first && rank <= last);
}

/** A test of row positions in a rank's requests. One of unknown size is in no range of sizes. */
export function requestTest({ tables: { requests } }, filters) {
  const tests = ["peer", "tag"]
    .filter((column) => filters[column] !== "")
    .map((column) => (row) => requests[column][row] === Number(filters[column]));
  const [least, most] = [parseBytes(filters.size), parseBytes(filters.sizeTo)];
  if (least !== null || most !== null) {
    const { bytes } = requests;
    tests.push((row) => bytes[row] !== NONE && bytes[row] >= (least ?? 0) && bytes[row] <= (most ?? Infinity));
  }
  return (row) => tests.every((test) => test(row));
}

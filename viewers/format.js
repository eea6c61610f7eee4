// Quantities as people read them; overlaptrace/units.py does the same for the terminal.

const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];
const BYTE_UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]];
const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export const formatCount = (count) => grouped.format(count);

function scaled(value, units) {
  const [unit, size] = units.find(([, each]) => value >= each * 0.9995) ?? units.at(-1);
  const amount = value / size;
  return `${amount >= 1000 ? formatCount(amount) : Number(amount.toPrecision(3))} ${unit}`;
}

export const formatDuration = (ns) => (ns === 0 ? "0 s" : scaled(ns, TIME_UNITS));
export const formatBytes = (bytes) => scaled(bytes, BYTE_UNITS);

export function formatShare(share) {
  if (share > 0 && share < 0.0095) return share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
  return `${Math.round(share * 100)}%`;
}

/** A point in time, with enough digits to tell it from one `resolution` away. */
export function formatInstant(ns, resolution, magnitude = ns) {
  const [unit, size] = TIME_UNITS.find(([, each]) => Math.abs(magnitude) >= each) ?? TIME_UNITS.at(-1);
  const digits = Math.max(0, Math.ceil(Math.log10(size / Math.max(resolution, 1)) - 1e-9));
  return `${(ns / size).toFixed(digits)} ${unit}`;
}

/** As the command line reads a size: K, M, G and KiB are powers of 1024, and kB, MB of 1000. Null if it is none. */
export function parseBytes(text) {
  const [, number, prefix, suffix] = /^\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?b)?|b)?\s*$/.exec(text.toLowerCase()) ?? [];
  return number ? Math.round(number * (suffix === "b" ? 1000 : 1024) ** " kmgt".indexOf(prefix ?? " ")) : null;
}

// Reads the format that overlaptrace/render/timeline/columns.py describes.
// A column is decoded when first used, so a folded rank costs little more than its strip.

const HEADER_BYTES = 17;
const DELTA = 0x10;
const TIME_COLUMNS = ["start", "end", "launch"];

const widthAt = (bytes, offset) => bytes[offset] & ~DELTA;

function decodeColumn(bytes, offset, rows) {
  const header = new DataView(bytes.buffer, bytes.byteOffset + offset, HEADER_BYTES);
  const values = new Float64Array(rows).fill(header.getFloat64(1, true));
  for (let plane = 0; plane < widthAt(bytes, offset); plane++) {
    const first = offset + HEADER_BYTES + plane * rows;
    const weight = 256 ** plane;
    for (let i = 0; i < rows; i++) values[i] += bytes[first + i] * weight;
  }
  if (bytes[offset] & DELTA) {
    values[0] = header.getFloat64(9, true);
    for (let i = 1; i < rows; i++) values[i] += values[i - 1];
  }
  return values;
}

function defineLazy(object, name, make) {
  Object.defineProperty(object, name, {
    configurable: true,
    get: () => Object.defineProperty(object, name, { value: make() })[name],
  });
}

function timesAt(times, positions, distances) {
  for (let i = 0; i < positions.length; i++) {
    positions[i] = times[positions[i] + (distances ? distances[i] : 0)];
  }
  return positions;
}

/** table name -> { length, column name -> Float64Array } */
export function decodeRank(bytes, rows, columnNames) {
  let offset = 0;
  const nextColumn = (length) => {
    if (!length) return () => new Float64Array(0);
    const at = offset;
    offset += HEADER_BYTES + widthAt(bytes, at) * length;
    return () => decodeColumn(bytes, at, length);
  };

  const shared = {};
  defineLazy(shared, "times", nextColumn(rows.times));
  const tables = {};
  for (const [name, columns] of Object.entries(columnNames)) {
    const table = { length: rows[name] ?? 0 };
    const raw = Object.fromEntries(columns.map((column) => [column, nextColumn(table.length)]));
    for (const column of columns) {
      const asTimes = () => timesAt(shared.times, raw.start(), column === "start" ? null : raw[column]());
      defineLazy(table, column, TIME_COLUMNS.includes(column) ? asTimes : raw[column]);
    }
    tables[name] = table;
  }
  return tables;
}

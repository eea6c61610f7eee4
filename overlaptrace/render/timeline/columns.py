"""The page's binary format. viewers/data/columns.js reads what this writes.

A column of integers is one byte of flags (bytes per value, plus DELTA), a float64 base, a float64
first value, then one plane for each byte of (value - base). Planes compress far better than whole
numbers, since the high ones are nearly constant.

A rank is its sorted distinct times, as one column, followed by the columns of its tables. Tables
name a time by its position among those, so each time costs its bytes only once.
"""

import struct
from collections.abc import Mapping

import numpy as np

Table = Mapping[str, np.ndarray]

DELTA = 0x10
# "start" is stored as a position, and the others as a distance from it.
TIME_COLUMNS = ("start", "end", "launch")


def encode_column(values: np.ndarray) -> bytes:
    values = values.astype(np.int64)
    steps = np.diff(values, prepend=values[:1])
    delta = np.ptp(steps) * 2 < np.ptp(values)
    stored = steps if delta else values
    base = int(stored.min())
    width = (int(np.ptp(stored)).bit_length() + 7) // 8
    planes = (stored - base).astype("<u8").view(np.uint8).reshape(-1, 8)[:, :width].T
    return struct.pack("<Bdd", width | (DELTA if delta else 0), base, values[0]) + planes.tobytes()


def encode_rank(tables: Mapping[str, Table]) -> tuple[dict[str, int], bytes]:
    """The number of rows of "times" and of each table that has any, and their bytes in that order."""
    filled = {name: table for name, table in tables.items() if len(table["start"])}
    if not filled:
        return {}, b""
    times = np.unique(np.concatenate([t[c] for t in filled.values() for c in TIME_COLUMNS if c in t]))
    parts = [encode_column(times)]
    for table in filled.values():
        start = np.searchsorted(times, table["start"])
        for name, values in table.items():
            if name in TIME_COLUMNS:
                values = start if name == "start" else np.searchsorted(times, values) - start
            parts.append(encode_column(values))
    rows = {name: len(table["start"]) for name, table in filled.items()}
    return {"times": len(times), **rows}, b"".join(parts)

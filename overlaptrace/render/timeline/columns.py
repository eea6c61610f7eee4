"""The page's binary format. viewers/data/columns.js reads what this writes.

A column of integers is one byte of flags (bytes per value, plus DELTA), a float64 base, a float64
first value, then one plane for each byte of (value - base). Planes compress far better than whole
numbers, since the high ones are nearly constant.

A rank is its sorted distinct times, as one column, followed by the columns of its tables. Tables
name a time by its position among those, so each time costs its bytes only once.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from overlaptrace import native
from overlaptrace.arrays import distinct

Table = Mapping[str, np.ndarray]

# "start" is stored as a position, and the others as a distance from it.
TIME_COLUMNS = ("start", "end", "launch")


def _encode_column(values: np.ndarray, firsts: np.ndarray) -> list[bytes]:
    found = native.run("encode_column", values=values.astype(np.int64, copy=False), firsts=firsts)
    return [found["data"][first:end].tobytes() for first, end in pairwise(found["offsets"].tolist())]


def encode_ranks(
    tables: Mapping[str, tuple[np.ndarray, Table]], ranks: np.ndarray
) -> list[tuple[dict[str, int], bytes]]:
    """For each rank: the number of rows of "times" and of each table that has any, and their bytes.

    Each table comes with the rank of its rows, which are in order of that.
    """
    filled = {name: (rank, table) for name, (rank, table) in tables.items() if len(rank)}
    timed = [(rank, table[c]) for rank, table in filled.values() for c in TIME_COLUMNS if c in table]
    if not timed:
        return [({}, b"")] * len(ranks)
    # The ranks' times are laid end to end, so that one sort serves all.
    least = min(int(time.min()) for _, time in timed)
    span = max(int(time.max()) for _, time in timed) - least + 1
    origin = np.searchsorted(ranks, np.arange(ranks[-1] + 1)) * span - least
    times = distinct(np.concatenate([origin[rank] + time for rank, time in timed]))
    firsts = {"times": np.searchsorted(times, np.arange(len(ranks) + 1) * span)}
    columns = [_encode_column(times % span + least, firsts["times"])]
    for name, (rank, table) in filled.items():
        firsts[name] = np.r_[np.searchsorted(rank, ranks.astype(rank.dtype)), len(rank)]
        start = np.searchsorted(times, origin[rank] + table["start"])
        for column, values in table.items():
            if column == "start":
                values = start - firsts["times"][:-1].repeat(np.diff(firsts[name]))
            elif column in TIME_COLUMNS:
                values = np.searchsorted(times, origin[rank] + values) - start
            columns.append(_encode_column(values, firsts[name]))
    counts = np.diff([*firsts.values()]).T.tolist()
    return [
        ({name: rows for name, rows in zip(firsts, own, strict=True) if rows}, b"".join(parts))
        for own, parts in zip(counts, zip(*columns, strict=True), strict=True)
    ]

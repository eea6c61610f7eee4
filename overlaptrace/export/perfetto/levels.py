"""Gives each row of a table a track on which it overlaps no other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.arrays import is_ordered, order_by, order_within
from overlaptrace.export.perfetto.writer import Texts, Writer

# Enough to outweigh the Python round each piece, which then takes a few megabytes.
ROWS_PER_PIECE = 1 << 15


def placed(writer: Writer, table: pd.DataFrame, names: Texts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows at a time, and the track of each. The table has rank, start_ns and end_ns.

    A track's rows come in order of start, and a rank's tracks are listed in order of their first start.
    """
    if table.empty:
        return
    rank, start, end = (table[column].to_numpy() for column in ("rank", "start_ns", "end_ns"))
    numbers, distinct = pd.factorize(np.asarray(names.choices, object))
    group = numbers[names.codes]
    group += rank * np.int64(len(distinct))

    order = np.arange(len(group)) if is_ordered(group) else order_by(group)
    found = native.run("slice_levels", order=order, group=group, start_ns=start, end_ns=end)
    if found["unordered"][0]:
        order = order_within(group, start)
        found = native.run("slice_levels", order=order, group=group, start_ns=start, end_ns=end)
    level, opening = found["level"], np.flatnonzero(found["opens_group"])
    del group, found

    first_row, levels = order[opening], np.maximum.reduceat(level, opening) + 1
    first_track = np.cumsum(levels) - levels
    tracks = np.empty(levels.sum(), np.int64)
    for at in np.lexsort((first_row, start[first_row])).tolist():
        owner, name = int(rank[first_row[at]]), names.choices[names.codes[first_row[at]]]
        tracks[first_track[at] :][: levels[at]] = [writer.track(owner, name, n) for n in range(levels[at])]

    edges = np.append(opening, len(order))
    for first in range(0, len(order), ROWS_PER_PIECE):
        piece = slice(first, first + ROWS_PER_PIECE)
        lowest = np.repeat(first_track, np.diff(edges.clip(piece.start, piece.stop)))
        yield order[piece], tracks[lowest + level[piece]]

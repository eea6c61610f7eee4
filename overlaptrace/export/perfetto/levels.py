"""Gives each row of a table a track on which it overlaps no other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.arrays import firsts_of, is_ordered, order_by, order_within, starts_run
from overlaptrace.export.perfetto.writer import Texts, Writer

# Enough to outweigh the Python round each piece, which then takes a few megabytes.
ROWS_PER_PIECE = 1 << 15
_NO_LEVELS = np.zeros(0, np.int64)


def placed(writer: Writer, table: pd.DataFrame, names: Texts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows at a time, and the track of each. The table has rank, start_ns, end_ns and is_own.

    A track's rows follow those of earlier windows, and come in order of start. A rank's tracks are
    listed in order of their first start.
    """
    if not len(order := np.flatnonzero(table["is_own"])):
        return
    rank, start, end = (table[column].to_numpy() for column in ("rank", "start_ns", "end_ns"))
    numbers, distinct = pd.factorize(np.asarray(names.choices, object))
    group = numbers[names.codes]
    group += rank * np.int64(len(distinct))

    if not is_ordered(group):
        order = order[order_by(group[order])]
    opens = starts_run(group[order])
    if (~opens[1:] & (np.diff(start[order]) < 0)).any():
        order = order[order_within(group[order], start[order])]
    first_row = order[opening := np.flatnonzero(opens)]
    keys = [(int(rank[row]), names.choices[names.codes[row]]) for row in first_row.tolist()]
    earlier = [writer.busy_until.get(key, _NO_LEVELS) for key in keys]
    found = native.run(
        "slice_levels",
        order=order,
        opens_group=opens,
        start_ns=start,
        end_ns=end,
        earlier={"count": [*map(len, earlier)], "end_ns": np.concatenate(earlier)},
    )
    level, first_track = found["level"], firsts_of(found["levels"])
    writer.busy_until.update(zip(keys, np.split(found["busy_until"], first_track[1:-1]), strict=True))
    tracks = np.empty(first_track[-1], np.int64)
    for at in np.lexsort((first_row, start[first_row])).tolist():
        (owner, name), own = keys[at], tracks[first_track[at] : first_track[at + 1]]
        own[:] = [writer.track(owner, name, number) for number in range(len(own))]

    edges = np.hstack((opening, len(order)))
    for first in range(0, len(order), ROWS_PER_PIECE):
        piece = slice(first, first + ROWS_PER_PIECE)
        lowest = np.repeat(first_track[:-1], np.diff(edges.clip(piece.start, piece.stop)))
        yield order[piece], tracks[lowest + level[piece]]

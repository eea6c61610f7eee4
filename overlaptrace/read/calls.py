"""A process's calls, regions and pauses, from its records."""

import numpy as np

from overlaptrace.read.columns import Columns
from overlaptrace.read.format import Kind
from overlaptrace.read.process import ProcessRecords, usually_without
from overlaptrace.trace import NONE

# Stands for the end of something that never ended, until the end of the trace is known.
NEVER = np.iinfo(np.int64).max // 2


def decode_calls(source: ProcessRecords) -> Columns:
    rows = source.call_rows
    kind, lane = source.kind[rows], source.lane_of(rows)
    start_tick, ticks = source.field("large", rows), source.field("medium", rows)
    end_tick = start_tick + ticks
    slow = source.rows(Kind.SLOW)
    slow_call = source.call_of(slow).astype(np.intp)
    end_tick[slow_call] = source.field("large", slow)

    start, end = source.nanoseconds(start_tick), source.nanoseconds(end_tick)
    last_of_lane = np.ones(len(rows), bool)
    last_of_lane[:-1] = lane[1:] != lane[:-1]
    folded = kind == int(Kind.FOLD)
    # A thread's calls follow one another, though counters that differ between cores can say otherwise.
    overrun = ((end[:-1] > start[1:]) & ~(last_of_lane | folded)[:-1]).nonzero()[0]
    end[overrun] = start[overrun + 1]
    np.maximum(end, start, out=end)

    busy = end - start
    count, spin, longest = np.ones(len(rows), np.int32), np.zeros(len(rows), np.int32), busy.copy()
    if len(folds := folded.nonzero()[0]):
        records = rows[folds]
        count[folds] = source.field("count", records) & 0x7FFFFFFF
        busy[folds] = np.minimum(source.duration_ns(source.field("busy", records)), busy[folds])
        longest[folds] = np.minimum(source.duration_ns(source.field("longest", records)), busy[folds])
        spin[folds] = np.minimum(source.duration_ns(source.field("spin", records)), 2**30)
    cpu_ns = np.full(len(rows), NONE, np.int64)
    cpu_ns[slow_call] = np.minimum(np.maximum(source.field("first", slow), 0), busy[slow_call])

    # One that never returned and is not the last was left by an exception or a longjmp.
    unreturned = ticks == 0
    is_open = unreturned & last_of_lane
    end[is_open] = NEVER
    return {
        "lane": lane,
        "site": source.site_of(rows),
        "start_ns": start,
        "end_ns": end,
        "count": count,
        "busy_ns": busy,
        "spin_ns": spin,
        "longest_ns": longest,
        "cpu_ns": cpu_ns,
        "empty": folded | (kind == int(Kind.EMPTY_POLL)),
        "open": is_open,
        "failed": (kind == int(Kind.FAILED_CALL)) | (unreturned & ~is_open),
    }


def _ranges(
    source: ProcessRecords, rows: np.ndarray, track: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs each beginning with the next edge of its track: the beginnings' rows, starts and ends."""
    order = np.lexsort((source.field("large", rows), track))
    rows, track = rows[order], track[order]
    time, begins = source.nanoseconds(source.field("large", rows)), source.field("flags", rows) != 0
    has_next = np.r_[track[1:] == track[:-1], False][: len(rows)]
    return rows[begins], time[begins], np.where(has_next, np.roll(time, -1), NEVER)[begins]


@usually_without(Kind.REGION)
def decode_regions(source: ProcessRecords) -> Columns:
    edges = source.rows(Kind.REGION)
    track = source.lane_of(edges).astype(np.int64) << 16 | source.field("small", edges)
    rows, start, end = _ranges(source, edges, track)
    names = {number: name for thread in source.threads for number, name in thread.names.items()}
    numbers, codes = np.unique(source.field("medium", rows), return_inverse=True)
    return {
        "lane": source.lane_of(rows),
        "name": np.array([names.get(number, "") for number in numbers.tolist()], object)[codes],
        "source": np.full(len(rows), "marked", object),
        "depth": np.minimum(source.field("small", rows), 2**15 - 1).astype(np.int16),
        "start_ns": start,
        "end_ns": end,
    }


@usually_without(Kind.PAUSE)
def decode_pauses(source: ProcessRecords) -> Columns:
    edges = source.rows(Kind.PAUSE)
    _, start, end = _ranges(source, edges, np.zeros(len(edges), int))
    return {"start_ns": start, "end_ns": end}

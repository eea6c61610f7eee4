"""Folds a spinning loop's Tests and probes into one call, as the recorder does."""

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns
from overlaptrace.read.importers.functions import is_named
from overlaptrace.trace import NONE

# As in interpose/trace/call.c: a gap that is only the loop itself, and a poll that may have moved data.
_SPIN_NS, _SLOW_NS = 500, 50_000


def folded(calls: Columns, is_bare: np.ndarray, names: np.ndarray) -> tuple[Columns, np.ndarray]:
    """The calls with each fold in the row of its first poll, and flags for the rows to keep.

    A poll has failed if it holds no event and the same poll comes next.
    """
    start, end, subject = calls["start_ns"], calls["end_ns"], calls["subject"]
    code, distinct = pd.factorize(subject)
    is_poll = is_named(pd.Series(names[distinct]), r"test(all|any|some)?|im?probe")[code]
    repeats = (subject[1:] == subject[:-1]) & (calls["stack"][1:] == calls["stack"][:-1])
    has_failed, took = is_poll & is_bare & np.r_[repeats, False], end - start
    is_quick, gap = has_failed & (took < _SLOW_NS), np.r_[0, start[1:] - end[:-1]]
    joins = is_quick & np.r_[False, is_quick[:-1]] & (gap <= _SPIN_NS)
    first = np.flatnonzero(~joins)
    sums = {
        "count": np.diff(np.r_[first, len(start)]),
        "end_ns": np.maximum.reduceat(end, first),
        "busy_ns": np.where(has_failed[first], np.add.reduceat(took, first), NONE),
        "longest_ns": np.maximum.reduceat(took, first),
        "spin_ns": np.add.reduceat(gap * joins, first),
    }
    fold = np.cumsum(~joins) - 1
    return calls | {name: values[fold] for name, values in sums.items()}, ~joins

"""The strip beside each rank's name: its account of time, and what was hidden.

`compute` is all that can hide communication, so it holds the rank's idle time too.
"""

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.results import Analysis
from overlaptrace.arrays import is_ordered
from overlaptrace.arrays.intervals import Axis, Intervals, clusters
from overlaptrace.render.timeline.phases import MOVING

STRIP_KINDS = ("transfer", "waiting", "overhead", "file_io", "off_cpu", "hidden", "idle")


def strip_table(analysis: Analysis, axis: Axis, compute: Intervals, phases: pd.DataFrame) -> pd.DataFrame:
    """rank, kind (a position in STRIP_KINDS), start_ns, end_ns. Disjoint within a rank."""
    hidden = Intervals(*_hidden_spans(analysis, axis, compute, phases))
    idle = axis.intervals(analysis.aside_of("idle")) - hidden
    parts = {kind: axis.table(time.start, time.end) for kind, time in (("hidden", hidden), ("idle", idle))}
    parts |= {kind: analysis.aside_of(kind) for kind in ("file_io", "off_cpu")}
    others = pd.concat(part.assign(kind=STRIP_KINDS.index(kind)) for kind, part in parts.items())
    strip = native.run(
        "strip_rows",
        exposed=_in_order(analysis.exposed, axis),
        others=_in_order(others, axis),
        exposed_kinds=[STRIP_KINDS.index(kind) for kind in ("waiting", "transfer", "overhead")],
    )
    return pd.DataFrame(strip, copy=False)


def _in_order(table: pd.DataFrame, axis: Axis) -> pd.DataFrame:
    start = axis.at(table["rank"], table["start_ns"])
    return table if is_ordered(start) else table.iloc[np.argsort(start, kind="stable")]


def _hidden_spans(
    analysis: Analysis, axis: Axis, compute: Intervals, phases: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """The analysis gives each request's hidden time a length; this gives it a place in the compute."""
    operations, work = analysis.trace.operations, analysis.trace.device_work
    hidden = analysis.costs["hidden_ns"].fillna(0).to_numpy().astype(np.int64)
    moving = phases[(phases["phase"] == MOVING) & (hidden > 0)[phases["operation"]]]
    moving = moving.drop_duplicates("operation")
    rows = moving["operation"].to_numpy()
    rank = operations["rank"].to_numpy()[rows]
    earliest = compute.before(axis.at(rank, moving["start_ns"]))
    latest = compute.before(axis.at(rank, operations["complete_ns"].to_numpy()[rows]))
    order = np.argsort(earliest, kind="stable")
    earliest, latest, length = earliest[order], latest[order], hidden[rows][order]
    # Requests that moved together share one stretch of hidden time, so their parts go end to end.
    together = clusters(earliest, latest)
    queued = pd.Series(length).groupby(together).cumsum().to_numpy()
    slack = pd.Series(earliest - queued + length).groupby(together).cummax().to_numpy()
    end = np.minimum(slack + queued, latest)

    kernels = axis.intervals(work[work["communication"]])
    starts = np.concatenate([np.maximum(end - length, earliest), compute.before(kernels.start)])
    return _in_real_time(Intervals.union(starts, np.concatenate([end, compute.before(kernels.end)])), compute)


def _in_real_time(computed: Intervals, compute: Intervals) -> tuple[np.ndarray, np.ndarray]:
    """`computed` counts compute time only, as `compute.before` does."""
    stretches = Intervals(compute.before(compute.start), compute.before(compute.end))
    _, start, end = stretches.cut(computed.start, computed.end)
    shift = (compute.start - stretches.start)[np.searchsorted(stretches.end, start, side="right")]
    return start + shift, end + shift

"""The strip beside each rank's name: its account of time, and what was hidden.

`compute` is all that can hide communication, so it holds the rank's idle time too.
"""

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import is_collective_kernel, kernel_waits
from overlaptrace.analysis.overlap import hidden_bounds
from overlaptrace.analysis.results import Analysis
from overlaptrace.analysis.unseen_polls import maybe_polling
from overlaptrace.arrays import is_ordered
from overlaptrace.arrays.intervals import NOTHING, Axis, Intervals, clusters
from overlaptrace.render.timeline.phases import MOVING
from overlaptrace.render.verdict import class_name
from overlaptrace.trace import Trace

# kind -> its name. "maybe_hidden" lies between the bounds on the hidden time. A selection, or an experiment
# that held those steps, leaves "left_out" out of every figure.
STRIP_NAMES = {
    **{kind: f"exposed {kind}" for kind in ("transfer", "waiting", "overhead")},
    **{kind: class_name(kind) for kind in ("file_io", "off_cpu", "hidden")},
    "maybe_hidden": "maybe hidden",
    "maybe_polling": "compute or polling",
    "idle": "idle",
    "left_out": "left out",
}
STRIP_KINDS = tuple(STRIP_NAMES)


def moving_on_gpu(evidence: Evidence) -> Intervals:
    """Communication on the streams, but for a collective's kernel while it only waits for its peers."""
    work = evidence.trace.device_work
    in_calls = evidence.activity.axis.intervals(work[work["communication"] & ~is_collective_kernel(work)])
    return in_calls | evidence.derived(kernel_waits).moving


def left_out(trace: Trace, axis: Axis) -> Intervals:
    return axis.intervals(trace.unselected) - axis.intervals(trace.pauses)


def strip_table(analysis: Analysis, axis: Axis, compute: Intervals, phases: pd.DataFrame) -> pd.DataFrame:
    """rank, kind (a position in STRIP_KINDS), start_ns, end_ns. Disjoint within a rank."""
    polling = maybe_polling(analysis.evidence) & compute
    compute, (low_ns, more_ns) = compute - polling, hidden_bounds(analysis.trace, analysis.costs)
    ready_ns = np.maximum(analysis.costs["ready_ns"], analysis.trace.operations["post_ns"]).to_numpy()
    moves = phases[(phases["phase"] == MOVING) & (low_ns > 0)[phases["operation"]]].drop_duplicates(
        "operation"
    )
    moved_ns = ready_ns.copy()
    moved_ns[moves["operation"]] = moves["start_ns"]
    hidden = _placed(analysis, axis, compute, low_ns, moved_ns)
    hidden |= moving_on_gpu(analysis.evidence) & compute
    maybe = _placed(analysis, axis, compute - hidden, more_ns, ready_ns)
    times = {
        "hidden": hidden,
        "maybe_hidden": maybe,
        "maybe_polling": polling,
        "idle": axis.intervals(analysis.aside_of("idle")) - hidden - maybe - polling,
        "left_out": left_out(analysis.trace, axis),
    }
    parts = {kind: axis.table(time.start, time.end) for kind, time in times.items()}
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


def _placed(
    analysis: Analysis, axis: Axis, compute: Intervals, lengths_ns: np.ndarray, from_ns: np.ndarray
) -> Intervals:
    """The analysis gives each request's hidden time a length; this gives it a place in the compute."""
    operations, hidden = analysis.trace.operations, lengths_ns.astype(np.int64)
    if not len(rows := np.flatnonzero(hidden > 0)):
        return NOTHING
    rank = operations["rank"].to_numpy()[rows]
    earliest = compute.before(axis.at(rank, from_ns[rows]))
    latest = compute.before(axis.at(rank, operations["complete_ns"].to_numpy()[rows]))
    order = np.argsort(earliest, kind="stable")
    earliest, latest, length = earliest[order], latest[order], hidden[rows][order]
    # Requests that moved together share one stretch of hidden time, so their parts go end to end.
    together = clusters(earliest, latest)
    queued = pd.Series(length).groupby(together).cumsum().to_numpy()
    slack = pd.Series(earliest - queued + length).groupby(together).cummax().to_numpy()
    end = np.minimum(slack + queued, latest)
    return Intervals(*_in_real_time(Intervals.union(np.maximum(end - length, earliest), end), compute))


def _in_real_time(computed: Intervals, compute: Intervals) -> tuple[np.ndarray, np.ndarray]:
    """`computed` counts compute time only, as `compute.before` does."""
    stretches = Intervals(compute.before(compute.start), compute.before(compute.end))
    _, start, end = stretches.cut(computed.start, computed.end)
    shift = (compute.start - stretches.start)[np.searchsorted(stretches.end, start, side="right")]
    return start + shift, end + shift

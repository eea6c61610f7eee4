"""The strip beside each rank's name: its account of time, and what was hidden."""

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.account import account, exposed_table, hiding
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.overlap import costs, hidden_bounds
from overlaptrace.analysis.unseen_polls import maybe_polling
from overlaptrace.arrays import starts_run
from overlaptrace.arrays.intervals import NOTHING, Axis, Intervals, clusters
from overlaptrace.read.device_tables import is_collective_kernel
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
    return axis.intervals(trace.arrays.unselected) - axis.intervals(trace.arrays.pauses)


def strip_table(evidence: Evidence, phases: pd.DataFrame) -> pd.DataFrame:
    """rank, kind (a position in STRIP_KINDS), start_ns, end_ns. Disjoint within a rank."""
    axis, own, ready = evidence.activity.axis, evidence.derived(account), evidence.lifetimes.ready
    polling = evidence.derived(maybe_polling) & evidence.derived(hiding)
    compute = evidence.derived(hiding) - polling
    low_ns, more_ns = hidden_bounds(evidence.trace, evidence.derived(costs))
    operation, start_ns = phases["operation"].to_numpy(), phases["start_ns"].to_numpy()
    moves = np.flatnonzero((phases["phase"].to_numpy() == MOVING) & (low_ns > 0)[operation])
    first, moved = moves[starts_run(operation[moves])], ready.copy()
    moved[operation[first]] = axis.at(evidence.operations.rank[operation[first]], start_ns[first])
    hidden = _placed(evidence, compute, low_ns, moved) | (moving_on_gpu(evidence) & compute)
    maybe = _placed(evidence, compute - hidden, more_ns, ready)
    times = {
        "hidden": hidden,
        "maybe_hidden": maybe,
        "maybe_polling": polling,
        "idle": own.idle - hidden - maybe - polling,
        "left_out": left_out(evidence.trace, axis),
        "file_io": own.file_io,
        "off_cpu": own.off_cpu,
    }
    others, code = axis.merged(list(times.values()))
    found = native.run(
        "strip_rows",
        exposed=exposed_table(evidence),
        others=others.assign(kind=np.array([*map(STRIP_KINDS.index, times)])[code]),
        exposed_kinds=[STRIP_KINDS.index(kind) for kind in ("waiting", "transfer", "overhead")],
    )
    return pd.DataFrame(found["strip"], copy=False)


def _placed(evidence: Evidence, compute: Intervals, lengths_ns: np.ndarray, since: np.ndarray) -> Intervals:
    """The analysis gives each request's hidden time a length; this gives it a place in the compute."""
    if not len(rows := np.flatnonzero(lengths_ns >= 1)):
        return NOTHING
    earliest, latest = compute.before(since[rows]), compute.before(evidence.lifetimes.complete[rows])
    order = np.argsort(earliest, kind="stable")
    earliest, latest, length = earliest[order], latest[order], lengths_ns[rows[order]].astype(np.int64)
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

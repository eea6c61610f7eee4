"""How long the other end of a message sat in MPI, getting nowhere, while this end computed."""

import numpy as np

from overlaptrace.analysis import links
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.exposure import Exposure
from overlaptrace.analysis.landings import Landings
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.movement import Movement, landed_at
from overlaptrace.analysis.thresholds import BULK_OF_WORK, FASTEST_COPY, LARGE_BYTES
from overlaptrace.arrays import order_by
from overlaptrace.arrays.columns import Columns, select
from overlaptrace.trace import NONE, Trace


def _last_stretches(
    trace: Trace, activity: Activity, lifetimes: Lifetimes, landed: Landings, moved: Movement
) -> Columns:
    """The last stretch of work of each operation that may have held its partner up, in the trace's time."""
    may_have_worked = (moved.window_ns > 0) | landed.observed
    rows = np.flatnonzero(
        may_have_worked
        & (lifetimes.is_send | (lifetimes.size < LARGE_BYTES))
        & lifetimes.nonblocking
        & (lifetimes.partner != NONE)
    )
    end = activity.work.end_of_bulk(lifetimes.post[rows], lifetimes.complete[rows], BULK_OF_WORK)
    rows, end = rows[end > lifetimes.ready[rows]], end[end > lifetimes.ready[rows]]
    start = np.maximum(activity.in_calls().last_end(end - 1), lifetimes.ready[rows])
    to_ns = trace.operations["post_ns"].to_numpy()[rows] - lifetimes.post[rows]
    # By peer, so that the questions to the peers' intervals come nearly in order.
    order = order_by(trace.operations["peer"].to_numpy().take(rows))
    return select({"row": rows, "start_ns": start + to_ns, "end_ns": end + to_ns}, order)


def _sat_through(
    trace: Trace,
    activity: Activity,
    lifetimes: Lifetimes,
    landed: Landings,
    exposure: Exposure,
    stretches: Columns,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At the partners: the transfer time in each stretch after their own work, what was left after it, and
    how much of that they had no core."""
    rows = stretches["row"]
    rank, post_ns = (trace.operations[name].to_numpy()[rows] for name in ("rank", "post_ns"))
    done = landed_at(lifetimes, landed, rows)
    start, end = (activity.axis.at(rank, stretches[edge]) for edge in ("start_ns", "end_ns"))
    idle = np.maximum(start, activity.work.end_of_bulk(lifetimes.post[rows], done, BULK_OF_WORK))
    rest = done - lifetimes.post[rows] + post_ns - stretches["end_ns"]
    return exposure.transfer.within(idle, end), rest, activity.off_cpu.within(end, np.maximum(done, end))


def peer_stalled_ns(
    trace: Trace,
    activity: Activity,
    lifetimes: Lifetimes,
    landed: Landings,
    exposure: Exposure,
    moved: Movement,
) -> np.ndarray:
    """Movement.peer_stalled_ns."""
    stretches = _last_stretches(trace, activity, lifetimes, landed, moved)
    rows = stretches.pop("row")
    work_end = activity.axis.at(trace.operations["rank"].to_numpy()[rows], stretches["end_ns"])
    own_off_cpu = activity.off_cpu.within(work_end, lifetimes.complete[rows])
    stretches["row"] = lifetimes.partner[rows]
    stalled, rest, off_cpu = _sat_through(trace, activity, lifetimes, landed, exposure, stretches)

    size, link_ns = lifetimes.size[rows], moved.link_ns[rows]
    too_long = stalled > links.longest_copy_ns(size)
    # On a link of unknown rate a long receive may be just the link, unless far less time finished the job.
    too_long_for_link = np.where(
        np.isnan(link_ns), too_long & (stalled > 2 * rest), stalled + rest > 1.3 * link_ns
    )
    excess = np.where(moved.through_kernel[rows], too_long_for_link, too_long)
    found = np.zeros(len(lifetimes.size), np.int64)
    # Fragments move only while both ends run.
    moving = rest - off_cpu - own_off_cpu
    found[rows] = stalled * (excess & (stalled > moving / 2) & (rest >= size / FASTEST_COPY))
    return found

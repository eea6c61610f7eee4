"""How long the other end of a message sat in MPI, getting nowhere, while this end computed."""

import numpy as np

from overlaptrace.analysis import links
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.exposure import Exposure
from overlaptrace.analysis.lifetimes import LARGE_BYTES, Lifetimes
from overlaptrace.analysis.movement import BULK_OF_WORK, Movement, landed_at
from overlaptrace.analysis.sightings import Sightings
from overlaptrace.team import Parcel
from overlaptrace.team.routes import Numbering
from overlaptrace.trace import NONE, Trace


def _last_stretches(
    trace: Trace, activity: Activity, life: Lifetimes, seen: Sightings, moved: Movement
) -> Parcel:
    """The last stretch of work of each operation that may have held its partner up, in the trace's time."""
    may_have_worked = (moved.window_ns > 0) | seen.observed
    rows = np.flatnonzero(
        may_have_worked
        & (life.is_send | (life.size < LARGE_BYTES))
        & life.nonblocking
        & (life.partner != NONE)
    )
    end = activity.work.end_of_bulk(life.post[rows], life.complete[rows], BULK_OF_WORK)
    rows, end = rows[end > life.ready[rows]], end[end > life.ready[rows]]
    start = np.maximum(activity.in_calls().last_end(end - 1), life.ready[rows])
    to_ns = trace.operations["post_ns"].to_numpy()[rows] - life.post[rows]
    return {"row": rows, "start_ns": start + to_ns, "end_ns": end + to_ns}


def _sat_through(
    trace: Trace, activity: Activity, life: Lifetimes, seen: Sightings, exposure: Exposure, stretches: Parcel
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At the partners: the transfer time in each stretch after their own work, what was left after it, and
    how much of that they had no core."""
    rows = stretches["row"]
    rank, post_ns = (trace.operations[name].to_numpy()[rows] for name in ("rank", "post_ns"))
    landed = landed_at(life, seen, rows)
    start, end = (activity.axis.at(rank, stretches[edge]) for edge in ("start_ns", "end_ns"))
    idle = np.maximum(start, activity.work.end_of_bulk(life.post[rows], landed, BULK_OF_WORK))
    rest = landed - life.post[rows] + post_ns - stretches["end_ns"]
    return exposure.transfer.within(idle, end), rest, activity.off_cpu.within(end, np.maximum(landed, end))


def peer_stalled_ns(
    numbering: Numbering,
    trace: Trace,
    activity: Activity,
    life: Lifetimes,
    seen: Sightings,
    exposure: Exposure,
    moved: Movement,
) -> np.ndarray:
    """Movement.peer_stalled_ns."""
    stretches = _last_stretches(trace, activity, life, seen, moved)
    rows = stretches.pop("row")
    work_end = activity.axis.at(trace.operations["rank"].to_numpy()[rows], stretches["end_ns"])
    own_off_cpu = activity.off_cpu.within(work_end, life.complete[rows])
    route = numbering.route_to(life.partner[rows])
    stretches = route.send(row=life.partner[rows], **stretches)
    stretches["row"] = stretches["row"] - numbering.first
    stalled, rest, off_cpu = map(route.reply, _sat_through(trace, activity, life, seen, exposure, stretches))

    size, link_ns = life.size[rows], moved.link_ns[rows]
    too_long = stalled > links.longest_copy_ns(size)
    # On a link of unknown rate a long receive may be just the link, unless far less time finished the job.
    too_long_for_link = np.where(
        np.isnan(link_ns), too_long & (stalled > 2 * rest), stalled + rest > 1.3 * link_ns
    )
    excess = np.where(moved.through_kernel[rows], too_long_for_link, too_long)
    found = np.zeros(len(life.size), np.int64)
    # Fragments move only while both ends run.
    moving = rest - off_cpu - own_off_cpu
    found[rows] = stalled * (excess & (stalled > moving / 2) & (rest >= size / links.FASTEST_COPY))
    return found

"""The program itself waits at once, or chains blocking exchanges."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording
from overlaptrace.analysis.thresholds import CALL_OVERHEAD_NS, HABIT, LARGE_BYTES
from overlaptrace.arrays import flags_at, scattered
from overlaptrace.arrays.intervals import NEVER

# Compute that is too short to count as work still leaves no room to gain, if it is this many times the cost.
AMPLE = 2


def _after_ample_compute(evidence: Evidence) -> np.ndarray:
    """The unbroken compute just before the completing call is long beside all that the operation cost."""
    own, exposure, compute = evidence.lifetimes, evidence.exposure, evidence.activity.compute
    began = np.append(compute.start, NEVER)[compute.holding(own.last_call - 1)]
    length = own.last_call - np.maximum(began, own.posted)
    return length > AMPLE * np.maximum(exposure.transfer_ns + exposure.overhead_ns, CALL_OVERHEAD_NS)


def _polled_amid_work(evidence: Evidence) -> np.ndarray:
    """Completed by a lone Test that came after some work: the program did not wait, it only asked."""
    lifetimes, work = evidence.lifetimes, evidence.activity.work
    rows = np.flatnonzero(evidence.has_role(evidence.column("complete_call"), "test"))
    work_end = work.last_end(lifetimes.last_call[rows])
    return scattered(
        rows,
        (work_end > lifetimes.posted[rows]) & (work_end == lifetimes.last_call[rows]),
        len(lifetimes.size),
    )


def detect(evidence: Evidence) -> Hits:
    own, moved, ranks = evidence.lifetimes, evidence.movement, evidence.trace.ranks
    # A small blocking collective is there to synchronise.
    synchronises = own.is_collective & ~own.nonblocking & (own.size < LARGE_BYTES)
    eligible = own.communicates & (own.size > 0) & ~synchronises
    # Seeing no compute proves nothing where kernels were not recorded.
    if len(unseen := ranks["rank"][ranks["gpu"] == "absent"]):
        eligible &= ~np.isin(evidence.column("rank"), unseen)
    waits = ~moved.offered_window & ~_polled_amid_work(evidence)
    if (waits & own.nonblocking).any():
        waits &= ~_after_ample_compute(evidence)
    rows = np.flatnonzero(eligible & waits & ~flags_at(evidence.stalls.rows, len(waits)))
    call, cost_ns = evidence.column("complete_call")[rows], evidence.exposure.transfer_ns[rows]
    return Hits(rows, call, cost_ns, habit=Habit(eligible, HABIT))


def describe(found: Found) -> Wording:
    if found.mostly("nonblocking"):
        summary, change = "The program waits at once, with no compute to hide the transfer.", "Move"
    else:
        summary, change = (
            "Blocking calls leave no room to overlap.",
            "Use the nonblocking form, post all at once, and move",
        )
    remedy = f"{change} work that does not need this data between the post and the wait."
    if found.on_one_host:
        remedy += " Within a node that gains little unless a spare core makes the copy."
    functions = ", ".join(sorted(found.commonest("function")[:2]))
    return Wording(
        summary,
        f"{found.things} ({functions}) had next to no compute beside them.",
        remedy,
        example="overlap",
    )


RULE = Rule("no-overlap-window", detect, describe)

"""The program itself waits at once, or chains blocking exchanges."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.exposure import IN_OTHERS
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording, both_ends_ns
from overlaptrace.analysis.thresholds import CALL_OVERHEAD_NS, HABIT, LARGE_BYTES
from overlaptrace.arrays import flags_at, scattered
from overlaptrace.trace import NONE

# Compute that is too short to count as work still leaves no room to gain, if it is this many times the cost.
AMPLE = 2


def _after_ample_compute(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """The unbroken compute just before the completing call is long beside all that the operation cost."""
    own, exposure, compute = evidence.lifetimes, evidence.exposure, evidence.activity.compute
    stretch = compute.holding((last_call := own.last_call[rows]) - 1)
    began = np.maximum(
        compute.start[stretch[found := np.flatnonzero(stretch != NONE)]], own.posted[rows[found]]
    )
    cost_ns = np.maximum(
        exposure.transfer_ns[rows[found]] + exposure.overhead_ns[rows[found]], CALL_OVERHEAD_NS
    )
    return scattered(found, last_call[found] - began > AMPLE * cost_ns, len(rows))


def _polled_amid_work(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """Completed by a lone Test that came after some work: the program did not wait, it only asked."""
    own, is_tested = evidence.lifetimes, evidence.has_role(evidence.operations.complete_call[rows], "test")
    work_end = evidence.activity.work.last_end(last_call := own.last_call[rows])
    return is_tested & (work_end > own.posted[rows]) & (work_end == last_call)


def detect(evidence: Evidence) -> Hits:
    own, moved, ranks = evidence.lifetimes, evidence.movement, evidence.trace.ranks
    # A small blocking collective is there to synchronise.
    synchronises = own.is_collective & ~own.nonblocking & (own.size < LARGE_BYTES)
    eligible = own.communicates & (own.size > 0) & ~synchronises
    # Work after an access would hide nothing of what the access itself carried.
    eligible &= ~(
        evidence.operations.has("kind", "put", "get") & (2 * moved.paid_in_posts_ns > moved.paid_ns)
    )
    # Seeing no compute proves nothing where kernels were not recorded.
    if len(unseen := ranks["rank"][ranks["gpu"] == "absent"]):
        eligible &= ~np.isin(evidence.operations.rank, unseen)
    rows = np.flatnonzero(eligible & ~moved.offered_window & ~flags_at(evidence.stalls.rows, len(eligible)))
    # A blocking call has no time between its post and its end.
    requests = rows[at := np.flatnonzero(own.nonblocking[rows])]
    rows = np.delete(
        rows, at[_after_ample_compute(evidence, requests) | _polled_amid_work(evidence, requests)]
    )
    # An end that was posted early has no window either, if this one comes only as its work is over.
    paid_ns = evidence.exposure.paid_ns[IN_OTHERS] * ~moved.has_window
    paid_ns[rows] = evidence.exposure.transfer_ns[rows]
    call, cost_ns = evidence.operations.complete_call[rows], both_ends_ns(evidence, rows, paid_ns)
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
    is_message = found.mostly(found.sample["is_send"] | found.sample["is_receive"])
    example = "nonblocking-collective" if found.mostly("is_collective") else "overlap" * is_message
    return Wording(
        summary,
        f"{found.things} ({functions}) had next to no compute beside them.",
        remedy,
        example=example,
    )


RULE = Rule("no-overlap-window", detect, describe)

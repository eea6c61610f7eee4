"""The transfer began, then stood still between calls."""

import numpy as np

from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.remedies import make_progress, progress_example, progress_fix
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording
from overlaptrace.analysis.thresholds import HABIT, SMALLEST_WINDOW
from overlaptrace.arrays.intervals import Intervals

# Without landings: at least this share of the cost was still to pay after the polls and the work.
LEFT_OVER = 0.25
# Between hosts, a transfer that keeps this share of its final rate during the work does not stand still.
BUSY_RATE = 2 / 3
# A socket's few megabytes keep a link of 25 Gbit/s busy for this long between two polls.
SOCKETS_LAST_NS = 1_000_000


def _link_was_busy(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """Whether the work was only too short for the link.

    The rank's bytes then landed about as fast during it as after it. Or it was polled throughout, which
    also holds for a derived type that lands all at once.
    """
    lifetimes, activity, landings = evidence.lifetimes, evidence.activity, evidence.trace.landings
    operation = landings["operation"].to_numpy()
    seen = activity.axis.at(evidence.operations.rank[operation], landings["seen_ns"])
    order = seen.argsort(kind="stable")
    so_far = np.r_[0, np.cumsum((landings["words"].to_numpy() * lifetimes.size[operation])[order])]
    end = evidence.movement.done[rows]
    edges = [lifetimes.ready[rows], activity.work.end_of_bulk(lifetimes.post[rows], end, 1.0), end]
    during, after = np.diff(so_far[np.searchsorted(seen[order], edges, side="right")], axis=0)
    work_ns, rest_ns = np.diff(edges, axis=0).astype(float)
    work = activity.work
    is_long = work.end - work.start > SOCKETS_LAST_NS
    unpolled_ns = Intervals(work.start[is_long], work.end[is_long]).within(edges[0], end)
    kept_its_rate = (during > 0) & (during * rest_ns >= BUSY_RATE * after * work_ns)
    return kept_its_rate & evidence.landed.observed[rows] | (
        unpolled_ns <= (1 - BUSY_RATE) * work.within(edges[0], end)
    )


def detect(evidence: Evidence) -> Hits:
    lifetimes, landed, moved = evidence.lifetimes, evidence.landed, evidence.movement
    eligible = evidence.large_request & ~(
        lifetimes.is_send & lifetimes.of_partner(evidence.large_request, False)
    )
    rows = np.flatnonzero(eligible)
    paid, at_end, through_kernel = moved.paid_ns[rows], moved.paid_at_end_ns[rows], moved.through_kernel[rows]
    left_over = (at_end >= moved.least_transfer_ns[rows]) & (at_end >= LEFT_OVER * paid)
    suspects = left_over & through_kernel & moved.polled[rows]
    if suspects.any():
        left_over[suspects] = ~_link_was_busy(evidence, rows[suspects])
    # Compute between landings is no stall if the link was busy throughout, and then little is left over.
    stood_still = (landed.stalled_ns[rows] > SMALLEST_WINDOW * paid) & (landed.between_calls[rows] < 0.5)
    stood_still &= left_over | ~through_kernel
    inferred = moved.polled[rows] & left_over & moved.has_window[rows]
    sighted = landed.observed[rows] & (stood_still | ~through_kernel)
    is_stalled = np.where(sighted, stood_still, inferred)
    rows, sighted = rows[is_stalled], sighted[is_stalled]
    return Hits(
        rows,
        evidence.operations.post_call[rows],
        np.where(sighted, moved.paid_after_stall_ns[rows], moved.paid_at_end_ns[rows]),
        np.where(sighted, OBSERVED, INFERRED),
        Habit(eligible, HABIT),
        facts={"stalled_ns": landed.stalled_ns[rows], "rest_ns": moved.paid_at_end_ns[rows]},
    )


def describe(found: Found) -> Wording:
    if found.basis == "observed":
        seen = f"had partly landed, and then nothing did during {found.typical('stalled_ns')} of compute"
    else:
        seen = f"were tested during the compute, yet {found.typical('rest_ns')} of each was left after it"
    return Wording(
        "The transfer begins, then stands still between MPI calls.",
        f"{found.things} {seen}.",
        make_progress(found),
        example=progress_example(found),
        fix=progress_fix(found),
    )


RULE = Rule("stalled-transfer", detect, describe, finds_stalls=True)

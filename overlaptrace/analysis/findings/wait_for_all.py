"""Data that had arrived sat unused behind a late message.

The work up to the rank's next send is taken to be an equal part for each message. Starting on it sooner helps
only as far as the late rank then waits in its turn; otherwise that rank simply has more to do.
"""

from typing import NamedTuple

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording
from overlaptrace.analysis.thresholds import SHORTEST_WORK_NS
from overlaptrace.arrays import flags_at, in_ranges, scattered
from overlaptrace.arrays.intervals import count_up_to
from overlaptrace.trace import NONE

# Where lateness is only chance, the late rank is the next to wait about every second time.
HABIT_OF_ORDER = 2 / 3
# So many of the receives that complete with a late one, or after it, are looked at.
MOST_RECEIVES = 64


class _Waits(NamedTuple):
    rows: np.ndarray  # the late receives
    usable_ns: np.ndarray  # of their waiting
    early: np.ndarray  # how many other messages had come
    unused_ns: np.ndarray  # for how long the first had, by the end of the wait


def _waits(evidence: Evidence) -> _Waits:
    own, activity = evidence.lifetimes, evidence.activity
    is_matched = own.is_receive & (own.partner != NONE) & own.communicates
    rows = np.flatnonzero(
        is_matched & (evidence.exposure.late_ns >= SHORTEST_WORK_NS) & (own.awaited != NONE)
    )
    if not len(rows):
        return _Waits(rows, *np.zeros((3, 0)))
    receives = np.flatnonzero(is_matched & ~own.is_lasting)
    receives = receives[np.argsort(own.complete[receives], kind="stable")]
    done, outgoing = own.complete[receives], np.sort(own.post[own.is_send | own.is_collective], kind="stable")
    start, origin = own.complete[rows], activity.axis.origin_of(evidence.operations.rank[rows])
    first, beyond = count_up_to(done, start - 1), origin + activity.axis.span - 1
    end = np.minimum(np.hstack((outgoing, beyond.max()))[count_up_to(outgoing, start - 1)], beyond)
    end = np.minimum(end, np.hstack((done, beyond.max())).take(first + MOST_RECEIVES, mode="clip"))
    count = np.clip(count_up_to(done, end) - first, 0, MOST_RECEIVES)
    wait, other = np.arange(len(rows)).repeat(count), receives[in_ranges(first, first + count)]

    lead_ns = np.clip(
        own.peer_post[rows][wait] - evidence.sent(other), 0, evidence.exposure.late_ns[rows][wait]
    )
    lead_ns *= lead_ns >= SHORTEST_WORK_NS
    unused_ns = np.zeros(len(rows))
    np.maximum.at(unused_ns, wait, lead_ns)
    part_ns = (activity.work - activity.off_cpu).within(start, end) / np.maximum(count, 1)
    shift = activity.axis.origin_of(evidence.operations.rank[own.awaited[rows]]) - origin
    limits = (np.bincount(wait, np.minimum(lead_ns, part_ns[wait]), len(rows)), unused_ns)
    usable_ns = np.minimum(*limits)
    in_turn_ns = evidence.exposure.waiting.within(start + shift, end + shift)
    usable_ns = np.minimum(usable_ns, in_turn_ns) * (2 * in_turn_ns >= usable_ns)
    return _Waits(
        rows,
        usable_ns * (usable_ns >= SHORTEST_WORK_NS),
        np.bincount(wait, lead_ns > 0, len(rows)),
        unused_ns,
    )


def costs_ns(evidence: Evidence) -> np.ndarray:
    """For each operation. It is a part of its waiting for a late sender."""
    waits = evidence.derived(_waits)
    return scattered(waits.rows, waits.usable_ns, len(evidence.operations))


def detect(evidence: Evidence) -> Hits:
    waits = evidence.derived(_waits)
    rows, cost_ns, early, unused_ns = (values[waits.usable_ns > 0] for values in waits)
    habit = Habit(flags_at(waits.rows, len(evidence.operations)), HABIT_OF_ORDER)
    facts = {"early": early, "unused_ns": unused_ns}
    return Hits(rows, evidence.operations.complete_call[rows], cost_ns, habit=habit, facts=facts)


def describe(found: Found) -> Wording:
    early = round(found.median("early"))
    return Wording(
        "Data that has arrived sits unused while the rank waits for a later message.",
        f"In {found.count:,} waits, {early:,} other message{'s' * (early != 1)} had come up to "
        f"{found.typical('unused_ns')} earlier. The late rank then waited while this one worked.",
        "If each message has work of its own, do that as it arrives, with MPI_Waitany or MPI_Waitsome.",
        example="waitany",
    )


RULE = Rule("wait-for-all", detect, describe, has_own_cost=True, depth=1, fewest_hits=2)

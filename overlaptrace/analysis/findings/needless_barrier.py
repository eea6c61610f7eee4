"""A barrier only adds waiting: the rank that it waits for is the next to wait."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording, matches
from overlaptrace.analysis.thresholds import HABIT_OF_BLOCKING
from overlaptrace.arrays import flags_at, scattered
from overlaptrace.arrays.intervals import NEVER
from overlaptrace.trace import NONE

# In a program that calls any of these, a barrier may be what makes it correct.
_NEED_ORDER = ("MPI_Win_", "MPI_File_", "MPI_Rsend", "MPI_Irsend")


def _waits(evidence: Evidence) -> np.ndarray:
    if any(name.startswith(_NEED_ORDER) for name in evidence.calls.names("function")):
        return np.zeros(0, np.intp)
    rows = np.flatnonzero(matches(evidence, "MPI_Barrier", "operations"))
    return rows[(evidence.exposure.late_ns[rows] > 0) & (evidence.lifetimes.awaited[rows] != NONE)]


def costs_ns(evidence: Evidence) -> np.ndarray:
    """For each operation. It is all of its waiting for the last rank, or none."""
    own, exposure, call = evidence.lifetimes, evidence.exposure, evidence.operations.complete_call
    if not len(rows := evidence.derived(_waits)):
        return np.zeros(len(call))
    late, ns, calls = own.awaited[rows], exposure.late_ns[rows], len(evidence.calls) + 1
    # Only up to the ranks' next meeting could the one make up for what the other lost.
    is_exchange = own.is_receive & flags_at(call[own.is_send], calls)[call]
    origin = evidence.activity.axis.origin_of(evidence.operations.rank[late])
    meetings = np.r_[0, np.sort(own.complete[own.is_collective | is_exchange], kind="stable"), NEVER]
    since = np.maximum(meetings[np.searchsorted(meetings, own.post[late], "right") - 1], origin)
    until = meetings[np.searchsorted(meetings, own.complete[late], "right")]
    until = np.minimum(until, origin + evidence.activity.axis.span)
    waits_next = 2 * exposure.waiting.within(own.complete[late], until) >= ns
    # A rank that was held up since their last meeting only passes that delay on.
    was_held = 2 * (exposure.exposed | evidence.activity.off_cpu).within(since, own.post[late]) >= ns
    return scattered(rows, ns * (waits_next & ~was_held), len(call))


def detect(evidence: Evidence) -> Hits:
    waits, ns = evidence.derived(_waits), evidence.derived(costs_ns)
    rows = waits[ns[waits] > 0]
    habit = Habit(flags_at(waits, len(ns)), HABIT_OF_BLOCKING)
    return Hits(rows, evidence.operations.complete_call[rows], ns[rows], habit=habit)


def describe(found: Found) -> Wording:
    return Wording(
        "A barrier only adds waiting: the ranks take turns at being late.",
        f"At {found.count:,} barriers, ranks waited {found.typical()} each for one that then waited too.",
        "Remove it, unless it orders files, shared memory or timers. Messages and collectives need none.",
        example="no-barrier",
    )


RULE = Rule("needless-barrier", detect, describe, has_own_cost=True, depth=1, fewest_hits=2)

"""Messages that were ready together moved one after another."""

import numpy as np

from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording
from overlaptrace.analysis.movement import cpu_ns
from overlaptrace.analysis.progress import Progress, progress
from overlaptrace.analysis.thresholds import HABIT_OF_SERIALIZING, SMALLEST_BLOCKING_BYTES
from overlaptrace.arrays import scattered
from overlaptrace.trace import NONE

# A pipeline starts the next message before the last has ended. Two that share less than this of their joint
# span still moved in turn; interleaved ones share nearly all of it.
MOST_OVERLAP = 0.4
# One call may end a message and begin the next. Their other words then tell the order, given this many.
LEAST_SHARE_IN_ORDER = 0.25


def _handed_over(evidence: Evidence, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Whether a single look saw the end of one message and the start of the next, and the rest apart."""
    landings = evidence.trace.landings
    operation, words = landings["operation"].to_numpy(), landings["words"].to_numpy()
    if not len(operation):
        return np.zeros(len(earlier), bool)
    last = np.searchsorted(operation, earlier, side="right") - 1
    first = np.minimum(np.searchsorted(operation, later), len(operation) - 1)
    seen_ns, changed = landings["seen_ns"].to_numpy(), np.bincount(operation, words)
    shared = (operation[last] == earlier) & (operation[first] == later) & (seen_ns[last] == seen_ns[first])
    both = changed[operation[last]] + changed[operation[first]]
    return shared & (both - words[last] - words[first] >= LEAST_SHARE_IN_ORDER * both)


def _in_order_of_moving(evidence: Evidence, watched: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The receives that are large enough to tell, and when each began to move and was done."""
    lifetimes, landed = evidence.lifetimes, evidence.landed
    rows = np.flatnonzero(
        evidence.large_request & lifetimes.is_receive & (lifetimes.size >= SMALLEST_BLOCKING_BYTES)
    )
    start = np.where(watched[rows], landed.start[rows], lifetimes.ready[rows])
    end = np.where(watched[rows], landed.end[rows], lifetimes.complete[rows])
    order = np.lexsort((end, start))
    return rows[order], start[order], end[order]


def _pairs_in_turn(
    evidence: Evidence, answered: Progress, watched: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each operation: whether it moved after the one before, and whether they were ready together."""
    lifetimes, landed = evidence.lifetimes, evidence.landed
    rows, start, end = _in_order_of_moving(evidence, watched)
    earlier, later = rows[:-1], rows[1:]
    by_sight = watched[earlier] & watched[later]
    halfway = start + (end - start) // 2
    together = lifetimes.ready[later] < np.where(by_sight, halfway[:-1], lifetimes.last_call[earlier])
    together &= evidence.operations.rank[earlier] == evidence.operations.rank[later]

    overlap = np.minimum(end[:-1], end[1:]) - start[1:]
    # Messages that land inside one call have equal spans: their order is unknown, and they are not flagged.
    in_turn = (overlap < MOST_OVERLAP * (end[1:] - start[:-1])) & (end[1:] > end[:-1])
    unsure = np.flatnonzero(~in_turn)
    in_turn[unsure] = _handed_over(evidence, earlier[unsure], later[unsure])
    in_turn &= landed.between_calls[later] < 0.5
    # Unobserved: no Test was long enough to have carried two.
    test = answered.blocking_test[rows]
    alone = (test != NONE) & (cpu_ns(evidence.calls, test) < 1.5 * evidence.movement.paid_ns[rows])
    in_turn = np.where(by_sight, in_turn, alone[:-1] & alone[1:])
    return scattered(later, in_turn, len(watched)), scattered(later, together, len(watched))


def detect(evidence: Evidence) -> Hits:
    landed, answered = evidence.landed, evidence.derived(progress)
    watched = landed.observed & landed.end_to_end
    in_turn, together = _pairs_in_turn(evidence, answered, watched)
    rows = np.flatnonzero(in_turn & together)
    return Hits(
        rows,
        np.where(watched[rows], evidence.activity.call_at(landed.end[rows]), answered.blocking_test[rows]),
        evidence.movement.paid_ns[rows],
        np.where(watched[rows], OBSERVED, INFERRED),
        Habit(together, HABIT_OF_SERIALIZING),
    )


def describe(found: Found) -> Wording:
    how = (
        "began to land only when the one before had landed"
        if found.basis == "observed"
        else "took a Test of their own"
    )
    remedy = "They share one connection. Start on each face as it arrives, with MPI_Testany or MPI_Waitany."
    if found.copied_by_gpu:
        remedy = (
            "MPI makes these GPU copies in turn. Send fewer, larger messages, "
            "or start on each as it arrives (MPI_Waitany)."
        )
    elif found.on_one_host:
        remedy = (
            "One core copies them in turn. Start on each as it arrives (MPI_Waitany), or send fewer bytes."
        )
    return Wording(
        "Messages that are ready together move one after another.",
        f"{found.things} {how}, adding {found.typical()} each.",
        remedy,
        example="waitany",
    )


RULE = Rule("serialized-messages", detect, describe, finds_stalls=True)

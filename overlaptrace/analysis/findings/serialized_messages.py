"""Messages that were ready together moved one after another."""

import numpy as np

from overlaptrace.analysis.answers import SMALLEST_BLOCKING_BYTES, Answers
from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.remedies import on_one_host
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, habitual, things, typical
from overlaptrace.analysis.movement import cpu_ns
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


def detect(evidence: Evidence, answers: Answers) -> Hits:
    life, seen, moved = evidence.life, evidence.seen, evidence.movement
    watched = seen.observed & seen.end_to_end
    start, end = np.where(watched, seen.start, life.ready), np.where(watched, seen.end, life.complete)
    rows = np.flatnonzero(evidence.large_request & life.is_receive & (life.size >= SMALLEST_BLOCKING_BYTES))
    rows = rows[np.lexsort((end[rows], start[rows]))]
    earlier, later = rows[:-1], rows[1:]
    by_sight = watched[earlier] & watched[later]
    halfway = start + (end - start) // 2
    together = life.ready[later] < np.where(by_sight, halfway[earlier], life.last_call[earlier])
    together &= evidence.column("rank")[earlier] == evidence.column("rank")[later]

    overlap = np.minimum(end[earlier], end[later]) - start[later]
    # Messages that land inside one call have equal spans: their order is unknown, and they are not flagged.
    in_turn = (overlap < MOST_OVERLAP * (end[later] - start[earlier])) & (end[later] > end[earlier])
    in_turn |= _handed_over(evidence, earlier, later)
    in_turn &= seen.between_calls[later] < 0.5
    # Unobserved: no Test was long enough to have carried two.
    carrier_cpu = np.r_[cpu_ns(evidence.trace), 0][answers.blocking_test]
    alone_in_test = (answers.blocking_test != NONE) & (carrier_cpu < 1.5 * moved.paid_ns)

    eligible, flagged = np.zeros((2, len(start)), bool)
    eligible[later] = together
    flagged[later] = np.where(by_sight, in_turn, alone_in_test[earlier] & alone_in_test[later])
    call = np.where(watched, evidence.activity.call_at(seen.end), answers.blocking_test)
    return Hits(
        habitual(evidence, flagged, eligible, 0.6), call, moved.paid_ns, np.where(watched, OBSERVED, INFERRED)
    )


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    how = (
        "began to land only when the one before had landed"
        if basis == "observed"
        else "took a Test of their own"
    )
    remedy = "They share one connection. Start on each face as it arrives, with MPI_Testany or MPI_Waitany."
    if on_one_host(evidence, rows):
        remedy = (
            "One core copies them in turn. Start on each as it arrives (MPI_Waitany), or send fewer bytes."
        )
    return Wording(
        "Messages that are ready together move one after another.",
        f"{things(evidence, rows)} {how}, adding {typical(evidence, evidence.movement.paid_ns[rows])} each.",
        remedy,
    )


RULE = Rule("serialized-messages", detect, describe)

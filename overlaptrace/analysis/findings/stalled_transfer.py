"""The transfer began, then stood still between calls."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.remedies import make_progress
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, habitual, things, typical
from overlaptrace.analysis.movement import SMALLEST_WINDOW
from overlaptrace.arrays import scattered

# Without sightings: at least this share of the cost was still to pay after the polls and the work.
LEFT_OVER = 0.25


def detect(evidence: Evidence, answers: Answers) -> Hits:
    life, seen, moved = evidence.life, evidence.seen, evidence.movement
    eligible = evidence.large_request & ~(life.is_send & life.of_partner(evidence.large_request, False))
    rows = np.flatnonzero(eligible)
    paid, at_end, through_kernel = moved.paid_ns[rows], moved.paid_at_end_ns[rows], moved.through_kernel[rows]
    left_over = (at_end >= moved.least_transfer_ns(rows)) & (at_end >= LEFT_OVER * paid)
    # Compute between landings is no stall if the link was busy throughout, and then little is left over.
    stood_still = (seen.stalled_ns[rows] > SMALLEST_WINDOW * paid) & (seen.between_calls[rows] < 0.5)
    stood_still &= left_over | ~through_kernel
    inferred = moved.polled[rows] & left_over & moved.has_window[rows]
    sighted = seen.observed[rows] & (stood_still | ~through_kernel)
    stalled, sighted = (
        scattered(rows, flags, len(eligible)) for flags in (np.where(sighted, stood_still, inferred), sighted)
    )
    flagged = habitual(evidence, stalled, eligible, 1 / 3)
    cost = np.where(sighted, moved.paid_after_stall_ns, moved.paid_at_end_ns)
    return Hits(flagged, evidence.column("post_call"), cost, np.where(sighted, OBSERVED, INFERRED))


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    if basis == "observed":
        stall = typical(evidence, evidence.seen.stalled_ns[rows])
        seen = f"had partly landed, and then nothing did during {stall} of compute"
    else:
        rest = typical(evidence, evidence.movement.paid_at_end_ns[rows])
        seen = f"were tested during the compute, yet {rest} of each was left after it"
    return Wording(
        "The transfer begins, then stands still between MPI calls.",
        f"{things(evidence, rows)} {seen}.",
        make_progress(evidence, rows),
    )


RULE = Rule("stalled-transfer", detect, describe)

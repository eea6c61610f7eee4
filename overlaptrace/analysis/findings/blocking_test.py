"""One Test call, on the CPU, carried a whole large message."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.remedies import make_progress, on_one_host
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, habitual, things, typical
from overlaptrace.trace import NONE


def detect(evidence: Evidence, answers: Answers) -> Hits:
    life, seen = evidence.life, evidence.seen
    # A Test that carries a receive is in the lifetime of the sends beside it too.
    eligible = answers.tested & ~(life.is_send & life.of_partner(answers.tested, False))
    flagged = habitual(evidence, answers.blocking_test != NONE, eligible, 0.5)
    basis = np.where(seen.observed & seen.end_to_end, OBSERVED, INFERRED)
    return Hits(flagged, answers.blocking_test, evidence.movement.paid_in_tests_ns, basis)


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    each = typical(evidence, evidence.movement.paid_in_tests_ns[rows])
    how = (
        "landed whole inside one Test"
        if basis == "observed"
        else "had one Test use the CPU for most of its time"
    )
    remedy = make_progress(evidence, rows)
    if evidence.library.no_single_copy and on_one_host(evidence, rows):
        remedy += f" {evidence.library.no_single_copy} keeps each Test short, but hides nothing."
    return Wording(
        "Test blocks: one call carries a whole message.",
        f"Each of {things(evidence, rows)} {how}, at {each} each.",
        remedy,
    )


RULE = Rule("blocking-test", detect, describe)

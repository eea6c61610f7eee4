"""One Test call, on the CPU, carried a whole large message."""

import numpy as np

from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.remedies import make_progress, progress_example, progress_fix
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording
from overlaptrace.analysis.progress import progress
from overlaptrace.analysis.thresholds import HABIT_OF_BLOCKING
from overlaptrace.trace import NONE


def detect(evidence: Evidence) -> Hits:
    landed, answered = evidence.landed, evidence.derived(progress)
    # A Test that carries a receive is in the lifetime of the sends beside it too.
    eligible = answered.tested & ~answered.tested_at_receiver
    rows = np.flatnonzero(eligible & (answered.blocking_test != NONE))
    basis = np.where(landed.observed[rows] & landed.end_to_end[rows], OBSERVED, INFERRED)
    cost_ns = evidence.movement.paid_in_tests_ns[rows]
    return Hits(rows, answered.blocking_test[rows], cost_ns, basis, Habit(eligible, HABIT_OF_BLOCKING))


def describe(found: Found) -> Wording:
    how = (
        "landed whole inside one Test"
        if found.basis == "observed"
        else "had one Test use the CPU for most of its time"
    )
    remedy, no_single_copy = make_progress(found), found.context.library.no_single_copy
    if found.copied_by_gpu:
        remedy += " An MPI that makes its GPU copies asynchronously would not block."
    elif no_single_copy and found.on_one_host:
        remedy += f" {no_single_copy} keeps each Test short, but hides nothing."
    return Wording(
        "Test blocks: one call carries a whole message.",
        f"Each of {found.things} {how}, at {found.typical()} each.",
        remedy,
        example=progress_example(found),
        fix=progress_fix(found),
    )


RULE = Rule("blocking-test", detect, describe, finds_stalls=True)

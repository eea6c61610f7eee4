"""Both sides had posted, yet a later call paid for most of the transfer. MPI permits this."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.remedies import make_progress, progress_example, progress_fix
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording, both_ends_ns
from overlaptrace.analysis.progress import progress
from overlaptrace.analysis.thresholds import HABIT, HABIT_BESIDE_A_PROGRESS_THREAD
from overlaptrace.trace import NONE


def detect(evidence: Evidence) -> Hits:
    own, moved, deferred = evidence.lifetimes, evidence.movement, evidence.derived(progress).deferred
    held_peer, eligible = moved.held_peer, own.communicates & own.nonblocking
    rows = np.flatnonzero(deferred & eligible)
    # A message is named once: at its receive, unless the sender is the one that held it up.
    other = own.partner[rows]
    named_elsewhere = np.where(own.is_send[rows], deferred[other] & ~held_peer[rows], held_peer[other])
    rows = rows[~named_elsewhere | (other == NONE)]
    return Hits(
        rows,
        evidence.operations.post_call[rows],
        both_ends_ns(evidence, rows),
        evidence.basis[rows],
        Habit(eligible, HABIT_BESIDE_A_PROGRESS_THREAD if evidence.library.has_progress_thread else HABIT),
        facts={"window_ns": moved.window_ns[rows]},
    )


def describe(found: Found) -> Wording:
    how = "landed" if found.basis == "observed" else "were paid for"
    return Wording(
        "Start does not begin the transfer: a later call pays for it.",
        f"With both sides posted, {found.things} {how} only after {found.typical('window_ns')} of compute.",
        make_progress(found),
        example=progress_example(found),
        fix=progress_fix(found),
    )


RULE = Rule("deferred-start", detect, describe, finds_stalls=True)

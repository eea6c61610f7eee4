"""Both sides had posted, yet a later call paid for most of the transfer. MPI permits this."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.remedies import make_progress
from overlaptrace.analysis.findings.rule import (
    Hits,
    Rule,
    Wording,
    both_ends_ns,
    habitual,
    mostly,
    things,
    typical,
)


def detect(evidence: Evidence, answers: Answers) -> Hits:
    life = evidence.life
    # A message is named once: at its receive, unless the sender is the one that held it up.
    held_peer = evidence.movement.peer_stalled_ns > 0
    named_elsewhere = np.where(
        life.is_send,
        life.of_partner(answers.deferred, False) & ~held_peer,
        life.of_partner(held_peer, False),
    )
    # A progress thread that is short of a core misses a step now and then.
    least_share = 2 / 3 if evidence.library.has_progress_thread else 1 / 3
    flagged = habitual(
        evidence, answers.deferred & ~named_elsewhere, life.communicates & life.nonblocking, least_share
    )
    cost = both_ends_ns(evidence, flagged, evidence.exposure.transfer_ns)
    return Hits(flagged, evidence.column("post_call"), cost, evidence.basis)


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    moved, remedy = evidence.movement, make_progress(evidence, rows)
    if mostly(evidence, moved.peer_stalled_ns[rows] > 0):
        sent = mostly(evidence, evidence.life.is_send[rows])
        busy, idle = ("sender", "receiver") if sent else ("receiver", "sender")
        return Wording(
            f"The {busy} made no progress: its message moved only once it called MPI again.",
            f"For {things(evidence, rows)} the {idle} had posted, and sat in MPI for "
            f"{typical(evidence, moved.peer_stalled_ns[rows])} while the {busy} computed.",
            remedy,
        )
    how = "landed" if basis == "observed" else "were paid for"
    return Wording(
        "Start does not begin the transfer: a later call pays for it.",
        f"With both sides posted, {things(evidence, rows)} {how} only after "
        f"{typical(evidence, moved.window_ns[rows])} of compute.",
        remedy,
    )


RULE = Rule("deferred-start", detect, describe)

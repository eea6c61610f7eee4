"""The transfer ran inside Start, or inside the nonblocking post itself."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.remedies import on_one_host
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, habitual, mostly, things, typical
from overlaptrace.arrays import flags_at


def detect(evidence: Evidence, answers: Answers) -> Hits:
    life, seen = evidence.life, evidence.seen
    post_call = evidence.column("post_call")
    # A send that shares a Start with receives is charged for their copies, and says nothing more.
    carries_receive = flags_at(post_call[life.is_receive & answers.in_start], len(evidence.trace.calls))
    beside_receive = life.is_send & carries_receive.take(post_call)
    flagged = habitual(evidence, answers.in_start & ~beside_receive, evidence.large_request, 1 / 3)
    rows = np.flatnonzero(flagged & seen.observed)
    call, landed_in = post_call.copy(), evidence.activity.call_at(seen.end[rows])
    call[rows] = np.where(evidence.has_role(landed_in, "post"), landed_in, post_call[rows])
    return Hits(
        flagged, call, evidence.movement.paid_in_posts_ns, np.where(seen.observed, OBSERVED, INFERRED)
    )


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    how = "landed" if basis == "observed" else "took most of their time"
    remedy = "Post from a helper thread, or split the message, so that the compute can begin sooner."
    if on_one_host(evidence, rows) and mostly(evidence, evidence.life.is_receive[rows]):
        remedy = (
            "The message was already waiting, so the post copied it. Post the receive before the peer sends."
        )
    each = typical(evidence, evidence.movement.paid_in_posts_ns[rows])
    return Wording(
        "The call that should only start the transfer carries it out.",
        f"{things(evidence, rows)} {how} inside the posting call, at {each} each.",
        remedy,
    )


RULE = Rule("blocking-start", detect, describe)

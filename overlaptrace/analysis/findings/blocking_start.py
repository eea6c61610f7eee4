"""The transfer ran inside Start, or inside the nonblocking post itself."""

import numpy as np

from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording
from overlaptrace.analysis.progress import progress
from overlaptrace.analysis.thresholds import HABIT
from overlaptrace.arrays import flags_at


def detect(evidence: Evidence) -> Hits:
    own, landed, in_start = evidence.lifetimes, evidence.landed, evidence.derived(progress).in_start
    post_call = evidence.operations.post_call
    # A send that shares a Start with receives is charged for their copies, and says nothing more.
    carries_receive = flags_at(post_call[own.is_receive & in_start], len(evidence.calls))
    rows = np.flatnonzero(in_start & evidence.large_request)
    rows = rows[~(own.is_send[rows] & carries_receive[post_call[rows]])]
    observed, landed_in = landed.observed[rows], evidence.activity.call_at(landed.end[rows])
    return Hits(
        rows,
        np.where(observed & evidence.has_role(landed_in, "post"), landed_in, post_call[rows]),
        evidence.movement.paid_in_posts_ns[rows],
        np.where(observed, OBSERVED, INFERRED),
        Habit(evidence.large_request, HABIT),
    )


def describe(found: Found) -> Wording:
    how = "landed" if found.basis == "observed" else "took most of their time"
    remedy = "Post from a helper thread, or split the message, so that the compute can begin sooner."
    if was_waiting := found.on_one_host and found.mostly("is_receive"):
        remedy = (
            "The message was already waiting, so the post copied it. Post the receive before the peer sends."
        )
    return Wording(
        "The call that should only start the transfer carries it out.",
        f"{found.things} {how} inside the posting call, at {found.typical()} each.",
        remedy,
        example="post-early" * was_waiting,
    )


RULE = Rule("blocking-start", detect, describe)

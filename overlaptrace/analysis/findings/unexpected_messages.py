"""Messages queued before their receives, and matching them was slow.

The queue is inferred: a message is in it from its send's post to its receive's.
"""

import numpy as np

from overlaptrace import native
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording
from overlaptrace.analysis.thresholds import HABIT, SLOWEST_COPY
from overlaptrace.arrays import flags_at, scattered
from overlaptrace.trace import NONE

# A search takes some nanoseconds for each message, so a shorter queue costs less than the call itself.
SHALLOWEST_QUEUE = 128
# A few misses of the cache. A call that took longer for each message had another cause.
SLOWEST_COMPARISON_NS = 500


def _passed_over(evidence: Evidence) -> tuple[np.ndarray, np.ndarray] | None:
    """The receives and probes, and how many queued messages lay before each one's own."""
    own, partner = evidence.lifetimes, evidence.operations.partner
    searches = evidence.operations.has("kind", "receive", "probe")
    rows = np.flatnonzero(searches & own.communicates & (partner != NONE))
    post, sent = own.post[rows], evidence.sent(rows)
    if not (sent[SHALLOWEST_QUEUE:] < post[: max(len(rows) - SHALLOWEST_QUEUE, 0)]).any():
        return None
    rows, post, sent = (values[np.argsort(post, kind="stable")] for values in (rows, post, sent))
    queued = np.flatnonzero((sent < post) & own.is_receive[rows])
    queued = queued[np.argsort(sent[queued], kind="stable")]
    place = scattered(queued, np.arange(len(queued)), len(rows), NONE)
    reach = np.searchsorted(sent[queued], np.minimum(sent, post))
    return rows, native.run("passed_over", place=place, reach=reach, messages=len(queued))["passed"]


def detect(evidence: Evidence) -> Hits | None:
    if not (found := _passed_over(evidence)):
        return None
    own, pieces, passed = (
        evidence.lifetimes,
        evidence.exposure.pieces,
        scattered(*found, len(evidence.operations)),
    )
    rows = np.flatnonzero(passed >= SHALLOWEST_QUEUE)
    call = evidence.operations.post_call[rows]
    # That is beyond what any call costs.
    ns = np.bincount(pieces["call"], pieces["transfer_ns"], len(evidence.calls))[call]
    ns /= np.bincount(call)[call]
    is_slow = (ns > own.size[rows] / SLOWEST_COPY) & (ns < SLOWEST_COMPARISON_NS * passed[rows])
    habit = Habit(flags_at(rows, len(passed)), HABIT)
    return Hits(
        rows[is_slow], call[is_slow], ns[is_slow], habit=habit, facts={"passed": passed[rows[is_slow]]}
    )


def describe(found: Found) -> Wording:
    usual, most = round(found.median("passed")), found.sample["passed"].max()
    return Wording(
        "Messages queue up before their receives, and each receive searches the queue.",
        f"For {found.things}, MPI passed over about {usual:,} that had come earlier, in a queue up to "
        f"{most:,} deep. That took {found.typical()} each.",
        "Receive them in the order in which they were sent, or post the receives before the sends begin.",
        example="receive-in-order",
    )


RULE = Rule("unexpected-messages", detect, describe, depth=2)

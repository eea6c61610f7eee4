"""The program itself waits at once, or chains blocking exchanges."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, Evidence
from overlaptrace.analysis.findings.remedies import on_one_host
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, habitual, mostly, things
from overlaptrace.analysis.lifetimes import LARGE_BYTES
from overlaptrace.arrays import scattered


def _polled_amid_work(evidence: Evidence) -> np.ndarray:
    """Completed by a lone Test that came after some work: the program did not wait, it only asked."""
    life, work = evidence.life, evidence.activity.work
    rows = np.flatnonzero(evidence.has_role(evidence.column("complete_call"), "test"))
    work_end = work.last_end(life.last_call[rows])
    return scattered(
        rows, (work_end > life.posted[rows]) & (work_end == life.last_call[rows]), len(life.size)
    )


def detect(evidence: Evidence, answers: Answers) -> Hits:
    life, moved = evidence.life, evidence.movement
    # A small blocking collective is there to synchronise.
    synchronises = life.is_collective & ~life.nonblocking & (life.size < LARGE_BYTES)
    eligible = life.communicates & (life.size > 0) & ~synchronises
    held_by_peer = life.of_partner(moved.peer_stalled_ns > 0, False)
    waits = ~moved.offered_window & ~_polled_amid_work(evidence)
    flagged = habitual(evidence, waits & ~held_by_peer, eligible, 1 / 3)
    call = np.where(life.nonblocking, evidence.column("complete_call"), evidence.column("post_call"))
    return Hits(flagged, call, evidence.exposure.transfer_ns, INFERRED)


def _commonest_functions(evidence: Evidence, rows: np.ndarray) -> str:
    function = evidence.trace.operations["function"].cat
    counts = np.bincount(function.codes.to_numpy()[rows], minlength=len(function.categories))
    counts = evidence.team.combine(counts, lambda parts: np.sum(parts, axis=0))
    return ", ".join(
        function.categories[code] for code in np.argsort(-counts, kind="stable")[:2] if counts[code]
    )


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    if mostly(evidence, evidence.life.nonblocking[rows]):
        summary, change = "The program waits at once, with no compute to hide the transfer.", "Move"
    else:
        summary, change = (
            "Blocking calls leave no room to overlap.",
            "Use the nonblocking form, post all at once, and move",
        )
    remedy = f"{change} work that does not need this data between the post and the wait."
    if on_one_host(evidence, rows):
        remedy += " Within a node that gains little unless a spare core makes the copy."
    functions = _commonest_functions(evidence, rows)
    return Wording(
        summary,
        f"{things(evidence, rows)} ({functions}) had next to no compute beside them.",
        remedy,
    )


RULE = Rule("no-overlap-window", detect, describe)

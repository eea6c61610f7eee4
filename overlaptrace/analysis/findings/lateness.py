"""Waiting for a peer: for its send, for its receive, or for it to arrive at a collective."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import INFERRED, Evidence
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording
from overlaptrace.arrays import is_one_of
from overlaptrace.team.routes import Lookup
from overlaptrace.team.statistics import count_distinct, largest, totals
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks, format_seconds

# Equal work differs by nearly this ratio from core to core, and evening it out would gain under 1%.
UNEVEN = 1.02
ASLEEP = "The late ranks slept for much of that time, as on a timer, a lock or a file. Shorten or share that."
IN_FILES = "The late ranks spent longer in MPI-IO before it. Shorten or share that."
NO_CORE = "The late ranks lacked a core for at least as long. Give each rank and thread one of its own."


def _waiting_by(evidence: Evidence, rows: np.ndarray, key: np.ndarray, length: int) -> np.ndarray:
    """The waiting of these operations, by the key of the operation that each one waited for."""
    of_late = Lookup(evidence.numbering, evidence.life.awaited[rows])(key)
    return totals(evidence.team, of_late, length, evidence.exposure.late_ns[rows])[0]


def _peer_place(evidence: Evidence, rows: np.ndarray) -> int:
    site = evidence.site_of(evidence.column("post_call"))
    return int(_waiting_by(evidence, rows, site, len(evidence.labels)).argmax())


def _own_time_by_rank(evidence: Evidence, rows: np.ndarray, length: int) -> np.ndarray:
    """Each rank's compute, sleep, MPI-IO and time without a core, in the phase of most waiting."""
    team, activity, edges = evidence.team, evidence.activity, evidence.phases.edges
    waited = evidence.phases.costs(team, evidence.life.complete[rows] - 1, evidence.exposure.late_ns[rows])
    number, off_cpu = int(waited.argmax()), activity.off_cpu & activity.run
    idle = activity.idle & activity.run
    times = ((activity.compute & activity.run) - off_cpu - idle, idle, activity.file_io.time(), off_cpu)
    ns = (time.within(*edges[:, number : number + 2].T) for time in times)
    return totals(team, evidence.trace.ranks["rank"].to_numpy(), length, *ns)


def _explains(late_ns: np.ndarray, waited_ns: np.ndarray, own_ns: np.ndarray) -> bool:
    """Whether the late ranks' excess of `own_ns` is half of what a waiting rank lost. All are by rank."""
    extra_ns = np.average(own_ns, weights=late_ns) - np.average(own_ns, weights=waited_ns)
    return bool(2 * extra_ns >= np.average(waited_ns, weights=waited_ns))


def _fewest(by_rank: np.ndarray) -> str:
    """The fewest ranks that account for most of the waiting."""
    order = np.argsort(-by_rank, kind="stable")
    return format_ranks(order[: np.searchsorted(np.cumsum(by_rank[order]), 0.8 * by_rank.sum()) + 1].tolist())


def _rule(kind: str, operation_kinds: list[str], summary: str, deed: str, remedies: tuple[str, str]) -> Rule:
    """`remedies` are for work that is balanced, and for work that is not."""

    def detect(evidence: Evidence, answers: Answers) -> Hits:
        waiting = evidence.exposure.late_ns
        flagged = is_one_of(evidence.trace.operations["kind"], operation_kinds) & (waiting > 0)
        flagged &= evidence.life.awaited != NONE
        return Hits(flagged, evidence.column("complete_call"), waiting, INFERRED)

    def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
        longest = largest(evidence.team, evidence.exposure.late_ns[rows]) * 1e-9
        count = count_distinct(evidence.team, evidence.life.awaited[rows])
        times = f"{count:,} times, by up to" if count > 1 else "once, by"
        team, rank, length = evidence.team, evidence.column("rank"), evidence.job.ranks["rank"].max() + 1
        late_ns, place = _waiting_by(evidence, rows, rank, length), _peer_place(evidence, rows)
        (waited_ns,) = totals(team, rank[rows], length, evidence.exposure.late_ns[rows])
        work_ns, idle_ns, file_ns, off_cpu_ns = _own_time_by_rank(evidence, rows, length)
        is_uneven = np.average(work_ns, weights=late_ns) >= UNEVEN * np.average(work_ns, weights=waited_ns)
        by_work = bool(is_uneven) and _explains(late_ns, waited_ns, work_ns)
        imbalance = by_work or _explains(late_ns, waited_ns, idle_ns)
        # Ranks that take turns on a core all lose the same time, and yet wait for one another.
        starved = np.average(off_cpu_ns, weights=late_ns) >= np.average(waited_ns, weights=waited_ns)
        in_files = _explains(late_ns, waited_ns, file_ns)
        causes = ((by_work, remedies[1]), (imbalance, ASLEEP), (in_files, IN_FILES), (starved, NO_CORE))
        who = team.once(lambda: _fewest(late_ns)).capitalize()
        return Wording(
            summary,
            f"{who} {deed} late at {evidence.places.leading(place)}: {times} {format_seconds(longest)}.",
            next((remedy for applies, remedy in causes if applies), remedies[0]),
            evidence.labels[place],
            imbalance,
        )

    return Rule(kind, detect, describe, waiting=True)


LATE_SENDER = _rule(
    "late-sender",
    ["receive", "probe"],
    "The receiver waits for a message that has not been sent yet.",
    "sent",
    (
        "More work on the sender does not explain it, so change the order: send sooner, or do work that "
        "does not need this message before waiting for it.",
        "Balance the work before the send, or send sooner. A faster network would not help.",
    ),
)
LATE_RECEIVER = _rule(
    "late-receiver",
    ["send"],
    "The sender waits for a receive that has not been posted yet.",
    "posted the receive",
    ("Post the receive before the work; if its size is unknown, post for the largest.",) * 2,
)
LATE_ARRIVAL = _rule(
    "late-arrival",
    ["collective"],
    "Ranks wait at a collective for the last one to arrive.",
    "arrived",
    (
        "More work on the late ranks does not explain it, so synchronise less: make the call less often, or "
        "start it as a nonblocking collective and compute meanwhile.",
        "Balance the work before it, or start it as a nonblocking collective and compute meanwhile.",
    ),
)

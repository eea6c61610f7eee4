"""Waiting for a peer: for its send, for its receive, or for it to arrive at a collective."""

import re

import numpy as np
import pandas as pd

from overlaptrace.analysis.causes import AWAITED_KINDS, awaits
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings import needless_barrier, wait_for_all
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, mean_over
from overlaptrace.analysis.phases import PHASES
from overlaptrace.analysis.thresholds import MOST_OF_A_CAUSE
from overlaptrace.units import format_ranks, format_seconds

# Equal work differs by nearly this ratio from core to core, and evening it out would gain under 1%.
UNEVEN = 1.02
MARK_READY = "mark-ready"
ASLEEP = "The late ranks slept for much of that time, as on a timer, a lock or a file. Shorten or share that."
IN_FILES = "The late ranks spent longer in MPI-IO before it. Shorten or share that."
NO_CORE = "The late ranks lacked a core for at least as long. Give each rank and thread one of its own."
_ONE_SIDED = r"MPI_(Win_|R?(?i:put|get|accumulate)|Fetch|Compare)"
# What else spares the waiting at a collective, by how its name begins.
_INSTEAD = {
    r"MPI_Win_fence": ", or wait for the neighbours alone, with MPI_Win_post and MPI_Win_start",
    r"MPI_(Win|Comm|Cart|Graph|Dist|Intercomm)_|MPI_File_(?!write|read)": "",
    r"MPI_I|.*_init": ", or put more work between its start and its wait",
    r"": ", or start it as a nonblocking collective and compute meanwhile",
}
# By kind: the summary, the late call, and the remedy if the work is balanced.
_EPOCHS = {
    "late-sender": (
        "The target waits for an origin that has not ended its access epoch yet.",
        "MPI_Win_complete",
        "Call MPI_Win_complete straight after the last access, or do other work before MPI_Win_wait.",
    ),
    "late-receiver": (
        "The origin waits for a target that has not exposed its window yet.",
        "MPI_Win_post",
        "Call MPI_Win_post as soon as the window's data is no longer needed, before any other work.",
    ),
}


def _fewest_ranks(by_rank: pd.Series) -> str:
    """The fewest ranks that account for most of the waiting."""
    ordered = by_rank.sort_values(ascending=False, kind="stable")
    count = np.searchsorted(ordered.cumsum(), MOST_OF_A_CAUSE * ordered.sum()) + 1
    return format_ranks(ordered.index[:count].tolist())


def who_and_when(found: Found) -> tuple[str, str, str]:
    """The late ranks, the end of a sentence about them, and the place where they were late."""
    times = f"{found.count:,} times, by up to" if found.count > 1 else "once, by"
    places, place = found.context.places, int(found.cost_by("late_place").idxmax())
    when = f"late at {places.leading(place)}: {times} {format_seconds(found.longest_ns * 1e-9)}."
    return _fewest_ranks(found.cost_by("late_rank")).capitalize(), when, places.labels[place]


def absent_ranks(found: Found) -> str:
    """A sentence to follow one about the last to arrive at a collective, or "" if the trace has all ranks."""
    lacks_some = len(found.trace.ranks) < len(found.trace.hosts)
    return " A rank that is not in the trace may have been later still." * lacks_some


def _remedy(found: Found, remedies: tuple[str, str]) -> tuple[str, bool]:
    """And whether the late ranks had more to do, in the phases through which most waiting lasts."""
    late_ns, waited_ns, phase = found.cost_by("late_rank"), found.cost_by("rank"), found.account["phase"]
    first, last = divmod(int(found.cost_by("phases").idxmax()), len(PHASES))
    ns = found.account.where((phase >= first) & (phase <= last)).over("rank").frame().set_index("rank")
    lost_ns = mean_over(waited_ns, waited_ns)

    def explains(own_ns: pd.Series) -> bool:
        """Whether the late ranks' excess of it is half of what a waiting rank lost."""
        return 2 * (mean_over(own_ns, late_ns) - mean_over(own_ns, waited_ns)) >= lost_ns

    if mean_over(ns["work"], late_ns) >= UNEVEN * mean_over(ns["work"], waited_ns) and explains(ns["work"]):
        return remedies[1], True
    if explains(ns["idle"]):
        return ASLEEP, True
    if explains(ns["file_io"]):
        return IN_FILES, False
    # Ranks that take turns on a core all lose the same time, and yet wait for one another.
    return NO_CORE if mean_over(ns["off_cpu"], late_ns) >= lost_ns else remedies[0], False


def _before_any_partition(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """The part of these waits in which the sender had started, but had marked nothing ready."""
    own, post_ns = evidence.lifetimes, evidence.operations.post_ns
    started = own.post[rows] - post_ns[rows] + post_ns[own.awaited[rows]]
    began = np.maximum(own.peer_post[rows] - evidence.exposure.late_ns[rows], started)
    return np.maximum(own.ready[rows] - began, 0)


def _of_an_epoch(found: Found, kind: str) -> Wording:
    (summary, call, sooner), (who, when, peer_site) = _EPOCHS[kind], who_and_when(found)
    remedy, imbalance = _remedy(found, (sooner, f"Balance the work before {call}."))
    return Wording(summary, f"{who} called {call} {when}", remedy, peer_site, imbalance)


def _rule(kind: str, summary: str, deed: str, remedies: tuple[str, str], example: str) -> Rule:
    """`remedies` are for work that is balanced, and for work that is not."""

    def detect(evidence: Evidence) -> Hits:
        own, waiting = evidence.lifetimes, evidence.exposure.late_ns
        rows = np.flatnonzero(waiting > 0)
        rows = rows[awaits(evidence, rows, AWAITED_KINDS[kind])]
        late_call = own.ready_call[late := own.awaited[rows]]
        keys = {"late_rank": evidence.operations.rank[late], "late_place": evidence.place_of(late_call)}
        # A wait may outlast a phase, and the late rank may be in another.
        end = own.peer_post[rows]
        times = (end - waiting[rows].astype(int), end - 1, evidence.activity.call_start[late_call] - 1)
        phases = np.array([evidence.phases.at(time) for time in times])
        keys["phases"] = phases.min(axis=0) * len(PHASES) + phases.max(axis=0)
        causes = {
            module.RULE.kind: evidence.derived(module.costs_ns) for module in (wait_for_all, needless_barrier)
        }
        shared = {cause: ns[rows] for cause, ns in causes.items() if ns[rows].any()}
        addends = {"unready_ns": _before_any_partition(evidence, rows)}
        call = evidence.operations.complete_call[rows]
        return Hits(rows, call, waiting[rows], keys=keys, addends=addends, things=late, shared_ns=shared)

    def describe(found: Found) -> Wording:
        function = found.commonest("function")[0]
        if kind != "late-arrival" and re.match(_ONE_SIDED, function):
            return _of_an_epoch(found, kind)
        who, when, peer_site = who_and_when(found)
        if kind == "late-sender" and 2 * found.totals["unready_ns"] > found.totals["cost_ns"]:
            return Wording(
                "The receiver waits for partitions that have not been marked ready yet.",
                f"{who} had started the send, but called MPI_Pready {when}",
                "Call MPI_Pready for each partition as soon as it is filled, before any other work.",
                peer_site,
                example="pready",
                fix=MARK_READY,
            )
        remedy, imbalance = _remedy(found, remedies)
        shown = example * (remedy == remedies[0])
        if kind == "late-arrival":
            when += absent_ranks(found)
            instead = next(text for pattern, text in _INSTEAD.items() if re.match(pattern, function))
            remedy, shown = remedy.format(instead=instead), shown * (instead == _INSTEAD[""])
        return Wording(summary, f"{who} {deed} {when}", remedy, peer_site, imbalance, example=shown)

    return Rule(kind, detect, describe, has_own_cost=True)


LATE_SENDER = _rule(
    "late-sender",
    "The receiver waits for a message that has not been sent yet.",
    "sent",
    (
        "More work on the sender does not explain it, so change the order: send sooner, or do work that "
        "does not need this message before waiting for it.",
        "Balance the work before the send, or send sooner. A faster network would not help.",
    ),
    "send-early",
)
LATE_RECEIVER = _rule(
    "late-receiver",
    "The sender waits for a receive that has not been posted yet.",
    "posted the receive",
    (
        "Post the receive before the work; if its size is unknown, post for the largest.",
        "Balance the work before the receive. Posting it sooner frees the sender, but only until that "
        "next needs the late rank.",
    ),
    "post-early",
)
LATE_ARRIVAL = _rule(
    "late-arrival",
    "Ranks wait at a collective for the last one to arrive.",
    "arrived",
    (
        "More work on the late ranks does not explain it, so synchronise less: make the call less often"
        "{instead}.",
        "Balance the work before it{instead}.",
    ),
    "nonblocking-collective",
)
KINDS = tuple(rule.kind for rule in (LATE_SENDER, LATE_RECEIVER, LATE_ARRIVAL))

"""The peer had posted, or needed no post, but made no progress."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.lateness import UNEVEN
from overlaptrace.analysis.findings.remedies import progress_thread
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, mean_over
from overlaptrace.trace import NONE
from overlaptrace.units import counted, format_ranks


def detect(evidence: Evidence) -> Hits | None:
    stalls, ns = evidence.stalls, evidence.exposure.stalled_ns
    if not (waited := ns[stalls.rows] > 0).any():
        return None
    rows, busy = stalls.rows[waited], stalls.busy[waited]
    # The line to change is the peer's. One that needed to post nothing has none.
    waiting_call = stalls.call[waited]
    call = np.where(busy != NONE, evidence.operations.post_call[busy], waiting_call)
    keys = {"busy_rank": stalls.busy_rank[waited], "waiting_place": evidence.place_of(waiting_call)}
    facts = {"needs_no_post": busy == NONE}
    # Progress can gain only what the busy rank then loses, waiting for the one that it held up.
    axis = evidence.activity.axis
    back = (
        stalls.until[waited]
        + axis.origin_of(keys["busy_rank"])
        - axis.origin_of(evidence.operations.rank[rows])
    )
    addends = {"in_turn_ns": evidence.exposure.waiting.within(back, back + ns[rows].astype(np.int64))}
    return Hits(
        rows, waiting_call, ns[rows], sites=evidence.site_row(call), keys=keys, facts=facts, addends=addends
    )


def _overloaded(found: Found) -> list[int]:
    """The busy ranks with more work, if balancing, which gains half of their excess, beats progress."""
    ns, waited_ns = found.account.over("rank").frame().set_index("rank"), found.cost_by("rank")
    own_ns, busy_ns = ns["work"] + ns["idle"], found.cost_by("busy_rank")
    waiters_ns = mean_over(own_ns, waited_ns)
    excess_ns = mean_over(own_ns, busy_ns) - waiters_ns
    lost_ns, totals = mean_over(waited_ns, waited_ns), found.totals
    is_uneven = excess_ns >= max((UNEVEN - 1) * waiters_ns, lost_ns / 2)
    if not is_uneven or min(excess_ns / lost_ns, 1) <= 2 * totals["in_turn_ns"] / totals["cost_ns"]:
        return []
    return busy_ns.index[own_ns.reindex(busy_ns.index) > waiters_ns].tolist()


def describe(found: Found) -> Wording:
    busy, unposted = format_ranks(found.cost_by("busy_rank").index.tolist()), found.mostly("needs_no_post")
    place = int(found.cost_by("waiting_place").idxmax())
    calls = counted(int(found.totals["count"]), "call")
    if unposted:
        waits = (
            "Sends wait for room at a receiver"
            if found.mostly("is_send")
            else "One-sided access waits for a target"
        )
        summary = f"{waits} that computes without calling MPI."
        remedy = f"On {busy}, call MPI_Iprobe now and then during the compute."
    else:
        peer = (
            "peer" if found.mostly("is_collective") else "receiver" if found.mostly("is_send") else "sender"
        )
        summary = f"The {peer} had posted, but made no progress: it computed without calling MPI."
        remedy = f"On {busy}, call MPI_Test on this request now and then during the compute."
        remedy += " That ends the waiting; the copy still takes a core." * found.on_one_host
    if found.context.library.has_progress_thread:
        remedy += " The progress thread is on, but did not keep up."
    elif thread := progress_thread(found, found.mostly("through_kernel")):
        remedy += f" {thread}"
    example = "probe" if unposted else "poll"
    if imbalance := bool(overloaded := _overloaded(found)):
        remedy = (
            f"Balance the work: there is more of it on {format_ranks(overloaded)}. "
            "Progress alone would only move the waiting."
        )
    return Wording(
        summary,
        f"{calls} at {found.context.places.leading(place)} sat in MPI for "
        f"{found.typical()} each, and ended just after {busy} came back to it.",
        remedy,
        None if unposted else found.context.places.labels[place],
        imbalance,
        example=example * (not imbalance),
    )


RULE = Rule("busy-peer", detect, describe, also_counts="stalled", depth=1, finds_stalls=True)

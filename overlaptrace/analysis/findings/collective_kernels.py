"""Collectives that are kernels, as NCCL's are: they wait for a late rank, or run with no compute beside."""

import numpy as np

from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings import lateness
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.read.kernel_names import function_name
from overlaptrace.trace import NONE
from overlaptrace.units import counted


def _hits(evidence: Evidence, cost_ns: np.ndarray) -> Hits | None:
    own = evidence.derived(kernel_waits)
    if not len(at := np.flatnonzero(cost_ns > 0)):
        return None
    rows = own.rows[at]
    rank, last, site, name = (
        evidence.arrays.device_work[column] for column in ("rank", "last_arrival", "site", "name")
    )
    names = evidence.arrays.device_work.names("name")
    return Hits(
        None,
        rows,
        cost_ns[at],
        OBSERVED,
        facts={"kernel": names[name[rows]]},
        keys={"late_rank": rank[last[rows]], "late_place": evidence.places.of_site[site[last[rows]]]},
        addends={"unmatched_ns": cost_ns[at] * (last[rows] == NONE), "moving_ns": (own.end - own.met)[at]},
        things=np.where(last[rows] != NONE, last[rows], rows),
        sites=site[rows],
        of="device_work",
    )


def _kernel(found: Found) -> str:
    return function_name(found.commonest("kernel")[0]) or "a kernel"


def _describe_waiting(found: Found) -> Wording:
    who, when, peer_site = lateness.who_and_when(found)
    return Wording(
        "Ranks wait at a collective for the last one to arrive.",
        f"{who} arrived {when} The others' GPUs spun in {_kernel(found)}." + lateness.absent_ranks(found),
        "Balance the work before it: the kernels, and what holds their launches up, such as loading data. "
        "A faster network would not help.",
        peer_site,
    )


def _describe_exposed(found: Found) -> Wording:
    totals, kernel = found.totals, _kernel(found)
    may_wait = 2 * totals["unmatched_ns"] > totals["cost_ns"] or bool(lateness.absent_ranks(found))
    unmatched = " Some or all of it may be waiting for other ranks, whose kernels are not matched to these."
    return Wording(
        "A collective runs on the GPU with no compute beside it.",
        f"{counted(found.count, 'collective')} ({kernel}) had no other kernel to hide behind for "
        f"{min(totals['cost_ns'] / totals['moving_ns'], 1):.0%} of the time." + unmatched * may_wait,
        "Start it sooner, on a stream of its own, and launch work that does not need its data before waiting "
        "for it. If there is none, split the data, so that one part moves while the next is computed.",
        site=kernel if found.cost_by("site").idxmax() == NONE else None,
    )


LATE_ARRIVAL = Rule(
    lateness.LATE_ARRIVAL.kind,
    lambda evidence: _hits(evidence, evidence.derived(kernel_waits).waiting_ns),
    _describe_waiting,
    has_own_cost=True,
    variant="kernels",
)
EXPOSED = Rule(
    "exposed-collective",
    lambda evidence: _hits(evidence, evidence.derived(kernel_waits).transfer_ns),
    _describe_exposed,
    has_own_cost=True,
)

"""Many small messages to one peer could be one."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, both_ends_ns, first_lines
from overlaptrace.analysis.findings.runs import after_work, paid_ns, spans_ns
from overlaptrace.analysis.thresholds import SMALL_BYTES
from overlaptrace.arrays import is_one_of, starts_run
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.trace import NONE

# A stencil sends a few faces to a neighbour that lies on both sides, and packing those gains little.
FEWEST_IN_A_ROW = 8
# A loop of exchanges with no work round it is the time loop itself, in which each needs the last. Interrupts
# and the recorder's own writing are shorter than this, and take less than this share of the time.
SHORTEST_PHASE_NS, LEAST_WORK_SHARE = 100_000, 0.02


def _may_be_packed(evidence: Evidence, rows: np.ndarray, run: np.ndarray) -> np.ndarray:
    """A run in which nothing was received can. Any other must be an inner loop that does little else."""
    own, activity, rank = evidence.lifetimes, evidence.activity, evidence.column("rank")[rows]
    first, last = np.full(run.max() + 1, np.iinfo(np.int64).max), np.zeros(run.max() + 1, np.int64)
    np.minimum.at(first, run, own.post[rows])
    np.maximum.at(last, run, own.post[rows])
    takes_in = own.is_receive | is_one_of(evidence.trace.operations["kind"], ["get"])
    received = np.sort(own.complete[takes_in], kind="stable")
    exchanges = np.searchsorted(received, first) < np.searchsorted(received, last)
    is_dense = 2 * activity.compute.within(first, last) < last - first

    firsts = np.flatnonzero(starts_run(rank))
    start, end = np.minimum.reduceat(own.post[rows], firsts), np.maximum.reduceat(own.post[rows], firsts)
    work_ns = (activity.work - activity.off_cpu).at_least(SHORTEST_PHASE_NS).within(start, end)
    works = (work_ns >= LEAST_WORK_SHARE * (end - start)).repeat(np.diff(firsts, append=len(rows)))
    return ~exchanges[run] | (is_dense[run] & works)


def detect(evidence: Evidence) -> Hits | None:
    own, peer = evidence.lifetimes, evidence.column("peer")
    is_outgoing = is_one_of(evidence.trace.operations["kind"], ["send", "put", "get"])
    rows = np.flatnonzero(
        is_outgoing & own.communicates & (own.size <= SMALL_BYTES) & (own.size > 0) & (peer != NONE)
    )
    if len(rows) < FEWEST_IN_A_ROW:
        return None
    stretch = np.cumsum(evidence.derived(after_work) | own.is_collective)[rows]
    run = group_numbers(stretch, peer[rows], evidence.column("comm")[rows], evidence.column("kind")[rows])
    if not (kept := (length := np.bincount(run)[run]) >= FEWEST_IN_A_ROW).any():
        return None
    kept[kept] = _may_be_packed(evidence, rows[kept], group_numbers(run[kept]))
    rows, run, call = rows[kept], run[kept], evidence.column("post_call")[rows[kept]]
    other = np.where(own.partner[rows] != NONE, own.partner[rows], rows)
    return Hits(
        rows,
        call,
        both_ends_ns(evidence, rows, evidence.derived(paid_ns)),
        facts={"in_a_row": length[kept]},
        keys={"place": evidence.post_place[rows], "other_place": evidence.post_place[other]},
        sites=first_lines(evidence, call, stretch[kept]),
        span_ns=spans_ns(evidence, rows, run),
    )


def describe(found: Found) -> Wording:
    lines = ", ".join(dict.fromkeys([*found.lines("place"), *found.lines("other_place")]))
    return Wording(
        "Many small messages go to one peer in a row, and the cost is their number.",
        f"{found.things} were posted at {lines}, about {round(found.median('in_a_row')):,} at a time, "
        f"and cost {found.typical()} each.",
        "Pack those that do not depend on one another into one message for each peer.",
        found.context.places.labels[int(found.cost_by("other_place").idxmax())],
        example="pack-messages",
    )


RULE = Rule("small-messages", detect, describe, also_counts="overhead", depth=1)

"""Many small messages to one peer could be one."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, both_ends_ns, first_lines
from overlaptrace.analysis.findings.runs import after_work, loops, paid_ns, spans_ns
from overlaptrace.analysis.thresholds import SMALL_BYTES
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.trace import NONE

# A stencil sends a few faces to a neighbour that lies on both sides, and packing those gains little.
FEWEST_IN_A_ROW = 8


def detect(evidence: Evidence) -> Hits | None:
    own, peer = evidence.lifetimes, evidence.operations.peer
    is_outgoing = evidence.operations.has("kind", "send", "put", "get")
    # These take one element, and what comes next depends on it, as in a spin on a flag.
    is_outgoing = is_outgoing & ~evidence.operations.has(
        "function", "MPI_Fetch_and_op", "MPI_Compare_and_swap"
    )
    rows = np.flatnonzero(
        is_outgoing & own.communicates & (own.size <= SMALL_BYTES) & (own.size > 0) & (peer != NONE)
    )
    stretch = np.cumsum(evidence.derived(after_work) | own.is_collective)[rows]
    is_long = np.bincount(stretch)[stretch] >= FEWEST_IN_A_ROW
    rows, stretch = rows[is_long], stretch[is_long]
    run = group_numbers(stretch, peer[rows], evidence.operations.comm[rows], evidence.operations.kind[rows])
    if not (kept := (length := np.bincount(run)[run]) >= FEWEST_IN_A_ROW).any():
        return None
    # Of exchanges, each may need the last, so they take both signs.
    loop = loops(evidence, rows[kept], run[kept])
    kept[kept] = np.where(loop.receives, loop.is_dense & loop.is_inner, loop.is_dense | loop.is_inner)
    rows, run, call = rows[kept], run[kept], evidence.operations.post_call[rows[kept]]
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

"""Many small collectives in a row could be fused, or made nonblocking."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, first_lines, matches
from overlaptrace.analysis.findings.runs import after_work, loops, paid_ns, spans_ns
from overlaptrace.analysis.thresholds import SMALL_BYTES
from overlaptrace.arrays.columns import group_numbers

# Of two, the first often gives the size of the second, as in mpi4py's lower-case calls.
FEWEST_IN_A_ROW = 3


def detect(evidence: Evidence) -> Hits | None:
    own = evidence.lifetimes
    is_small = own.is_collective & own.communicates & (own.size <= SMALL_BYTES)
    is_small &= (own.size > 0) | matches(evidence, "MPI_Barrier", "operations")
    if len(rows := np.flatnonzero(is_small)) < FEWEST_IN_A_ROW or not (np.diff(rows) == 1).any():
        return None
    stretch = np.cumsum(evidence.derived(after_work) | ~is_small)[rows]
    run = group_numbers(stretch, *(evidence.operations[name][rows] for name in ("comm", "function")))
    kept = (length := np.bincount(run)[run]) >= FEWEST_IN_A_ROW
    loop = loops(evidence, rows[kept], run[kept])
    kept[kept] = loop.is_dense | loop.is_inner
    rows, call = rows[kept], evidence.operations.post_call[rows[kept]]
    return Hits(
        rows,
        call,
        evidence.derived(paid_ns)[rows],
        facts={"in_a_row": length[kept]},
        keys={"place": evidence.post_place[rows]},
        sites=first_lines(evidence, call, stretch[kept]),
        span_ns=spans_ns(evidence, rows, run[kept]),
    )


def describe(found: Found) -> Wording:
    functions = ", ".join(sorted(found.commonest("function")[:2]))
    return Wording(
        "Many small collectives follow one another, and the cost is their number.",
        f"{found.things} ({functions}) at {', '.join(found.lines('place'))} came about "
        f"{round(found.median('in_a_row')):,} in a row, and cost a rank {found.typical()} each.",
        "Fuse those that do not depend on one another into one call on an array."
        + " Keep one barrier at most." * ("Barrier" in functions),
        example="no-barrier" if functions == "MPI_Barrier" else "fuse-collectives",
    )


RULE = Rule("small-collectives", detect, describe, also_counts="overhead", depth=1)

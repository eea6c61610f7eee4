"""A polling loop sleeps on after its message could have arrived."""

import numpy as np

from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording


def detect(evidence: Evidence) -> Hits:
    rows = np.flatnonzero(evidence.exposure.overslept_ns)
    return Hits(rows, evidence.operations.complete_call[rows], evidence.exposure.overslept_ns[rows], OBSERVED)


def describe(found: Found) -> Wording:
    count = int(found.totals["count"])
    return Wording(
        "The loop sleeps between its polls, and goes on sleeping once the peer is ready.",
        f"It overslept {f'{count:,} times' if count > 1 else 'once'}, by {found.typical()} each.",
        "Block in MPI_Wait or MPI_Probe instead, or take far shorter naps.",
        example="block",
    )


RULE = Rule("sleeping-poll", detect, describe, has_own_cost=True, depth=1)

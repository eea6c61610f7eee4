"""A polling loop sleeps on after its message could have arrived."""

import numpy as np

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Hits, Rule, Wording, typical


def detect(evidence: Evidence, answers: Answers) -> Hits:
    overslept = evidence.exposure.overslept_ns
    return Hits(overslept > 0, evidence.column("complete_call"), overslept, OBSERVED)


def describe(evidence: Evidence, rows: np.ndarray, basis: str) -> Wording:
    count, each = (
        evidence.team.combine(len(rows), sum),
        typical(evidence, evidence.exposure.overslept_ns[rows]),
    )
    return Wording(
        "The loop sleeps between its polls, and goes on sleeping once the peer is ready.",
        f"It overslept {f'{count:,} times' if count > 1 else 'once'}, by {each} each.",
        "Block in MPI_Wait or MPI_Probe instead, or take far shorter naps.",
    )


RULE = Rule("sleeping-poll", detect, describe, waiting=True)

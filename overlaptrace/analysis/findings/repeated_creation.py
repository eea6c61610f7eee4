"""A communicator or a window is made again and again in the time steps."""

import numpy as np

from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, matches
from overlaptrace.analysis.findings.runs import paid_ns
from overlaptrace.analysis.phases import STEPS
from overlaptrace.trace import NONE
from overlaptrace.units import format_seconds

_MAKES = {
    "MPI_Comm_free": r"MPI_(Comm_(dup|split|create)(?!_keyval|_errhandler).*|Cart_(create|sub)"
    r"|(Dist_g|G)raph_create.*|Intercomm_(create.*|merge))",
    "MPI_Win_free": r"MPI_Win_(create(_dynamic)?|allocate.*)",
}
# Fewer may be made once each, as for the levels of a solver in its first step.
FEWEST_REPEATS = 8


def _with_their_frees(evidence: Evidence, free: str) -> np.ndarray:
    """Two rows: calls that make or free such an object, and the last that made one on each one's thread."""
    makes, lane = matches(evidence, _MAKES[free]), evidence.calls.lane
    calls = np.flatnonzero(makes | matches(evidence, free))
    maker = np.maximum.accumulate(np.where(makes[calls], calls, NONE))
    in_steps = evidence.phases.at(evidence.activity.call_end[calls] - 1) == STEPS
    return np.array([calls, maker])[:, (maker != NONE) & (lane[maker] == lane[calls]) & in_steps]


def detect(evidence: Evidence) -> Hits | None:
    calls, maker = np.hstack([_with_their_frees(evidence, free) for free in _MAKES])
    if not len(calls):
        return None
    count, local, pieces = len(evidence.calls), evidence.activity.local, evidence.exposure.pieces
    post_call = evidence.operations.post_call
    of_meetings = np.bincount(post_call, evidence.derived(paid_ns), count)[calls]
    own_ns = np.bincount(pieces["call"], pieces["end"] - pieces["start"] - pieces["transfer_ns"], count)[
        calls
    ]
    own_ns += np.bincount(local.call, local.end - local.start, count)[calls]
    cost_ns = np.where(np.isin(calls, post_call), of_meetings, own_ns)
    keys = {"function": evidence.trace.calls["function"].iloc[maker].to_numpy(object)}
    return Hits(
        None,
        calls,
        cost_ns,
        OBSERVED,
        keys=keys,
        addends={"made": calls == maker},
        sites=evidence.site_row(maker),
    )


def describe(found: Found) -> Wording:
    function, made = str(found.cost_by("function").idxmax()), max(round(found.totals["made"]), 1)
    each = format_seconds(found.totals["cost_ns"] * 1e-9 / made)
    thing = "window" if "Win" in function else "communicator"
    return Wording(
        f"A {thing} is made again and again in the time steps.",
        f"{made:,} calls of {function} took {each} each, with any freeing.",
        "Make it once, before the loop, and keep it.",
        calls=made,
        example=f"keep-{thing}",
    )


RULE = Rule("repeated-creation", detect, describe, has_own_cost=True, depth=1, fewest_hits=FEWEST_REPEATS)

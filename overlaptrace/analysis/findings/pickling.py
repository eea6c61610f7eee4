"""mpi4py's lower-case calls lose time to pickling."""

import numpy as np

from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording, matches
from overlaptrace.units import format_seconds


def detect(evidence: Evidence) -> Hits | None:
    local = evidence.activity.local
    if not (is_own := matches(evidence, r"pickle\..*")[local.call]).any():
        return None
    calls, number = np.unique(local.call[is_own], return_inverse=True)
    cost_ns = np.bincount(number, (local.end - local.start)[is_own])
    addends = {"dumps_ns": cost_ns * matches(evidence, r"pickle\.dumps")[calls]}
    return Hits(None, calls, cost_ns, OBSERVED, keys={"place": evidence.place_of(calls)}, addends=addends)


def describe(found: Found) -> Wording:
    totals = found.totals
    dumps, loads = (
        format_seconds(ns * 1e-9) for ns in (totals["dumps_ns"], totals["cost_ns"] - totals["dumps_ns"])
    )
    return Wording(
        "mpi4py's lower-case calls pickle each object and unpickle it again.",
        f"At {', '.join(found.lines('place'))}, pickling took {dumps} and unpickling {loads}.",
        "Keep the data in NumPy arrays, and pass those to the upper-case calls, which send them as they are.",
        example="buffers",
    )


RULE = Rule("pickling", detect, describe, has_own_cost=True, depth=1, is_about_job=True)

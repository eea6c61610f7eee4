"""Which waiting merely follows from another finding: it goes away in the replay with that one mended."""

from typing import NamedTuple

import numpy as np

from overlaptrace.analysis.findings import RULE_OF, lateness, needless_barrier
from overlaptrace.analysis.results import Finding
from overlaptrace.predict.baseline import Baseline
from overlaptrace.predict.graph import Graph, Times
from overlaptrace.predict.model import Model
from overlaptrace.predict.savings import involved
from overlaptrace.trace import NONE

# A cause whose fix removes the first of these shares of some waiting is listed before that. With the second,
# the waiting is folded under it.
NOTABLE_SHARE, MOST = 1 / 3, 1 / 2


class Consequence(NamedTuple):
    """Findings go by their positions."""

    waiting: int
    cause: int
    share: float  # of the waiting


def may_follow(finding: Finding) -> bool:
    return finding.kind in (*lateness.KINDS, needless_barrier.RULE.kind) and not finding.fix


def may_cause(finding: Finding) -> bool:
    return not may_follow(finding) and bool(RULE_OF[finding.kind].depth or finding.fix)


def _waiting_ns(graph: Graph, model: Model, times: Times, rows: np.ndarray) -> float:
    """In the calls that wait for these operations, until their late peers post."""
    step = np.maximum(model.awaited_in, model.awaited_before)[rows]
    late = model.post_step[graph.evidence.lifetimes.awaited[rows]]
    known, longest = (step != NONE) & (late != NONE), np.zeros(len(times.start))
    np.maximum.at(longest, step[known], (times.start[late] - times.start[step])[known])
    return float(longest.sum())


def share_removed(base: Baseline, finding: Finding, cause: Finding, mended: Model, times: Times) -> float:
    """Of its waiting. `times` are those of the replay of `mended`."""
    graph, rows, ns = base.graph, finding.costs_ns.index.to_numpy(np.int64), finding.costs_ns.to_numpy()
    # A replay gives like calls one cost, and so lacks the waiting that comes of their scatter. Among the
    # cause's own calls, that waiting is the cause's.
    is_among_own = 2 * ns[involved(graph, cause)[rows]].sum() > ns.sum()
    before_ns = (
        ns.sum()
        if is_among_own
        else min(ns.sum(), _waiting_ns(graph, base.fitted.model, base.fitted.times, rows))
    )
    return 1 - _waiting_ns(graph, mended, times, rows) / before_ns if before_ns > 0 else 0.0

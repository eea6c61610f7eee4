"""The order between the threads of a rank, from the account's joins and other threads' work."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.predict.steps import LOCAL, Steps, of_rank, on_main, on_main_lanes
from overlaptrace.trace import NONE

# Only where the threads were not sampled, so that the account lacks their joins: a main thread whose next
# call comes this soon after a helper's has ended was waiting for the helper.
UNSAMPLED_JOIN_NS = 300_000


def join_steps(evidence: Evidence, calls: Steps) -> Steps:
    """A step of no length where a main thread went on after a helper's call. `calls` is from call_steps."""
    trace, axis, held = evidence.trace, evidence.activity.axis, evidence.activity.threads.main_held
    rows = np.flatnonzero(~on_main(trace, calls["lane"]) & (calls["kind"] != LOCAL))
    start, end = (axis.at(calls["rank"][rows], calls[edge][rows]) for edge in ("start", "end"))
    joined = held.holding(end - 1) != NONE
    waited, after = held.within(start, end)[joined], end[joined] + 1
    return on_main_lanes(trace, axis.table(after, after), joining=waited)


def work_beside(evidence: Evidence, steps: Steps, is_main: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step: other threads' work during it, and the rest of that work, which the thread then awaits.

    The rest lies in the next step's gap.
    """
    axis, did = evidence.activity.axis, evidence.activity.threads
    if not did.work.total:
        return np.zeros(len(is_main), np.int64), np.zeros(len(is_main), np.int64)
    start, end = (axis.at(steps["rank"], steps[edge]) for edge in ("start", "end"))
    during = did.work.within(start, end) * (is_main & (steps["call"] != NONE))
    awaited = (did.work & did.main_at_rest).within(end, end + np.roll(steps["gap"], -1))
    awaited *= during > 0
    # Work that outlasted the call was not over any sooner for having lacked a core during it.
    return during + (did.queued - did.work).within(start, end) * (awaited > 0), awaited


def hand_overs(evidence: Evidence, steps: Steps, is_main: np.ndarray, is_helper: np.ndarray) -> pd.DataFrame:
    """Rows of `step`, `earlier`, `lag` and `held`, as in Graph.after.

    A step follows the last one of the other kind of thread that ended in the gap before it. A helper's keeps
    its distance from that. A main thread's may need the helper's result, but only a join held it.
    """
    rank, lane = steps["rank"], steps["lane"]
    start, end = (evidence.activity.axis.at(rank, steps[edge]) for edge in ("start", "end"))
    parts = []
    for own, others in ((is_helper, is_main), (is_main, is_helper)):
        step, others = np.flatnonzero(own), np.flatnonzero(others)
        others = others[np.argsort(end[others], kind="stable")]
        earlier = np.hstack((NONE, others))[np.searchsorted(end[others], start[step])]
        in_gap = (end[earlier] > start[step] - steps["gap"][step]) | (
            is_helper[step] & (lane[step - 1] != lane[step])
        )
        follows = (earlier != NONE) & (rank[earlier] == rank[step]) & in_gap
        parts.append((step[follows], earlier[follows]))
    step, earlier = map(np.concatenate, zip(*parts, strict=True))
    lag, trace = start[step] - end[earlier], evidence.trace
    unsampled = of_rank(trace, trace.ranks["threads"] != "sampled", rank[step])
    held = is_helper[step] | (steps["joining"][step] > 0)
    held |= unsampled & (lag < UNSAMPLED_JOIN_NS) & (2 * lag < steps["gap"][step])
    return pd.DataFrame({"step": step, "earlier": earlier, "lag": lag * held, "held": held})

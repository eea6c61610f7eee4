"""The order between the threads of a rank: the recorded joins, and what else the times suggest."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.predict.steps import LOCAL, main_lanes, on_main_lanes
from overlaptrace.trace import NONE

# A main thread whose next call comes this soon after a helper's has ended was waiting for the helper.
JOIN_NS = 300_000


def join_steps(evidence: Evidence, calls: pd.DataFrame) -> pd.DataFrame:
    """A step of no length where a main thread went on after a helper's call. `calls` is from call_steps."""
    trace, axis, held = evidence.trace, evidence.activity.axis, evidence.activity.threads.main_held
    helpers = calls[~calls["lane"].isin(main_lanes(trace)) & (calls["kind"] != LOCAL)]
    start, end = (axis.at(helpers["rank"], helpers[edge]) for edge in ("start", "end"))
    joined = held.holding(end - 1) != NONE
    waited, after = held.within(start, end)[joined], end[joined] + 1
    return on_main_lanes(trace, axis.table(after, after), joining=waited)


def work_beside(
    evidence: Evidence, steps: pd.DataFrame, on_main: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each step: other threads' work during it, and the rest of that work, which the thread then awaits.

    The rest lies in the next step's gap.
    """
    axis, did = evidence.activity.axis, evidence.activity.threads
    start, end = (axis.at(steps["rank"], steps[edge]) for edge in ("start", "end"))
    during = did.work.within(start, end) * (on_main & (steps["call"] != NONE).to_numpy())
    awaited = (did.work & did.main_at_rest).within(end, end + np.roll(steps["gap"], -1))
    return during, awaited * (during > 0)


def _latest(steps: pd.DataFrame, candidates: pd.DataFrame) -> np.ndarray:
    """For each step, the candidate of its rank that ended last before it began, or NONE."""
    found = pd.merge_asof(
        steps[["rank", "start"]].reset_index(names="step").sort_values("start"),
        candidates[["rank", "end"]].reset_index(names="earlier").sort_values("end", kind="stable"),
        left_on="start",
        right_on="end",
        by="rank",
        allow_exact_matches=False,
    )
    return found.set_index("step")["earlier"].reindex(steps.index).fillna(NONE).to_numpy(np.int64)


def hand_overs(steps: pd.DataFrame, on_main: np.ndarray, on_helper: np.ndarray) -> pd.DataFrame:
    """Rows of `step`, `earlier`, `lag` and `held`, as in Graph.after."""
    main, helpers = steps[on_main], steps[on_helper]
    start, end, gap = (steps[name].to_numpy() for name in ("start", "end", "gap"))
    is_first = np.diff(steps["lane"].to_numpy(), prepend=NONE) != 0

    # A helper's call keeps its distance from the main thread's last call, unless its own last is nearer.
    step, earlier = helpers.index.to_numpy(), _latest(helpers, main)
    led = (earlier != NONE) & (is_first[step] | (end[earlier] > start[step] - gap[step]))
    step, earlier = step[led], earlier[led]
    forks = pd.DataFrame({"step": step, "earlier": earlier, "lag": start[step] - end[earlier], "held": True})

    # The main thread's next call may need the helper's result.
    step, earlier = main.index.to_numpy(), _latest(main, helpers)
    ended_in_gap = (earlier != NONE) & (end[earlier] > start[step] - gap[step])
    step, earlier = step[ended_in_gap], earlier[ended_in_gap]
    lag = start[step] - end[earlier]
    joined = (lag < JOIN_NS) & (2 * lag < gap[step]) | (steps["joining"].to_numpy()[step] > 0)
    joins = pd.DataFrame({"step": step, "earlier": earlier, "lag": lag * joined, "held": joined})
    return pd.concat([forks, joins], ignore_index=True)

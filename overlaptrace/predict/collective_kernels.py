"""Collectives that are kernels: how they tie the ranks in the graph."""

import numpy as np
import pandas as pd

from overlaptrace.arrays import scattered
from overlaptrace.predict.steps import Steps
from overlaptrace.read.device_tables import is_collective_kernel
from overlaptrace.trace import NONE, Trace


def matched_share(trace: Trace) -> float:
    """Of the time in collectives' kernels; 0 if there are none."""
    work = trace.device_work[is_collective_kernel(trace.arrays.device_work)]
    took = work["end_ns"] - work["start_ns"]
    return float(took[work["last_arrival"] != NONE].sum() / max(took.sum(), 1))


def tied(trace: Trace, steps: Steps, after: pd.DataFrame) -> tuple[Steps, pd.DataFrame]:
    """A matched kernel becomes its arrival, and then its transfer, which follows all the ranks' arrivals.

    The last rank has a step between the two, for all to follow, so that the rows of `after` stay few.
    """
    work = steps["work"]
    last = np.hstack((trace.arrays.device_work.last_arrival, NONE))[work]
    step_of = scattered(work[work != NONE], np.flatnonzero(work != NONE), len(trace.device_work) + 1, NONE)
    if not len(members := np.flatnonzero(step_of[last] != NONE)):
        return steps, after
    hub, parts = step_of[last[members]], np.ones(len(work), np.int64)
    parts[members] = 2 + (hub == members)
    final = np.cumsum(parts) - 1
    first, arrived = final - parts + 1, steps["start"]
    steps = {name: values.repeat(parts) for name, values in steps.items()}
    steps["end"][first[members]] = steps["end"][final[members] - 1] = arrived[members]
    steps["start"][final[members]] = np.minimum(arrived[hub], steps["end"][final[members]])
    others, meeting = members[hub != members], first[hub[hub != members]] + 1
    ties = {
        "step": np.r_[meeting, final[others]],
        "earlier": np.r_[first[others], meeting],
        "lag": 0,
        "held": np.repeat([False, True], len(others)),
    }
    after = after.assign(step=first[after["step"]], earlier=final[after["earlier"]])
    return steps, pd.concat([after, pd.DataFrame(ties)], ignore_index=True)

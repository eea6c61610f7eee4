"""A host marks its steps as it launches their work, which a GPU may run much later."""

import numpy as np
import pandas as pd

from overlaptrace.trace import NONE
from overlaptrace.trace.window import FOREVER


def when_run(edges: np.ndarray, work: pd.DataFrame) -> np.ndarray:
    """Each time, put off until the rank's work from before it is over, or its later compute has begun."""
    is_known = work["launch_lane"] != NONE
    if not is_known.any():
        return edges
    # What ran before any known launch was launched before profiling began.
    work = work[is_known | (work["start_ns"] < work["start_ns"][is_known].min())].sort_values("launch_ns")
    computes = (work["kind"] == "kernel") & ~work["communication"]
    over = np.r_[0, np.maximum.accumulate(work["end_ns"].to_numpy())]
    begun = np.minimum.accumulate(np.r_[work["start_ns"].where(computes, FOREVER), FOREVER][::-1])[::-1]
    launched = np.searchsorted(work["launch_ns"], edges)
    return np.maximum(edges, np.minimum(over[launched], begun[launched]))

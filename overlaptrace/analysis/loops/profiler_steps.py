"""PyTorch's numbered steps. A host marks them as it launches their work, which a GPU may run much later."""

import numpy as np
import pandas as pd

from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.window import FOREVER

PROFILER_STEP = "ProfilerStep"


def _when_run(edges: np.ndarray, work: pd.DataFrame) -> np.ndarray:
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


def profiler_steps(trace: Trace) -> pd.DataFrame:
    """Steps.table. The steps go by their numbers, since the ranks' profiles may begin at different ones."""
    regions = trace.regions[trace.regions["source"] == "marked"]
    names = regions["name"].cat.categories.astype(str).to_series()
    numbers = names.str.extract(rf"^{PROFILER_STEP}#([0-9]{{1,15}})$", expand=False).astype(float)
    regions = regions.assign(step=numbers.to_numpy()[regions["name"].cat.codes]).dropna(subset="step")
    table = regions.groupby(["rank", "step"], as_index=False).agg({"start_ns": "min", "end_ns": "max"})
    edges, rows = table[["start_ns", "end_ns"]].to_numpy(copy=True), table.groupby("rank").indices
    for own in rows.values():
        edges[own] = np.maximum.accumulate(edges[own].ravel()).reshape(-1, 2)
    for rank, work in trace.device_work[trace.device_work["rank"].isin(rows)].groupby("rank"):
        edges[rows[rank]] = _when_run(edges[rows[rank]], work)
    table = table.assign(start_ns=edges[:, 0], end_ns=edges[:, 1])[edges[:, 1] > edges[:, 0]]
    return table.assign(step=np.unique(table["step"], return_inverse=True)[1], weight=1).reset_index(
        drop=True
    )

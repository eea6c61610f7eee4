"""Exposed and hidden time in each of the program's repeating steps, with warm-up set apart."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.repeats import step_starts

COLUMNS = {
    "rank": "int32",
    "step": "int64",
    "start_ns": "int64",
    "end_ns": "int64",
    "warm_up": "bool",
    "exposed_ns": "int64",
    "hidden_ns": "float64",
}


def _warm_up(lengths: np.ndarray, exposed: np.ndarray) -> np.ndarray:
    """The first step, and those straight after it that stand out, up to a quarter of all."""
    stands_out = np.zeros(len(lengths), bool)
    for values in (lengths, exposed):
        median = np.median(values)
        stands_out |= values > median + max(
            4 * np.median(abs(values - median)), 0.2 * median, 0.02 * np.median(lengths)
        )
    stands_out[0] = True
    return np.logical_and.accumulate(stands_out) & (np.arange(len(lengths)) <= (len(lengths) - 1) // 4)


def steps(evidence: Evidence, hidden_ns: np.ndarray) -> pd.DataFrame:
    """Analysis.steps. An operation's hidden time counts in the step that posted it."""
    trace, axis = evidence.trace, evidence.activity.axis
    posts = np.unique(evidence.column("post_call")[evidence.life.communicates])
    posts = posts[np.argsort(evidence.activity.call_start[posts], kind="stable")]
    calls = trace.calls.iloc[posts]
    place = calls["site"].to_numpy(np.int64) << 16 | calls["function"].cat.codes.to_numpy()
    time = calls["start_ns"].to_numpy()
    by_post = np.argsort(evidence.life.post, kind="stable")
    post, hidden_before = evidence.life.post[by_post], np.r_[0, np.cumsum(hidden_ns[by_post])]
    rank_end = trace.ranks.set_index("rank")["end_ns"]

    tables = [pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in COLUMNS.items()})]
    for rank, rows in calls.groupby("rank").indices.items():
        if not len(starts := step_starts(place[rows], time[rows])):
            continue
        # The last step ends with the others' usual length, as nothing marks its end.
        last_end = max(min(starts[-1] + int(np.median(np.diff(starts))), rank_end[rank]), starts[-1])
        edges_ns = np.r_[starts, last_end]
        edges = axis.at(np.full(len(edges_ns), rank), edges_ns)
        exposed = np.diff(evidence.exposure.exposed.before(edges))
        tables.append(
            pd.DataFrame(
                {
                    "rank": rank,
                    "step": np.arange(len(starts)),
                    "start_ns": starts,
                    "end_ns": edges_ns[1:],
                    "warm_up": _warm_up(np.diff(edges_ns), exposed),
                    "exposed_ns": exposed,
                    "hidden_ns": np.diff(hidden_before[np.searchsorted(post, edges)]),
                }
            )
        )
    return pd.concat(tables, ignore_index=True).astype(COLUMNS)

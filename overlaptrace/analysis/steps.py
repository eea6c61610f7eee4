"""Exposed and hidden time in each of the program's repeating steps, with warm-up set apart."""

from itertools import pairwise

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.repeats import step_starts
from overlaptrace.arrays import flags_at, is_ordered, median, starts_run

COLUMNS = {
    "rank": "int32",
    "step": "int64",
    "start_ns": "int64",
    "end_ns": "int64",
    "warm_up": "bool",
    "exposed_ns": "int64",
    "hidden_ns": "float64",
}


def _warm_up(lengths: np.ndarray, exposed: np.ndarray) -> int:
    """How many steps: the first, and those straight after it that stand out, up to a quarter of all."""
    early, usual_length = slice(1, (len(lengths) - 1) // 4 + 1), median(lengths)
    stands_out = np.zeros(early.stop, bool)
    for values, usual in ((lengths, usual_length), (exposed, median(exposed))):
        longer = values[early] > usual + max(0.2 * usual, 0.02 * usual_length)
        if longer.any():
            stands_out[:-1] |= longer & (values[early] > usual + 4 * median(abs(values - usual)))
    return 1 + int(stands_out.argmin())


def _edges(evidence: Evidence) -> dict[int, np.ndarray]:
    """For each rank that repeats: when its steps begin, and when the last ends."""
    calls, ranks = evidence.trace.calls, evidence.trace.ranks
    posts = np.flatnonzero(flags_at(evidence.column("post_call")[evidence.life.communicates], len(calls)))
    if not is_ordered(start := evidence.activity.call_start[posts]):
        posts = posts[np.argsort(start, kind="stable")]
    rank, site, time = (calls[name].to_numpy()[posts] for name in ("rank", "site", "start_ns"))
    function = calls["function"].array
    place = site.astype(np.int64) * len(function.categories) + function.codes[posts]
    rank_end = dict(zip(ranks["rank"].tolist(), ranks["end_ns"].tolist(), strict=True))
    edges = {}
    for first, last in pairwise([*np.flatnonzero(starts_run(rank)).tolist(), len(rank)]):
        if len(starts := step_starts(place[first:last], time[first:last])):
            # The last step ends with the others' usual length, as nothing marks its end.
            end = min(starts[-1] + int(median(np.diff(starts))), rank_end[rank[first]])
            edges[int(rank[first])] = np.append(starts, max(end, starts[-1]))
    return edges


def steps(evidence: Evidence, hidden_ns: np.ndarray) -> pd.DataFrame:
    """Analysis.steps. An operation's hidden time counts in the step that posted it."""
    if not (by_rank := _edges(evidence)):
        return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in COLUMNS.items()})
    counts = np.array([len(edges) for edges in by_rank.values()])
    rank, edges_ns = np.repeat(list(by_rank), counts), np.concatenate(list(by_rank.values()))
    edges, firsts = evidence.activity.axis.at(rank, edges_ns), np.cumsum(counts) - counts
    lengths, exposed = np.diff(edges_ns), np.diff(evidence.exposure.exposed.before(edges))
    warm_up = np.zeros(len(edges), bool)
    for first, last in zip(firsts.tolist(), (firsts + counts - 1).tolist(), strict=True):
        warm_up[first : first + _warm_up(lengths[first:last], exposed[first:last])] = True
    hiding = np.flatnonzero(hidden_ns)
    following = np.searchsorted(edges, evidence.life.post[hiding], side="right")
    hidden = np.bincount(following, hidden_ns[hiding], len(edges) + 1)[1:]

    # A rank's last edge begins no step.
    rows = np.flatnonzero(rank[1:] == rank[:-1])
    columns = {
        "rank": rank[rows],
        "step": rows - np.repeat(firsts, counts - 1),
        "start_ns": edges_ns[rows],
        "end_ns": edges_ns[rows + 1],
        "warm_up": warm_up[rows],
        "exposed_ns": exposed[rows],
        "hidden_ns": hidden[rows],
    }
    return pd.DataFrame(
        {name: columns[name].astype(dtype, copy=False) for name, dtype in COLUMNS.items()}, copy=False
    )

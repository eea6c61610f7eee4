"""Exposed and hidden time in each of the program's steps, with warm-up set apart."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.team import Team
from overlaptrace.team.statistics import totals

COLUMNS = {
    "rank": "int32",
    "step": "int64",
    "start_ns": "int64",
    "end_ns": "int64",
    "warm_up": "bool",
    "exposed_ns": "int64",
    "hidden_ns": "float64",
}


def _warm_up(lengths: np.ndarray, in_mpi: np.ndarray) -> int:
    """How many steps: the first, and those straight after it that stand out, up to a quarter of all."""
    early, usual_length = slice(1, (len(lengths) - 1) // 4 + 1), np.median(lengths)
    stands_out = np.zeros(early.stop, bool)
    for values in (lengths, in_mpi):
        usual = np.median(values)
        margin = max(0.2 * usual, 0.02 * usual_length, 4 * np.median(abs(values - usual)))
        stands_out[:-1] |= values[early] > usual + margin
    return 1 + int(stands_out.argmin())


def _time_in_mpi(evidence: Evidence, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """In each step. Unlike the exposed time, it does not depend on what is selected."""
    began, busy = evidence.activity.call_start, evidence.column("busy_ns", "calls")
    following = np.searchsorted(start, began, side="right")
    return np.bincount(following, busy * (began < np.append(0, end)[following]), len(start) + 1)[1:]


def _warm_up_steps(team: Team, count: int, step: np.ndarray, length: np.ndarray, in_mpi: np.ndarray) -> int:
    ranks, *sums = totals(team, step, count, np.ones(len(step), bool), length, in_mpi)
    return _warm_up(*(values / np.maximum(ranks, 1) for values in sums)) if count else 0


def steps(evidence: Evidence, hidden_ns: np.ndarray) -> pd.DataFrame:
    """Analysis.steps. An operation's hidden time counts in the step that posted it."""
    found, axis = evidence.steps, evidence.activity.axis
    table, step = found.table, found.table["step"].to_numpy()
    start, end = (axis.at(table["rank"], table[edge]) for edge in ("start_ns", "end_ns"))
    warm_up = _warm_up_steps(
        evidence.team, found.count, step, end - start, _time_in_mpi(evidence, start, end)
    )
    hiding = np.flatnonzero(hidden_ns)
    post = evidence.life.post[hiding]
    following = np.searchsorted(start, post, side="right")
    hidden = hidden_ns[hiding] * (post < np.append(0, end)[following])
    table = table.assign(
        warm_up=step < warm_up,
        exposed_ns=evidence.exposure.exposed.within(start, end),
        hidden_ns=np.bincount(following, hidden, len(start) + 1)[1:],
    )
    return table[evidence.activity.run.within(start, end) > 0].astype(COLUMNS).reset_index(drop=True)

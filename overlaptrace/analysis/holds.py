"""Which of an experiment's steps were held, and the trace without them."""

import dataclasses

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.selection import EmptySelection
from overlaptrace.arrays.intervals import Axis, Intervals
from overlaptrace.trace import Trace, table

AS_WRITTEN = "the part that ran as written"
_EDGES = ("start_ns", "end_ns")


def blocks_of(holds: pd.DataFrame) -> pd.DataFrame:
    """For each rank and held block: from its first hold to its last."""
    return holds.groupby(["rank", "block"], as_index=False).agg({"start_ns": "min", "end_ns": "max"})


def touched(steps: Steps, stretches: pd.DataFrame) -> np.ndarray:
    """The numbers of the steps in which any rank was in one of its own `stretches`."""
    span = max(int(rows["end_ns"].to_numpy().max(initial=0)) for rows in (steps.table, stretches)) + 1
    held, own = (
        [rows["rank"].to_numpy(np.int64) * span + rows[edge].to_numpy() for edge in _EDGES]
        for rows in (stretches, steps.table)
    )
    return np.unique(steps.table["step"].to_numpy()[Intervals.union(*held).within(*own) > 0])


def rounds_as_steps(trace: Trace) -> Steps:
    """The recorder's rounds, if all ranks that counted any came to the same number."""
    rounds = trace.rounds.rename(columns={"round": "step"})
    last = rounds.groupby("rank")["step"].max()
    if last.nunique() != 1:
        return Steps(rounds[:0].assign(weight=1), 0, "")
    following = rounds.groupby("rank")["step"].shift(-1).fillna(rounds["step"] + 2)
    # The last round is never recorded, since none follows to end it.
    return Steps(
        rounds.assign(weight=(following - rounds["step"]).astype(np.int64)), int(last.iloc[0]) + 2, ""
    )


def _units(trace: Trace, steps: Steps) -> tuple[pd.DataFrame, pd.Series]:
    """The table of the steps, or of the rounds where a step has several, and flags for the held ones."""
    rounds = rounds_as_steps(trace)
    units = rounds if rounds.count >= 1.5 * steps.count else steps
    return units.table, units.table["step"].isin(touched(units, blocks_of(trace.holds)))


def held_for_each_written(trace: Trace, steps: Steps) -> float:
    """How many steps were held for each that ran as written."""
    units, is_held = _units(trace, steps)
    return float(units["weight"][is_held].sum() / max(units["weight"][~is_held].sum(), 1))


def as_written(trace: Trace, steps: Steps) -> Trace:
    """Without the held steps too. One rank's hold delays the others, so it goes for all."""
    if trace.holds.empty or trace.selection.startswith(AS_WRITTEN):
        return trace
    axis, blocks, (units, is_held) = Axis(trace), blocks_of(trace.holds), _units(trace, steps)
    anywhere, rank = (
        Intervals.union(*(blocks[edge].to_numpy() for edge in _EDGES)),
        trace.arrays.ranks.rank,
    )
    held = Intervals.union(*(axis.at(rank[:, None], edge).ravel() for edge in (anywhere.start, anywhere.end)))
    held |= axis.intervals(units[is_held])
    run = axis.intervals(trace.arrays.ranks)
    left_out = (held & run) | axis.intervals(trace.arrays.unselected)
    if not (run - left_out - axis.intervals(trace.arrays.pauses)).total:
        raise EmptySelection(f"--experiment held all of {trace.selection or 'the run'}; select a longer part")
    return dataclasses.replace(
        trace,
        unselected=table("unselected", **axis.table(left_out.start, left_out.end)),
        selection=AS_WRITTEN + f" of {trace.selection}" * bool(trace.selection),
    )

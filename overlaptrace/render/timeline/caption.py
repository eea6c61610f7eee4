"""One line that says what the opening view shows, from what was seen in that very step."""

from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.render.timeline.phases import MOVING
from overlaptrace.units import format_bytes, format_seconds

# The share of the moving time that one function must hold for the bytes to have moved inside it.
_INSIDE = 0.5
# Moves are one after another when no more than this share of their time is shared.
_SHARED = 0.1


def caption(
    analysis: Analysis, phases: pd.DataFrame, rank: int, window: tuple[int, int]
) -> dict[str, Any] | None:
    """rank, start_ns, end_ns and text; None unless the worst findings' receives moved inside MPI."""
    if analysis.postmortem.last_calls:
        return None
    operations, calls = analysis.trace.operations, analysis.trace.calls
    blamed = analysis.operation_causes.isin([f.kind for f in analysis.findings if f.group == 0]).to_numpy()
    blamed = blamed & ((operations["rank"] == rank) & (operations["kind"] == "receive")).to_numpy()
    moves = phases[(phases["phase"] == MOVING) & phases["observed"] & blamed[phases["operation"]]]
    moves = moves[(moves["start_ns"] >= window[0]) & (moves["end_ns"] <= window[1])]
    if not len(moves):
        return None
    moving = Intervals.union(moves["start_ns"].to_numpy(), moves["end_ns"].to_numpy())
    start, end, moving_ns = int(moving.start[0]), int(moving.end[-1]), moving.total

    calls = calls[(calls["rank"] == rank) & (calls["end_ns"] > start) & (calls["start_ns"] < end)]
    inside = pd.Series(moving.within(calls["start_ns"].to_numpy(), calls["end_ns"].to_numpy()), calls.index)
    by_function = inside.groupby(calls["function"], observed=True).sum()
    # One frame round scattered moves would point at nothing.
    if not len(calls) or by_function.max() < _INSIDE * moving_ns or moving_ns < _INSIDE * (end - start):
        return None

    rows = np.unique(moves["operation"])
    size = format_bytes(int(operations["bytes"].to_numpy()[rows].sum()))
    what = f"{len(rows)} messages, {size}," if len(rows) > 1 else size
    order = " one after another" if _in_turn(moves, operations) else ""
    text = f"{what} moved{order} inside {by_function.idxmax()}: {format_seconds((end - start) / 1e9)}"
    return {"rank": rank, "start_ns": start, "end_ns": end, "text": text}


def _in_turn(moves: pd.DataFrame, operations: pd.DataFrame) -> bool:
    """Whether messages that were all posted before the first one moved then kept out of each other's way."""
    by_message = moves.groupby("operation")
    start, end = by_message["start_ns"].min(), by_message["end_ns"].max()
    posted_together = operations["post_ns"][start.index].max() <= start.min()
    alone = Intervals.union(start.to_numpy(), end.to_numpy()).total / (end - start).sum()
    return bool(len(start) > 1 and posted_together and alone >= 1 - _SHARED)

"""Finds the program's time steps. docs/metrics.md gives the method and its limits.

marked.py       regions that are steps
profiler_steps.py  those of an imported PyTorch profile
sequence.py     each rank's calls, as places
innermost.py    the main part of a rank's run, and its innermost loop (loop.py)
nesting.py      from that loop outwards to the step
edges.py        the steps' times
own.py          all that for one rank, of any length
agreement.py    one count for all ranks
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median_high

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops.agreement import agreed_count
from overlaptrace.analysis.loops.own import OwnSteps, Search, StepTimes, own_steps
from overlaptrace.analysis.loops.profiler_steps import PROFILER_STEP, profiler_steps
from overlaptrace.read.pieces import Piece
from overlaptrace.read.recording import Recording
from overlaptrace.read.survey import pieces_of
from overlaptrace.trace import Trace
from overlaptrace.trace.window import Window
from overlaptrace.workers import Workers

DETECTED = "detected"
# For each rank: the numbers of some of its steps, when they start, and when they end.
_Times = dict[int, np.ndarray]
# Searches some ranks again, for a given number of steps.
_Again = Callable[[set[int], int], list[OwnSteps]]


@dataclass(frozen=True, eq=False)
class Steps:
    """Time before a rank's first step is set-up, and time after its last is output."""

    # rank, step (from 0), start_ns and end_ns. A rank's are in order and disjoint. Of very many steps it has
    # only some, and each has the `weight` of those up to the next.
    table: pd.DataFrame
    count: int  # 0 if nothing repeats
    source: str  # DETECTED, or the name of the region or profiler step that marked them


def _marked(found: list[OwnSteps]) -> tuple[_Times, str, int]:
    ranks = Counter((one.likelihood, one.name, one.times.count) for own in found for one in own.marked)
    counts: dict[tuple[int, str], int] = {}
    for likelihood, name, count in sorted(ranks, key=lambda key: (ranks[key], key[2])):
        counts[likelihood, name] = count
    # Among equals, the outermost has the fewest.
    choices = ((likelihood, count, name) for (likelihood, name), count in counts.items())
    _, count, name = min(choices, default=(0, 0, ""))
    times = {own.rank: one.times.at(0) for own in found for one in own.marked if one.name == name}
    return {rank: rows[:, rows[0] < count] for rank, rows in times.items()}, name, count


def _detected(found: list[OwnSteps], again: _Again) -> tuple[_Times, int]:
    votes = {own.rank: own.vote for own in found if own.vote}
    if (count := agreed_count(Counter(votes.values()))) < 2:
        return {}, 0
    # Steps that a rank missed in a pause would put its later ones out of line with the others'.
    ended_early = {own.rank for own in found if own.vote and own.is_cut_short and own.vote.counts[-1] < count}
    others = {rank for rank, vote in votes.items() if vote.counts[-1] != count} - ended_early
    times: dict[int, StepTimes] = {
        own.rank: own.detected for own in found if own.detected and own.rank not in others
    }
    times |= {own.rank: own.detected for own in (again(others, count) if others else ()) if own.detected}
    # Ranks that run the same loop must begin their steps at the same point of it.
    shares = defaultdict(list)
    for own in times.values():
        shares[own.first_place].append(own.leading_share)
    share = {place: median_high(values) for place, values in shares.items()}
    return {rank: own.at(share[own.first_place]) for rank, own in times.items()}, count


def _for_all_ranks(ranks: pd.DataFrame, times: _Times, count: int) -> pd.DataFrame:
    """A rank with no steps of its own takes those of the first that has all, as far as its run goes."""
    complete = (times[rank] for rank in sorted(times) if times[rank][0, -1] == count - 1)
    model, ranks = next(complete, np.zeros((3, 0), np.int64)), ranks[ranks["ended"] != "missing"]
    parts = [times.get(rank, model) for rank in ranks["rank"].tolist()]
    step, start, end = np.hstack([model[:, :0], *parts])
    rank, began, ended = (
        ranks[name].to_numpy().repeat([part.shape[1] for part in parts])
        for name in ("rank", "start_ns", "end_ns")
    )
    start, end = start.clip(began, ended), end.clip(began, ended)
    weight = np.where(np.roll(rank, -1) == rank, np.diff(step, append=0), 1).clip(min=1)
    columns = {"rank": rank, "step": step, "start_ns": start, "end_ns": end, "weight": weight}
    return pd.DataFrame({name: values[end > start] for name, values in columns.items()}, copy=False)


def _agreed(ranks: pd.DataFrame, found: list[OwnSteps], again: _Again) -> Steps:
    times, source, count = _marked(found)
    if not count:
        source, (times, count) = DETECTED, _detected(found, again)
    table = _for_all_ranks(ranks, times, count)
    return Steps(table, count * (len(table) > 0), source)


def find_steps(trace: Trace) -> Steps:
    """It takes no notice of a selection."""
    if trace.imported_from and len(table := profiler_steps(trace)):
        return Steps(table, int(table["step"].max()) + 1, PROFILER_STEP)
    windows = [partial(Window, trace)]
    return _agreed(
        trace.ranks,
        own_steps(Search(), windows),
        lambda ranks, count: own_steps(Search(ranks=ranks, count=count), windows),
    )


def _search_pieces(search: Search, pieces: list[Piece]) -> list[OwnSteps]:
    return own_steps(search, [piece.window for piece in pieces])


def recorded_steps(
    recording: Recording, found: list[list[OwnSteps]], search: Search, workers: Workers
) -> Steps:
    """`found` is what the search gave during the survey, before the clocks were fitted."""

    def again(ranks: set[int], count: int) -> list[OwnSteps]:
        owners = np.searchsorted(recording.ranks["rank"], sorted(ranks)).tolist()
        tasks = (pieces_of(recording, range(owner, owner + 1)) for owner in owners)
        work = partial(_search_pieces, Search(search.is_thinned, search.wanted, ranks, count))
        return [own for part in workers.map("Finding steps", work, tasks, len(owners)) for own in part]

    aligned = [own.shifted(recording.timebase.corrected) for part in found for own in part]
    return _agreed(recording.outline.ranks, aligned, again)

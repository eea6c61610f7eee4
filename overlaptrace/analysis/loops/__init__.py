"""Finds the program's time steps. docs/steps.md gives the method and its limits.

marked.py       regions that are steps
sequence.py     each rank's calls, as places
innermost.py    the main part of a rank's run, and its innermost loop (loop.py)
nesting.py      from that loop outwards to the step
agreement.py    one count for all ranks
edges.py        the steps' times
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops.agreement import Vote, agreed_count
from overlaptrace.analysis.loops.edges import Extents, extents
from overlaptrace.analysis.loops.innermost import innermost_loop
from overlaptrace.analysis.loops.loop import Loop
from overlaptrace.analysis.loops.marked import marked_steps
from overlaptrace.analysis.loops.nesting import nest
from overlaptrace.analysis.loops.sequence import Sequence, Sites, sequences
from overlaptrace.team import ALONE, Team
from overlaptrace.trace import Trace

DETECTED = "detected"

# For each rank: when its steps start, and when they end.
_Times = dict[int, tuple[np.ndarray, np.ndarray]]
_NO_TIMES = (np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class Steps:
    """Time before a rank's first step is set-up, and time after its last is output."""

    # rank, step (from 0), start_ns and end_ns, for this block's ranks. A rank's are in order and disjoint.
    table: pd.DataFrame
    count: int  # for the whole job; 0 if nothing repeats
    source: str  # DETECTED, or the name of the region or profiler step that marked them


def _best_name(blocks: list[Counter[tuple[int, str, int]]]) -> tuple[str, int]:
    """From how many ranks have each (likelihood, name, count): the name and its count, or ("", 0)."""
    ranks = sum(blocks, Counter())
    counts: dict[tuple[int, str], int] = {}
    for likelihood, name, count in sorted(ranks, key=lambda key: (ranks[key], key[2])):
        counts[likelihood, name] = count
    # Among equals, the outermost has the fewest.
    choices = ((likelihood, count, name) for (likelihood, name), count in counts.items())
    _, count, name = min(choices, default=(0, 0, ""))
    return name, count


def _marked(trace: Trace, team: Team) -> tuple[_Times, str, int]:
    found = marked_steps(trace)
    tally = Counter((one.likelihood, one.name, len(one)) for own in found.values() for one in own)
    name, count = team.combine(tally, _best_name)
    times = {
        rank: (one.spans.start[:count], one.spans.end[:count])
        for rank, own in found.items()
        for one in own
        if one.name == name
    }
    return times, name, count


def _loops(calls: Sequence) -> list[Loop]:
    loop = innermost_loop(calls)
    return [] if loop is None else nest(loop)


def _own_steps(trace: Trace, sites: Sites) -> tuple[dict[int, Vote], dict[int, Extents]]:
    ranks = trace.ranks
    cut_short = set(ranks["rank"][(ranks["ended"] != "finalized") | ranks["recording_stopped"]].tolist())
    votes, found = {}, {}
    for calls in sequences(trace, sites):
        if loops := _loops(calls):
            votes[calls.rank] = Vote(
                tuple(map(len, loops)), calls.rank in cut_short or len(calls.pauses.start) > 0
            )
            found[calls.rank] = extents(loops[-1])
    return votes, found


def _in_line(trace: Trace, sites: Sites, ranks: set[int], count: int) -> dict[int, Extents]:
    """The steps of ranks that chose another of their loops than the job did."""
    found = {}
    for calls in sequences(trace, sites, ranks) if ranks else ():
        if fitting := [loop for loop in _loops(calls) if len(loop) % count == 0]:
            found[calls.rank] = extents(fitting[-1].grouped(slice(None, None, len(fitting[-1]) // count)))
    return found


def _leading_shares(blocks: list[list[tuple[int, float]]]) -> dict[int, float]:
    shares = defaultdict(list)
    for place, share in (pair for block in blocks for pair in block):
        shares[place].append(share)
    return {place: median_high(values) for place, values in shares.items()}


def _detected(trace: Trace, team: Team) -> tuple[_Times, int]:
    sites = team.once(lambda: Sites.of(trace))
    votes, found = _own_steps(trace, sites)
    count = team.combine(Counter(votes.values()), lambda blocks: agreed_count(sum(blocks, Counter())))
    if count < 2:
        return {}, 0
    # Steps that a rank missed in a pause would put its later ones out of line with the others'.
    ended_early = {rank for rank, vote in votes.items() if vote.is_partial and vote.counts[-1] < count}
    ended_early -= set(trace.pauses["rank"].tolist())
    others = {rank for rank, vote in votes.items() if vote.counts[-1] != count} - ended_early
    found = {rank: own for rank, own in found.items() if rank not in others}
    found |= _in_line(trace, sites, others, count)
    # Ranks that run the same loop must begin their steps at the same point of it.
    shares = team.combine([(own.first_place, own.leading_share) for own in found.values()], _leading_shares)
    return {rank: own.edges(shares[own.first_place]) for rank, own in found.items()}, count


def _for_all_ranks(trace: Trace, team: Team, times: _Times, count: int) -> pd.DataFrame:
    """A rank with no steps of its own takes those of the first that has all, as far as its run goes."""
    complete = [times[rank] for rank in sorted(times) if len(times[rank][0]) == count]
    model = team.combine(complete[:1], lambda blocks: next((own[0] for own in blocks if own), _NO_TIMES))
    ranks = trace.ranks[trace.ranks["ended"] != "missing"]
    parts = [np.zeros((4, 0), np.int64)]
    for rank, began, ended in ranks[["rank", "start_ns", "end_ns"]].to_numpy().tolist() if count else ():
        start, end = (np.clip(edge, began, ended) for edge in times.get(rank, model))
        step = np.flatnonzero(end > start)
        parts.append(np.array([np.full(len(step), rank), step, start[step], end[step]]))
    columns = dict(zip(("rank", "step", "start_ns", "end_ns"), np.hstack(parts), strict=True))
    return pd.DataFrame(columns | {"rank": columns["rank"].astype(np.int32)}, copy=False)


def find_steps(trace: Trace, team: Team = ALONE) -> Steps:
    """It takes no notice of a selection."""
    times, source, count = _marked(trace, team)
    if not count:
        source, (times, count) = DETECTED, _detected(trace, team)
    table = _for_all_ranks(trace, team, times, count)
    return Steps(table, count * team.combine(len(table) > 0, any), source)

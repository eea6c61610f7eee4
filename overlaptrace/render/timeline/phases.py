"""Divides the life of each request into the phases that its bar shows."""

import numpy as np
import pandas as pd

from overlaptrace.arrays.intervals import Axis, Intervals
from overlaptrace.analysis.results import Analysis
from overlaptrace.trace import NONE, WATCHED_WORDS

PHASES = ("posted", "stalled", "moving", "complete")
POSTED, STALLED, MOVING, COMPLETE = range(len(PHASES))

# A pause between landings is a stall when it is this many times longer than an even pace explains.
_STALL_FACTOR = 3
# A request is not called stalled when at least this share of its transfer was hidden.
_MOSTLY_HIDDEN = 0.8


def request_phases(analysis: Analysis, axis: Axis, compute: Intervals) -> pd.DataFrame:
    """operation, phase, observed, unwitnessed, start_ns, end_ns. In order, and tiling each operation's life.

    A move is unwitnessed when its bytes landed while nobody looked, so that it may have been far shorter.
    """
    operations, costs = analysis.trace.operations, analysis.costs
    post = operations["post_ns"].to_numpy()
    complete = np.maximum(operations["complete_ns"].to_numpy(), post)
    ready = np.clip(costs["ready_ns"].to_numpy(), post, complete)

    seen = _observed_moves(analysis, axis, compute)
    seen = _clipped(pd.concat([seen, _mirrored(seen, operations)]), ready, complete)
    observed = np.zeros(len(operations), bool)
    observed[seen["operation"].to_numpy()] = True
    guessed = pd.concat(
        [_hidden_moves(analysis, axis, compute, seen, ready), _paid_moves(analysis, ~observed, ready)]
    )
    moves = pd.concat([seen.assign(observed=True), _clipped(guessed, post, complete).assign(observed=False)])

    transfer, hidden = _times(costs, "transfer_ns"), _times(costs, "hidden_ns")
    well_hidden = (hidden > 0) & (hidden >= _MOSTLY_HIDDEN * (hidden + transfer))
    # Timing alone cannot tell a stall from an early, unseen arrival, so it takes a finding to say so.
    stalls = (observed | (costs["cause"] != "").to_numpy()) & ~well_hidden
    finished = (operations["state"] == "complete").to_numpy()
    posted = np.append(analysis.trace.calls["end_ns"], 0)[operations["post_call"]]
    return _tile(
        moves, post, np.maximum(ready, posted), complete, stalls=stalls, observed=observed, finished=finished
    )


def _times(costs: pd.DataFrame, column: str) -> np.ndarray:
    return costs[column].fillna(0).to_numpy().astype(np.int64).clip(min=0)


def _moves(operation: np.ndarray, start: np.ndarray, end: np.ndarray) -> pd.DataFrame:
    columns = {"operation": operation.astype(np.int64), "start_ns": start, "end_ns": end}
    return pd.DataFrame(columns).assign(unwitnessed=False)


def _clipped(moves: pd.DataFrame, earliest: np.ndarray, complete: np.ndarray) -> pd.DataFrame:
    operation = moves["operation"].to_numpy()
    start = np.maximum(moves["start_ns"].to_numpy(), earliest[operation])
    end = np.minimum(moves["end_ns"].to_numpy(), complete[operation])
    return moves.assign(start_ns=start, end_ns=end)[end > start]


def _observed_moves(analysis: Analysis, axis: Axis, compute: Intervals) -> pd.DataFrame:
    """Runs of landings. Bytes go on moving between two watched words, unless the rank was away."""
    landings = analysis.trace.landings.sort_values(["operation", "seen_ns"], kind="stable")
    operation, since, seen = (landings[c].to_numpy() for c in ("operation", "since_ns", "seen_ns"))
    rank = analysis.trace.operations["rank"].to_numpy()[operation]
    by_operation = landings.groupby("operation")
    whole = (by_operation["seen_ns"].transform("max") - by_operation["since_ns"].transform("min")).to_numpy()

    previous = np.roll(np.arange(len(landings)), 1)
    pause = since - seen[previous]
    away = compute.within(axis.at(rank, seen[previous]), axis.at(rank, since))
    words = np.abs(landings["first_word"].to_numpy() - landings["last_word"].to_numpy()[previous])
    even_pace = whole * np.maximum(words, 1) / WATCHED_WORDS
    opens = (operation != operation[previous]) | ((2 * away > pause) & (pause > _STALL_FACTOR * even_pace))
    opens[:1] = True
    moves = _moves(operation[opens], since[opens], seen[np.roll(opens, -1)])
    blind = compute.within(axis.at(rank, since), axis.at(rank, seen))
    longest_blind = pd.Series(blind).groupby(np.cumsum(opens)).max().to_numpy()
    return moves.assign(unwitnessed=2 * longest_blind > moves["end_ns"] - moves["start_ns"])


def _mirrored(moves: pd.DataFrame, operations: pd.DataFrame) -> pd.DataFrame:
    """A send moves when its receive does."""
    sends = moves.assign(operation=operations["partner"].to_numpy()[moves["operation"]].astype(np.int64))
    return sends[sends["operation"] != NONE]


def _hidden_moves(
    analysis: Analysis, axis: Axis, compute: Intervals, seen: pd.DataFrame, ready: np.ndarray
) -> pd.DataFrame:
    """Hidden time that no landing accounts for, such as bytes crossing into the kernel's buffers."""
    rank = analysis.trace.operations["rank"].to_numpy()
    operation = seen["operation"].to_numpy()
    beside = compute.within(*(axis.at(rank[operation], seen[edge]) for edge in ("start_ns", "end_ns")))
    hidden = _times(analysis.costs, "hidden_ns")
    rows = np.flatnonzero(hidden > 2 * np.bincount(operation, beside, len(rank)))
    first_seen = np.full(len(rank), np.iinfo(np.int64).max)
    np.minimum.at(first_seen, operation, seen["start_ns"].to_numpy())
    return _moves(rows, ready[rows], np.minimum(ready[rows] + hidden[rows], first_seen[rows]))


def _paid_moves(analysis: Analysis, unseen: np.ndarray, ready: np.ndarray) -> pd.DataFrame:
    """Unwatched transfers go in the posting or the completing call, whichever took longer."""
    operations, calls = analysis.trace.operations, analysis.trace.calls
    transfer = _times(analysis.costs, "transfer_ns")
    poster, completer = operations["post_call"].to_numpy(), operations["complete_call"].to_numpy()
    rows = np.flatnonzero(unseen & (transfer > 0) & (poster != NONE))
    poster = poster[rows]
    completer = np.where(completer[rows] == NONE, poster, completer[rows])
    start, end = calls["start_ns"].to_numpy(), calls["end_ns"].to_numpy()

    def spent(call: np.ndarray) -> np.ndarray:
        return end[call] - np.maximum(start[call], ready[rows])

    in_post = spent(poster) > np.maximum(spent(completer), transfer[rows] // 2)
    payer = np.where(in_post, poster, completer)
    # A polling loop pays in many calls, of which only the last completes the request.
    begin = np.minimum(start[payer], end[payer] - transfer[rows])
    return _moves(rows, np.maximum(begin, ready[rows]), end[payer])


def _tile(
    moves: pd.DataFrame,
    post: np.ndarray,
    ready: np.ndarray,
    complete: np.ndarray,
    *,
    stalls: np.ndarray,
    observed: np.ndarray,
    finished: np.ndarray,
) -> pd.DataFrame:
    moves = moves.sort_values(["operation", "start_ns"], kind="stable")
    moved = moves["operation"].to_numpy()
    move_start = moves["start_ns"].to_numpy()
    last = moved != np.append(moved[1:], NONE)
    move_end = np.minimum(
        moves["end_ns"].to_numpy(), np.where(last, complete[moved], np.roll(move_start, -1))
    )
    first_move = complete.copy()
    np.minimum.at(first_move, moved, move_start)

    every = np.arange(len(post))
    idle = np.where(stalls, STALLED, POSTED)
    stalled = np.flatnonzero(stalls & (ready < first_move))
    # Each phase lasts until the next edge of its operation. Of edges at one instant, the last wins.
    edges = (
        (every, post, np.full(len(post), POSTED), observed),
        (stalled, ready[stalled], idle[stalled], observed[stalled]),
        (moved, move_end, np.where(last & finished[moved], COMPLETE, idle[moved]), observed[moved]),
        (moved, move_start, np.full(len(moved), MOVING), moves["observed"].to_numpy(bool)),
    )
    operation, start, phase, seen = (np.concatenate(column) for column in zip(*edges, strict=True))
    order = np.lexsort((start, operation))
    unwitnessed = np.r_[np.zeros(len(order) - len(moved), bool), moves["unwitnessed"].to_numpy(bool)][order]
    operation, start, phase, seen = operation[order], start[order], phase[order], seen[order]
    closes = operation != np.append(operation[1:], NONE)
    end = np.where(closes, complete[operation], np.roll(start, -1))
    instant = (post == complete)[operation] & closes
    table = {"operation": operation, "phase": phase, "observed": seen, "start_ns": start, "end_ns": end}
    return pd.DataFrame(table).assign(unwitnessed=unwitnessed)[(end > start) | instant].reset_index(drop=True)

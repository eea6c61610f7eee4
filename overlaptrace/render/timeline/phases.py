"""Divides the life of each request into the phases that its bar shows."""

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.results import Analysis
from overlaptrace.analysis.thresholds import WIDE_BOUNDS
from overlaptrace.arrays import flags_at
from overlaptrace.arrays.intervals import Axis, Intervals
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
    seen = _observed_moves(analysis, axis, compute)
    seen = _clipped(pd.concat([seen, _mirrored(seen, operations)], ignore_index=True), analysis)
    seen = seen.iloc[np.lexsort((seen["start_ns"], seen["operation"]))]
    rank = operations["rank"].to_numpy()[seen["operation"]]
    beside = compute.within(axis.at(rank, seen["start_ns"]), axis.at(rank, seen["end_ns"]))
    # With wide bounds, only what was surely hidden is drawn as moving, and nothing says when it was over.
    low, high, paid = (costs[f"{name}_ns"].to_numpy() for name in ("hidden_low", "hidden_high", "transfer"))
    is_unsure = high - low > WIDE_BOUNDS * (high + paid)
    is_seen = flags_at(seen["operation"].to_numpy(), len(costs))
    # Timing alone cannot tell a stall from an early arrival that nobody saw, and between hosts bytes can
    # wait in the kernel before they land. Then it takes a finding to say so.
    stalls = (costs["cause"] != "").to_numpy() | (is_seen & ~costs["inter_node"].to_numpy(bool))
    hidden = costs["hidden_ns"].to_numpy()
    stalls &= ~((hidden >= 1) & (hidden >= _MOSTLY_HIDDEN * (hidden + paid)))
    phases = native.run(
        "request_phases",
        operations=operations,
        calls=analysis.trace.calls,
        costs=costs.assign(hidden_ns=np.where(is_unsure, low, hidden)),
        seen=seen.assign(beside_compute_ns=beside),
        finished=(operations["state"] == "complete").to_numpy() & (is_seen | ~is_unsure),
        can_stall=stalls,
    )
    # Too few changed words are no evidence to the analysis, and so none here.
    phases["observed"] &= (costs["basis"] != "inferred").to_numpy()[phases["operation"]]
    return pd.DataFrame(phases, copy=False)


def _clipped(moves: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    """Nothing moves before both sides are ready, or after the request completes."""
    operations, operation = analysis.trace.operations, moves["operation"].to_numpy()
    post, complete = (operations[edge].to_numpy()[operation] for edge in ("post_ns", "complete_ns"))
    ready = np.maximum(analysis.costs["ready_ns"].to_numpy()[operation], post)
    start = np.maximum(moves["start_ns"].to_numpy(), ready)
    end = np.minimum(moves["end_ns"].to_numpy(), complete)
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
    moves = pd.DataFrame(
        {"operation": operation[opens], "start_ns": since[opens], "end_ns": seen[np.roll(opens, -1)]}
    )
    blind = compute.within(axis.at(rank, since), axis.at(rank, seen))
    longest_blind = pd.Series(blind).groupby(np.cumsum(opens)).max().to_numpy()
    return moves.assign(unwitnessed=2 * longest_blind > moves["end_ns"] - moves["start_ns"])


def _mirrored(moves: pd.DataFrame, operations: pd.DataFrame) -> pd.DataFrame:
    """A send moves when its receive does."""
    sends = moves.assign(operation=operations["partner"].to_numpy()[moves["operation"]])
    return sends[sends["operation"] != NONE]

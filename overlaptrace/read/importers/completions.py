"""Finds the call that completed each request, where a file's Waits and Tests do not name theirs.

A series is a thread's Waits and Tests with no post between them. A request is taken to end in the next one.
That is "inferred" if the series holds no work and is the only one before the request's handle is used again.
Otherwise it is "guessed", and the analysis draws no finding from it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.read.importers.large_tables import as_table
from overlaptrace.trace import NONE

# A longer gap between two calls of a series may hold work.
_LONGEST_GAP_NS = 20_000


class Series(NamedTuple):
    finishing: np.ndarray  # the rows of all Waits and Tests
    # For each series.
    first: np.ndarray  # positions in `finishing`
    last: np.ndarray
    holds_work: np.ndarray
    holds_tests: np.ndarray

    @staticmethod
    def of(calls: pd.DataFrame) -> "Series":
        """The calls are in order of lane and start."""
        rows = np.flatnonzero(calls["role"].isin(["wait", "test"]))
        lane, start, end = (calls[name].to_numpy()[rows] for name in ("lane", "start_ns", "end_ns"))
        posts = np.cumsum(calls["role"].isin(["post", "blocking"]).to_numpy())[rows]
        begins = (np.diff(posts, prepend=-1) != 0) | (np.diff(lane, prepend=-1) != 0)
        number, first = np.cumsum(begins) - 1, np.flatnonzero(begins)
        follows_work = ~begins & (start - np.roll(end, 1) > _LONGEST_GAP_NS)
        is_test = (calls["role"] == "test").to_numpy()[rows]
        flags = (np.bincount(number, own, len(first)) > 0 for own in (follows_work, is_test))
        return Series(rows, first, np.r_[first, len(rows)][1:] - 1, *flags)

    def after(self, call: np.ndarray) -> np.ndarray:
        """The number of the first that ends at or after each call, in whatever lane."""
        return np.searchsorted(self.finishing[self.last], call)


def first_guess(calls: pd.DataFrame, post_call: np.ndarray, request: np.ndarray) -> pd.DataFrame:
    """For each post: the last `call` of its series or NONE, `is_inferred`, and the `latest` it can be."""
    series, lane = Series.of(calls), np.hstack((calls["lane"].to_numpy(), NONE))
    ends, own = np.hstack((series.finishing[series.last], NONE)), series.after(post_call)
    call = np.where(lane[ends[own]] == lane[post_call], ends[own], NONE)
    handle = [lane[post_call], request]
    reuse = pd.Series(post_call).groupby(handle).shift(-1, fill_value=NONE).to_numpy()
    choices = pd.Series(np.where((reuse == NONE) | (request == NONE), np.nan, series.after(reuse) - own))
    # A handle that is used again with no Wait between is a variable from which the program copies it.
    is_bounded = choices.groupby(handle).transform("min") > 0
    # Nothing bounds a handle's last use, which is taken to be like the one before.
    is_only = is_bounded & (choices.groupby(handle).ffill() == 1)
    is_only |= lane[ends[np.minimum(own + 1, len(ends) - 1)]] != lane[post_call]
    latest = ends[np.where(is_bounded & choices.notna(), own + choices.fillna(1) - 1, NONE).astype(int)]
    is_inferred = is_only.to_numpy() & (call != NONE) & ~np.hstack((series.holds_work, True))[own]
    return pd.DataFrame(
        {"call": call, "is_inferred": is_inferred, "latest": np.where(is_inferred, call, latest)}
    )


def settled(
    calls: pd.DataFrame, posts: pd.DataFrame, partner: np.ndarray, slack_ns: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables, once the messages are matched: none arrives before it is sent, and each Wait has its own.

    A message may seem to be sent `slack_ns` after it arrived.
    """
    is_open = posts["is_end_guessed"] & (posts["complete_call"] != NONE) & ~posts["kind"].isin(["put", "get"])
    if not len(rows := np.flatnonzero(is_open)):
        return calls, posts
    series, call = Series.of(calls), posts["complete_call"].to_numpy()[rows]
    lane, start, end = (calls[name].to_numpy() for name in ("lane", "start_ns", "end_ns"))
    met_ns = np.where(partner[rows] == NONE, 0, posts["post_ns"].to_numpy()[partner[rows]])
    is_early = (posts["kind"] == "receive").to_numpy()[rows] & (end[call] + slack_ns < met_ns)

    # The first Wait or Test of each one's thread that ends after its other end was posted.
    meeting, finishing_lane = np.full(len(rows), NONE), lane[series.finishing]
    for own_lane, own in pd.Series(rows).groupby(lane[call]).indices.items():
        finishing = series.finishing[slice(*np.searchsorted(finishing_lane, [own_lane, own_lane + 1]))]
        reached = np.maximum.accumulate(end[finishing])
        meeting[own] = np.hstack((finishing, NONE))[np.searchsorted(reached, met_ns[own])]

    # The Waits of a series take its requests in turn, but one that saw the other end posted takes that.
    number = series.after(call)
    first, last, turns = series.first[number], series.last[number], pd.Series(number).groupby(number)
    turn = (turns.cumcount().to_numpy() + 1) * (last - first + 1) - 1
    in_turn = series.finishing[first + turn // turns.transform("size").to_numpy()]
    is_within = (meeting >= series.finishing[first]) & (meeting <= call)
    is_receive = (posts["kind"] == "receive").to_numpy()[rows]
    is_met = is_within & ((start[meeting] <= met_ns) | is_receive & (meeting > in_turn))
    in_turn = np.where(is_met, meeting, np.where(is_receive & (end[call] < met_ns), call, in_turn))
    call = np.where(is_early, meeting, np.where(series.holds_tests[number], call, in_turn))

    changed = {
        name: posts[name].to_numpy(copy=True)
        for name in ("complete_call", "complete_ns", "state", "completion")
    }
    changed["complete_call"][rows] = call
    changed["complete_ns"][rows] = np.where(call == NONE, met_ns, end[call])
    changed["state"][rows[call == NONE]] = "pending"
    changed["completion"][rows[is_early]] = "guessed"
    empty = calls["empty"].to_numpy(copy=True)
    empty[call[call != NONE]] = False
    return calls.assign(empty=empty), posts.assign(**as_table(changed))

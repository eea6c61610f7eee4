"""For each step that waits: which peer let it go on, and when. What follows that instant is its tail."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.predict.graph import COLLECTIVE, EVERYONE, RECEIVE, SEND, UNTIED, Graph, Times
from overlaptrace.predict.steps import LOCAL, OPAQUE, POLL, POLLED_WORK, WAIT
from overlaptrace.trace import NONE

WAITING, ANY_CALL = (WAIT, OPAQUE), (WAIT, OPAQUE, POLL, POLLED_WORK)


def on_axis(graph: Graph, times: Times, rank: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Lays the ranks end to end, as analysis.intervals.Axis does for the recorded times."""
    first, last = int(times.start.min()), int(times.end.max()) + 1
    return rank.astype(np.int64) * (last - first + 2) + (np.clip(time, first, last) - first).astype(np.int64)


def next_call(
    graph: Graph, times: Times, kinds: tuple[int, ...], rank: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """When each rank is next in a step of these kinds, or infinity, and which step that is."""
    ranks = graph.column("rank")
    rows = np.flatnonzero(np.isin(graph.column("kind"), kinds))
    ends = on_axis(graph, times, ranks[rows], times.end[rows])
    order = np.argsort(ends, kind="stable")
    step = np.r_[rows[order], NONE][np.searchsorted(ends[order], on_axis(graph, times, rank, time), "right")]
    found = (step != NONE) & (ranks[step] == rank)
    return np.where(found, np.maximum(times.start[step], time), np.inf), step


@dataclass(frozen=True)
class Releases:
    # For each operation: when its peers had done their part, and by starting which step. -inf and NONE if it
    # needs nothing of them.
    ready: np.ndarray
    by_step: np.ndarray
    # For each step: the last of its operations to be ready, or NONE, and the start of its tail.
    last_operation: np.ndarray
    tail_start: np.ndarray


def _joined(graph: Graph, times: Times, needs_attention: np.ndarray, since: np.ndarray) -> np.ndarray:
    """The step with which each operation gave its peers what they need: its post, or a later call."""
    rank, post = graph.evidence.column("rank"), graph.post_step
    time, step = next_call(graph, times, WAITING, rank, since)
    # One that completed before any wait was served by polls.
    in_time = (graph.complete_step != NONE) & (time < times.end[graph.complete_step])
    return np.where(needs_attention & in_time & (time > since), step, post)


def releases(graph: Graph, times: Times, eager: np.ndarray, needs_attention: np.ndarray) -> Releases:
    """`needs_attention` flags the operations whose rank must be in MPI for their peers to finish."""
    role, needs, complete = graph.role, graph.needs, graph.complete_step
    post = times.start[graph.post_step]
    since = np.where(np.isin(role, (SEND, RECEIVE)), np.maximum(post, post[np.maximum(needs, 0)]), post)
    joined = _joined(graph, times, needs_attention, since)
    end = times.end[complete]

    by_step = np.full(len(role), NONE)
    members = np.flatnonzero(role == COLLECTIVE)
    number = graph.evidence.column("collective")[members]
    for steps in (graph.post_step, joined):
        step = steps[np.maximum(needs, 0)]
        latest = pd.Series(times.start[steps[members]], members).groupby(number).transform("idxmax")
        step[members] = np.where(needs[members] == EVERYONE, steps[latest.to_numpy(np.int64)], step[members])
        by_step = np.where(times.start[step] < end, step, by_step)
    by_step[(role == UNTIED) | (needs == NONE) | (complete == NONE) | ((role == SEND) & eager)] = NONE
    ready = np.where(by_step != NONE, times.start[by_step], -np.inf)

    last_operation = np.full(len(times.start), NONE)
    rows = np.flatnonzero((by_step != NONE) & (graph.column("kind")[complete] != LOCAL))
    rows = rows[np.argsort(ready[rows], kind="stable")]
    last_operation[complete[rows]] = rows
    tail_start = np.maximum(times.start, np.r_[ready, -np.inf][last_operation])
    return Releases(ready, by_step, last_operation, tail_start)

"""Fixes for the findings about collectives that are kernels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.results import Finding
from overlaptrace.arrays import scattered, starts_run
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.predict.graph import Graph
from overlaptrace.predict.model import Model
from overlaptrace.trace import NONE


def _costs_ns(graph: Graph, finding: Finding) -> np.ndarray:
    """For each of KernelWaits.rows."""
    rows = graph.evidence.derived(kernel_waits).rows
    return finding.kernel_costs_ns.reindex(rows, fill_value=0).to_numpy(float)


def beside_compute(graph: Graph, model: Model, finding: Finding) -> Model:
    """Each transfer goes as far as there is compute, with no transfer beside it yet, before the next one."""
    evidence, cost_ns = graph.evidence, _costs_ns(graph, finding)
    own, axis = evidence.derived(kernel_waits), evidence.activity.axis
    if not len(at := np.flatnonzero(cost_ns)):
        return model
    at = at[np.argsort(own.end[at], kind="stable")]
    free, end = evidence.activity.compute - own.moving, own.end[at]
    rank_end = axis.origin_of(axis.rank_of(end)) + axis.span
    room = free.within(end, np.minimum(np.r_[end[1:], rank_end[-1]], rank_end))
    # Those in a row share what follows the last of them.
    row = np.cumsum(starts_run(rank_end) | (np.roll(room, 1) > 0)) - 1
    share = np.minimum(np.bincount(row, room) / np.bincount(row, cost_ns[at]), 1)[row]
    saved_ns = scattered(own.rows[at], cost_ns[at] * share, len(graph.trace.device_work) + 1)
    return replace(model, cost_ns=np.maximum(model.cost_ns - saved_ns[graph.steps.work], 0))


def balanced(graph: Graph, model: Model, finding: Finding) -> Model:
    """Each time, a rank that lost less time than the mean gets there sooner by the difference.

    All that it did itself since it was last in step with others goes faster alike, on the host and the GPU.
    """
    evidence = graph.evidence
    own, axis, compute = evidence.derived(kernel_waits), evidence.activity.axis, evidence.activity.compute
    last, site = (evidence.arrays.device_work[name][own.rows] for name in ("last_arrival", "site"))
    # A rank that is ahead runs out of work sooner, and so has more of the transfers exposed too.
    is_of_line = np.isin(last, last[np.isin(site, site[_costs_ns(graph, finding) > 0])]) & (last != NONE)
    ns = pd.DataFrame({"waited": own.met - own.start, "lost": own.waiting_ns + own.transfer_ns})
    below_mean = ns.groupby(last).transform("mean") - ns
    excess_ns = (below_mean["lost"] * (below_mean["waited"] > 0)).to_numpy() * is_of_line
    # A group's own stream shows where its ranks last met with nothing else to do.
    lane = evidence.arrays.device_work.lane[own.rows]
    met = pd.Series(np.where((last != NONE) & (compute.holding(own.end - 1) == NONE), own.end, 0))
    met = met.groupby(lane).cummax().groupby(lane).shift(fill_value=0).to_numpy()
    begun = axis.intervals(graph.trace.ranks)
    own_time, late = begun - (Intervals.union(own.start, own.end) - compute), np.flatnonzero(excess_ns > 0)
    # The n-th streams of all ranks are taken together, since ranks never meet on the axis.
    nth = pd.Series(lane[late]).groupby(axis.rank_of(own.start[late])).rank(method="dense").to_numpy()
    for number in np.unique(nth):
        at = late[nth == number]
        end = own.start[at := at[np.argsort(own.start[at], kind="stable")]]
        start = np.maximum.reduce([met[at], np.r_[0, end[:-1]], begun.start[begun.holding(end)]])
        model = _faster(graph, model, own_time, start.clip(max=end), end, excess_ns[at])
    return model


def _faster(
    graph: Graph, model: Model, own_time: Intervals, start: np.ndarray, end: np.ndarray, saved_ns: np.ndarray
) -> Model:
    """Takes that much out of each stretch, evenly over its own time. They are in order and disjoint."""
    evidence, axis, length = graph.evidence, graph.evidence.activity.axis, own_time.within(start, end)
    share = np.minimum(saved_ns / np.maximum(length, 1), 1)
    earlier = np.r_[0, np.cumsum(share * length)]

    def saved_before(time: np.ndarray) -> np.ndarray:
        at = np.searchsorted(end, time).clip(max=len(end) - 1)
        return earlier[at] + share[at] * own_time.within(start[at], np.minimum(time, end[at]))

    def shortened(ns: np.ndarray, until: np.ndarray) -> np.ndarray:
        return ns - np.clip(saved_before(until) - saved_before(until - ns.astype(np.int64)), 0, ns.clip(0))

    began, ended = (axis.at(graph.steps.rank, graph.steps[edge]) for edge in ("start", "end"))
    computes = np.hstack((~evidence.arrays.device_work.communication, False))[graph.steps.work]
    return replace(
        model,
        cost_ns=np.where(computes, shortened(model.cost_ns, ended), model.cost_ns),
        gap_ns=shortened(model.gap_ns, began),
        after_lag_ns=shortened(model.after_lag_ns, began[graph.after["step"]]),
    )

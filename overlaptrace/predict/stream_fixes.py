"""Fixes for the findings about the copies and syncs between a GPU's kernels and MPI."""

from dataclasses import replace

import numpy as np

from overlaptrace.analysis.results import Finding
from overlaptrace.arrays import scattered
from overlaptrace.predict.graph import Graph
from overlaptrace.predict.model import Model
from overlaptrace.trace import NONE


def unstaged(graph: Graph, model: Model, finding: Finding) -> Model | None:
    """What MPI stages by itself is inside its calls, where the graph cannot tell it from the transfer."""
    staging = graph.evidence.copies.staging
    staging = staging[staging["operation"].isin(finding.costs_ns.index)]
    if staging["by_mpi"].any():
        return None
    return replace(model, cost_ns=np.where(np.isin(graph.steps.work, staging["copy"]), 0.0, model.cost_ns))


def _holding_kernels(graph: Graph) -> np.ndarray:
    """For each step: the kernel that held it up, itself or through copies that queued behind it, or NONE."""
    steps, held = graph.steps, graph.after[graph.after["held"]]
    holder = scattered(held["step"].to_numpy(), held["earlier"].to_numpy(), len(steps) + 1, NONE)
    is_kernel = np.hstack((graph.trace.arrays.device_work.has("kind", "kernel"), False))[steps.work]
    is_kernel, is_copy = (np.hstack((own, False)) for own in (is_kernel, (steps.work != NONE) & ~is_kernel))
    for _ in range(len(steps).bit_length()):  # each round doubles the copies that it gets past
        holder = np.where(is_copy[holder], holder[holder], holder)
    return np.where(is_kernel[holder], holder, NONE)[:-1]


def without_early_syncs(graph: Graph, model: Model, finding: Finding) -> Model:
    """The syncs before the messages no longer wait for the long kernel, but still for their own copies."""
    steps, kernel, is_sync = graph.steps, _holding_kernels(graph), graph.steps.device_call != NONE
    if not len(early := np.flatnonzero(is_sync & (kernel != NONE))):
        return model
    post = graph.post_step[finding.costs_ns.index]
    until = np.zeros(len(early) + 1, np.int64)
    np.maximum.at(until, np.searchsorted(early, post) - 1, post)

    step, earlier, held = (graph.after[name].to_numpy() for name in ("step", "earlier", "held"))
    number = np.searchsorted(early, step, "right") - 1
    long = kernel[early[number]]
    is_behind = (steps.lane[earlier] == steps.lane[long]) & (earlier >= long)
    dropped = is_sync[step] & (number != NONE) & (step < until[number])
    dropped &= is_behind | (held & (step == early[number]))

    syncs, long = step[dropped & held], long[dropped & held]
    called = graph.trace.arrays.device_calls.start_ns[steps.device_call[syncs]]
    cost_ns = model.cost_ns.copy()
    cost_ns[syncs] += np.maximum(steps.start[syncs] - np.maximum(steps.end[long], called), 0)
    return replace(model, cost_ns=cost_ns, after_step=np.where(dropped, NONE, model.after_step))

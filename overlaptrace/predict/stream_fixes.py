"""Fixes for the findings about the copies and syncs between a GPU's kernels and MPI."""

from dataclasses import replace

import numpy as np

from overlaptrace.analysis.findings.early_sync import overlong_syncs
from overlaptrace.analysis.results import Finding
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


def with_later_syncs(graph: Graph, model: Model, finding: Finding) -> Model | None:
    """What a thread waited for between the pack and the messages, it waits for once those are complete.

    Each sync keeps the part of its wait in which no kernel ran. No trace ties it to another thread's post.
    """
    evidence, steps, rows = graph.evidence, graph.steps, finding.costs_ns.index.to_numpy()
    axis, post = evidence.activity.axis, evidence.lifetimes.post[rows]
    early = evidence.derived(overlong_syncs)
    packed, lane = (early[name].to_numpy() for name in ("packed", "lane"))
    number = np.searchsorted(early["end"], post, "right") - 1
    complete = np.where(graph.complete_step == NONE, graph.post_step, graph.complete_step)[rows]
    following = np.minimum(complete + 1, len(steps) - 1)
    if not (is_tied := steps.lane[following] == lane[number]).any():
        return None
    until, later = np.zeros((2, len(early) + 1), np.int64)
    np.maximum.at(until, number[is_tied], post[is_tied])
    np.maximum.at(later, number[is_tied], following[is_tied])

    syncs = np.flatnonzero(steps.device_call != NONE)
    called_ns = graph.trace.arrays.device_calls.start_ns[steps.device_call[syncs]]
    called, freed = (axis.at(steps.rank[syncs], ns) for ns in (called_ns, steps.start[syncs]))
    number = np.searchsorted(np.maximum.accumulate(packed), freed) - 1
    is_early = (freed <= until[number]) & (steps.lane[syncs] == lane[number])
    excess_ns = evidence.activity.compute.within(np.maximum(called, packed[number]), freed)

    cost_ns, waits_in = model.cost_ns.copy(), np.hstack((np.arange(len(steps)), NONE))
    cost_ns[syncs] += is_early * (freed - called - excess_ns)
    waits_in[syncs[is_early]] = later[number[is_early]]
    return replace(model, cost_ns=cost_ns, after_step=waits_in[model.after_step])

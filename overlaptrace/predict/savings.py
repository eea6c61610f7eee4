"""Fixes that take time out of calls, or out of the gaps between them. fixes.py has those that move it."""

from dataclasses import replace

import numpy as np

from overlaptrace.analysis.activity import python_sites
from overlaptrace.analysis.cores import crowding
from overlaptrace.analysis.findings.slow_datatype import by_hand_ns
from overlaptrace.analysis.results import Finding
from overlaptrace.analysis.thresholds import CALL_OVERHEAD_NS, PYTHON_SPIN_NS, SHORTEST_WORK_NS, USUAL_COPY
from overlaptrace.arrays import flags_at, starts_run
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.predict.graph import UNTIED, Graph, largest_in_group
from overlaptrace.predict.model import Model
from overlaptrace.predict.steps import LOCAL, WAIT
from overlaptrace.trace import NONE

# A byte is packed or unpacked, and copied into MPI or out of it.
COPIES_AT_EACH_END = 2
# On average, this much of the time between calls in a row is the loop, the binding and the recorder.
NATIVE_LOOP_NS, PYTHON_LOOP_NS = 200, PYTHON_SPIN_NS


def involved(graph: Graph, finding: Finding) -> np.ndarray:
    """Flags its operations, with the other ends of its messages and all ranks of its collectives."""
    count = len(graph.role)
    flags = flags_at(finding.costs_ns.index.to_numpy(np.int64), count) & (graph.role != UNTIED)
    return (
        graph.at_either_end(flags)
        | np.hstack((flags_at(graph.collective[flags], count), False))[graph.collective]
    )


def _with_untied(graph: Graph, finding: Finding) -> np.ndarray:
    return involved(graph, finding) | flags_at(finding.costs_ns.index.to_numpy(np.int64), len(graph.role))


def _by_step(graph: Graph, calls: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sums the values at the steps of their calls."""
    by_call = np.bincount(calls + 1, values, len(graph.trace.calls) + 1)
    return np.hstack((by_call[1:], 0))[graph.steps.call]


def _share_of_steps(graph: Graph, flags: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each step: how much of what it posts and completes is flagged.

    At the edge of a sample a step may have none of its operations. It then goes by the rest of its line.
    """
    ends = [graph.evidence.operations[name] for name in ("post_call", "complete_call")]
    own, whole = (sum(_by_step(graph, end, values) for end in ends) for values in (weight * flags, weight))
    site = graph.steps.site + 1
    of_line = np.bincount(site, own) / np.maximum(np.bincount(site, whole), 1)
    return np.where(whole > 0, own / np.maximum(whole, 1), of_line[site] * (site > 0))


def _of_their_lines(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Flags every operation from the same line as one of these, with the same function and size class."""
    evidence = graph.evidence
    line = group_numbers(evidence.post_place, evidence.operations.function, evidence.lifetimes.size_class)
    return np.isin(line, line[rows])


def _on_axis(graph: Graph, edge: str) -> np.ndarray:
    return graph.evidence.activity.axis.at(graph.steps.rank, graph.steps[edge])


def _gaps_without(graph: Graph, model: Model, time: Intervals) -> np.ndarray:
    start = _on_axis(graph, "start")
    return np.maximum(model.gap_ns - time.within(start - graph.steps.gap, start), 0)


def fused(graph: Graph, model: Model, finding: Finding) -> Model:
    """The calls of each run cost only their bytes, and it waits once, at its end."""
    # By line, since a run is longer than the margin of a sample, which so holds only one end of many.
    flags = _of_their_lines(graph, np.flatnonzero(_with_untied(graph, finding)))
    size, comm = graph.size, graph.evidence.operations.comm
    flags |= graph.trace.arrays.operations.has("kind", "other") & np.isin(
        comm, comm[flags]
    )  # a window's locks
    share = _share_of_steps(graph, flags, graph.evidence.exposure.weight)
    goes_on = (
        (share > 0)
        & np.roll(share > 0, 1)
        & ~starts_run(graph.steps.lane)
        & (model.gap_ns < SHORTEST_WORK_NS)
    )
    waits = np.where(graph.steps.kind != LOCAL, np.arange(len(share)), NONE)
    last_wait = largest_in_group(run := np.cumsum(~goes_on), waits)
    left_ns = (
        _by_step(graph, graph.evidence.operations.post_call, size * flags) * COPIES_AT_EACH_END / USUAL_COPY
    )
    loop_ns = np.where(python_sites(graph.trace)[graph.steps.site + 1], PYTHON_LOOP_NS, NATIVE_LOOP_NS)
    of_loop = np.bincount(run, loop_ns * goes_on) / np.maximum(np.bincount(run, model.gap_ns * goes_on), 1)
    left_ns += CALL_OVERHEAD_NS * ((last_wait == waits) & (waits != NONE))
    return replace(
        model,
        cost_ns=model.cost_ns * (1 - share) + np.minimum(model.cost_ns * share, left_ns),
        gap_ns=model.gap_ns * (1 - goes_on * np.minimum(of_loop, 1)[run]),
        awaited_in=np.where(
            flags & (model.awaited_in != NONE), last_wait[model.awaited_in], model.awaited_in
        ),
    )


def matched_at_once(graph: Graph, model: Model, finding: Finding) -> Model:
    """At every call of these lines, since the model gives them all one cost."""
    receives = _of_their_lines(graph, finding.costs_ns.index.to_numpy())
    searches = graph.steps_of(graph.evidence.operations.post_call[receives])
    return replace(
        model, cost_ns=np.where(searches, np.minimum(model.cost_ns, CALL_OVERHEAD_NS), model.cost_ns)
    )


def packed_by_hand(graph: Graph, model: Model, finding: Finding) -> Model:
    """All times of these messages shrink alike, to the estimate for plain loops."""
    evidence, flags, rows = graph.evidence, _with_untied(graph, finding), finding.costs_ns.index.to_numpy()
    ends = 1 + (evidence.lifetimes.partner[rows] != NONE)
    saved = 1 - np.dot(by_hand_ns(evidence, rows), ends) / finding.costs_ns.sum()
    return replace(
        model,
        cost_ns=model.cost_ns * (1 - saved * _share_of_steps(graph, flags, evidence.exposure.weight)),
        copy_ns=model.copy_ns * (1 - saved * flags),
        wire_bytes=model.wire_bytes * (1 - saved * flags),
    )


def without_stalls(graph: Graph, model: Model, finding: Finding) -> Model:
    """Where no protocol explains a stall, as with one-sided access, it is in the call's own cost."""
    stalls, ns = graph.evidence.stalls, graph.evidence.exposure.stalled_ns * _with_untied(graph, finding)
    stalled_ns = _by_step(graph, stalls.call, ns[stalls.rows])
    return replace(model, cost_ns=np.maximum(model.cost_ns - stalled_ns, 0))


def _without(graph: Graph, model: Model, calls: np.ndarray) -> Model:
    activity, steps = graph.evidence.activity, graph.steps_of(calls)
    return replace(
        model,
        cost_ns=model.cost_ns * ~steps,
        gap_ns=_gaps_without(
            graph, model, Intervals.union(activity.call_start[calls], activity.call_end[calls])
        ),
        awaited_in=np.where(np.hstack((steps, False))[model.awaited_in], NONE, model.awaited_in),
    )


def without_calls(graph: Graph, model: Model, finding: Finding) -> Model:
    return _without(graph, model, finding.call_costs_ns.index.to_numpy(np.int64))


def without_barrier(graph: Graph, model: Model, finding: Finding) -> Model:
    """Also those of its line at which nobody waited."""
    barriers = _of_their_lines(graph, np.flatnonzero(involved(graph, finding)))
    return _without(graph, model, graph.evidence.operations.post_call[barriers])


def without_file_access(graph: Graph, model: Model, finding: Finding) -> Model:
    return replace(
        model, cost_ns=model.cost_ns * ~graph.steps_of(finding.call_costs_ns.index.to_numpy(np.int64))
    )


def with_own_cores(graph: Graph, model: Model, finding: Finding) -> Model:
    found, start, end = graph.evidence.derived(crowding), _on_axis(graph, "start"), _on_axis(graph, "end")
    in_waits = np.minimum(model.lost_ns, found.crowded.within(start, end))
    saved_ns = np.where(graph.steps.kind == WAIT, in_waits, found.lost.within(start, end))
    return replace(
        model, cost_ns=np.maximum(model.cost_ns - saved_ns, 0), gap_ns=_gaps_without(graph, model, found.lost)
    )

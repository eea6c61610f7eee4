"""For each kind of finding: the model of the same program with that finding mended."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from overlaptrace import native
from overlaptrace.analysis.findings import busy_peer
from overlaptrace.analysis.findings.lateness import MARK_READY
from overlaptrace.analysis.findings.remedies import SPARE_CORE
from overlaptrace.analysis.results import Finding
from overlaptrace.analysis.thresholds import SMALLEST_WINDOW
from overlaptrace.arrays import flags_at, order_by, scattered, starts_run
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.predict import kernel_fixes, savings, stream_fixes
from overlaptrace.predict.graph import SEND, Graph
from overlaptrace.predict.model import Model
from overlaptrace.predict.savings import involved
from overlaptrace.predict.scenario import with_progress
from overlaptrace.predict.steps import LOCAL, POLLED_WORK, WAIT, WORK_AFTER_A_POLL_NS, on_main
from overlaptrace.predict.waits import ANY_CALL, WAITING, held_up_ns, next_call
from overlaptrace.trace import NONE

# Work hides a transfer for sure if it is this many times as long.
AMPLE_WORK = 2.0
# Posts with less than this share of a typical wait between them are one arrival of a late rank.
SAME_ARRIVAL = 0.05


@dataclass(frozen=True)
class Fix:
    assumes: str  # completes "if ..."
    # None where the trace does not say what the mended program would do.
    mend: Callable[[Graph, Model, Finding], Model | None]
    # The messages then move during compute, so it matters which core copies them.
    moves_copies: bool = False
    removes_calls: bool = False
    within_cost: bool = False  # its replay also hides waiting, which is another finding's to gain
    is_ceiling: bool = True  # else the real remedy does more than the replay
    needs_peers: bool = True  # it says nothing of operations that are not tied to theirs


def _progress(graph: Graph, model: Model, finding: Finding) -> Model:
    return with_progress(graph, model, involved(graph, finding), offloaded=False)


def _on_a_spare_core(graph: Graph, model: Model, finding: Finding) -> Model:
    return with_progress(graph, model, involved(graph, finding), offloaded=True)


def _join_later(graph: Graph, model: Model, calls: np.ndarray) -> np.ndarray:
    """Model.after_step, with the joins of the threads that make these calls behind the work that follows."""
    step, earlier, lane = model.after_step, graph.after["earlier"].to_numpy(), graph.steps.lane
    work = np.cumsum(model.gap_ns)
    waited = graph.steps.joining[step]
    deadline = np.searchsorted(work, work[step] + SMALLEST_WINDOW * waited)
    deadline = np.minimum(deadline, np.searchsorted(lane, lane[step], "right") - 1)
    return np.where(np.isin(earlier, calls) & (waited > 0), deadline, step)


def _wait_later(graph: Graph, model: Model, finding: Finding) -> Model:
    """Each wait moves behind the work that follows, but not past the next post of the same message."""
    flags, evidence = involved(graph, finding), graph.evidence
    rows = np.flatnonzero(flags & (model.awaited_in != NONE))
    rows = rows[np.argsort(graph.post_step[rows], kind="stable")]
    step, lane, post = model.awaited_in[rows], graph.steps.lane, graph.post_step[rows]
    same = [lane[post], graph.steps.site[post], graph.role[rows]]
    same += [evidence.operations[name][rows] for name in ("peer", "comm")]
    order, reused = order_by(message := group_numbers(*same)), np.empty(len(rows), np.int64)
    reused[order] = np.roll(np.where(starts_run(message[order]), len(lane), post[order]), -1)
    work = np.cumsum(model.gap_ns)
    waited = (graph.recorded.end - graph.recorded.start)[step]
    # Waiting for a late peer is another finding's cost, so only the rest must fit into the work.
    came = graph.recorded.start[graph.post_step[np.where(graph.needs[rows] >= 0, graph.needs[rows], rows)]]
    moving = np.minimum(graph.recorded.end[step] - came, waited)
    enough = np.searchsorted(work, work[step] + AMPLE_WORK * waited)
    lane_end = np.searchsorted(lane, lane[step], "right") - 1
    deadline = np.clip(np.minimum(enough, reused), step + 1, lane_end)
    # With little work to hide in, a wait after the next post only lets an answer overtake its question.
    posts = np.r_[np.unique(graph.post_step), len(lane)]
    next_post = posts[np.searchsorted(posts, step, "right")]
    is_little = work[deadline] - work[step] < SMALLEST_WINDOW * moving
    deadline = np.where(is_little, np.minimum(deadline, next_post), deadline)

    awaited_in, awaited_before = model.awaited_in.copy(), model.awaited_before.copy()
    movable = work[deadline] - work[step] >= WORK_AFTER_A_POLL_NS
    awaited_in[rows[movable]], awaited_before[rows[movable]] = NONE, deadline[movable]
    joins = _join_later(graph, model, step)
    model = replace(model, awaited_in=awaited_in, awaited_before=awaited_before, after_step=joins)
    return _progress(graph, model, finding)


def _forks(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The rows of Graph.after that start a helper thread's calls, and for each step where its work lies.

    That is its own gap, unless a main thread did the work and then handed the call over.
    """
    lane, gap, lag = graph.steps.lane, graph.steps.gap, graph.after["lag"].to_numpy()
    step, earlier = (graph.after[name].to_numpy() for name in ("step", "earlier"))
    on_helper = ~on_main(graph.trace, lane) & (graph.steps.work == NONE)
    rows, worker = np.flatnonzero(on_helper[step] & (graph.steps.work[earlier] == NONE)), np.arange(len(lane))
    if len(rows):
        rows = rows[np.argsort(step[rows])]
        fork = rows[np.maximum(np.searchsorted(step[rows], worker, "right") - 1, 0)]
        own_work = np.cumsum(gap) - np.cumsum(gap)[step[fork]]
        handed_over = (lane[step[fork]] == lane) & (step[fork] <= worker) & (own_work < lag[fork])
        worker = np.where(handed_over, earlier[fork] + 1, worker)
    return rows, worker


def _late_steps(graph: Graph, finding: Finding) -> np.ndarray:
    """For each of its operations: the peer's post, or a busy peer's return to MPI."""
    evidence, rows, stalls = graph.evidence, finding.costs_ns.index.to_numpy(), graph.evidence.stalls
    if finding.kind != busy_peer.RULE.kind:
        return graph.post_step[evidence.lifetimes.awaited[rows]]
    at = np.searchsorted(stalls.rows, rows)
    back_ns = stalls.until[at] - evidence.lifetimes.post[rows] + evidence.operations.post_ns[rows]
    return next_call(graph, (LOCAL, *ANY_CALL), stalls.busy_rank[at], back_ns)[1]


def _balance(graph: Graph, model: Model, finding: Finding) -> Model:
    """Each time, work moves from the late rank to those that waited for it, so that all come together."""
    rows, late = finding.costs_ns.index.to_numpy(), _late_steps(graph, finding)
    model = savings.without_stalls(graph, model, finding) if finding.kind == busy_peer.RULE.kind else model
    # The call that was waiting when the peer came need not be the one that completes the operation.
    came, rank = graph.recorded.start[late], graph.rank[rows]
    in_mpi, step = next_call(graph, WAITING, rank, came)
    step = np.where(in_mpi == came, step, graph.complete_step[rows])
    if not (known := (step != NONE) & (late != NONE)).any():
        return model
    (forks, worker), waited = _forks(graph), finding.costs_ns.to_numpy()[known]
    # Where no protocol explains the waiting, it is in the call's own cost.
    rest_ns = graph.recorded.end - graph.recorded.start - np.bincount(step[known], waited, len(worker))
    keeps_wait = flags_at(step[known], len(worker)) & (graph.steps.kind == WAIT)
    model = replace(
        model, cost_ns=np.where(keeps_wait, model.cost_ns.clip(max=rest_ns.clip(0)), model.cost_ns)
    )
    step, late = worker[step[known]], worker[late[known]]
    polled_ns = model.cost_ns * (graph.steps.kind == POLLED_WORK)
    work_ns = model.gap_ns + polled_ns
    apart = (work_ns > SAME_ARRIVAL * np.median(waited)) | starts_run(graph.steps.lane)
    arrival = np.cumsum(apart)[late]
    order = np.lexsort((step, arrival))
    waits = {"arrival": arrival[order], "step": step[order], "late": late[order], "ns": waited[order]}
    balanced_ns = native.run("balance", waits=waits, steps=graph.steps, gap_ns=work_ns)["balanced"]
    left_ns = np.minimum(polled_ns, balanced_ns)
    gap_ns = balanced_ns - left_ns
    lag_ns = model.after_lag_ns.copy()
    lag_ns[forks] += (gap_ns - model.gap_ns)[graph.after["earlier"].to_numpy()[forks] + 1]
    return replace(
        model, gap_ns=gap_ns, cost_ns=model.cost_ns - polled_ns + left_ns, after_lag_ns=np.maximum(lag_ns, 0)
    )


def _rotate(graph: Graph, model: Model, finding: Finding) -> Model | None:
    """In each round of sends from one line, a rank begins with the peer after itself."""
    evidence, site, lane = graph.evidence, graph.steps.site, graph.steps.lane
    flagged = np.flatnonzero(involved(graph, finding) & (graph.role == SEND))
    sends = np.flatnonzero(
        (graph.role == SEND) & np.isin(site[graph.post_step], site[graph.post_step[flagged]])
    )
    sends = sends[np.argsort(graph.post_step[sends], kind="stable")]
    rank, peer = (evidence.operations[name][sends].astype(np.int64) for name in ("rank", "peer"))
    # A round is over when the peers' numbers stop rising.
    round_ = np.cumsum(
        np.r_[True, (np.diff(peer) <= 0) | (np.diff(lane[graph.post_step[sends]]) != 0)][: len(sends)]
    )
    rotated = sends[np.lexsort(((peer - rank) % len(model.host), round_))]
    if (rotated == sends).all():
        return None
    moved = {name: getattr(model, name).copy() for name in ("post_step", "awaited_in", "awaited_before")}
    for steps in moved.values():
        steps[rotated] = steps[sends]
    return replace(model, **moved)


def _stay_awake(graph: Graph, model: Model, finding: Finding) -> Model:
    """Each loop ends when its message is there, and so does a call of the peer's that the nap held up."""
    saved = graph.awaited(involved(graph, finding) * held_up_ns(graph))
    return replace(model, cost_ns=np.maximum(model.cost_ns - saved, 0))


def _polled(graph: Graph, model: Model, finding: Finding) -> Model:
    return _progress(graph, savings.without_stalls(graph, model, finding), finding)


def _marked_ready_at_once(graph: Graph, model: Model, finding: Finding) -> Model:
    sends = np.flatnonzero(involved(graph, finding) & (graph.role == SEND))
    step_of_call = scattered(graph.steps.call, np.arange(len(graph.steps)), len(graph.trace.calls) + 1, NONE)
    post_step, started = model.post_step.copy(), step_of_call[graph.evidence.operations.post_call[sends]]
    post_step[sends[started != NONE]] = started[started != NONE]
    return _progress(graph, replace(model, post_step=post_step), finding)


def _work_while_waiting(graph: Graph, model: Model, finding: Finding) -> Model:
    """As much of the work that follows each wait as its early messages allow is done before it."""
    step, ns = graph.complete_step[finding.costs_ns.index], finding.costs_ns.to_numpy()
    step, ns = step[step != NONE], ns[step != NONE]
    work = np.cumsum(model.gap_ns).astype(np.int64)
    moved = Intervals.union(work[step], work[step] + ns.astype(np.int64))
    gap_ns = model.gap_ns - moved.within(np.r_[0, work[:-1]], work) + np.bincount(step, ns, len(work))
    return replace(model, gap_ns=np.maximum(gap_ns, 0))


_PROGRESS = Fix("these messages moved during the compute", _progress, moves_copies=True)
_BALANCE = Fix("the work before it were balanced", _balance)
_TOGETHER = Fix("the ranks got there together", _balance)
# By the name of a rule, or by Wording.fix.
FIXES = {
    "blocking-test": _PROGRESS,
    "blocking-start": _PROGRESS,
    "deferred-start": _PROGRESS,
    "stalled-transfer": _PROGRESS,
    "serialized-messages": _PROGRESS,
    "no-overlap-window": Fix(
        "the work that follows could run beside them", _wait_later, moves_copies=True, within_cost=True
    ),
    "exposed-collective": Fix(
        "the work that follows could run beside them", kernel_fixes.beside_compute, within_cost=True
    ),
    "late-sender": _TOGETHER,
    "late-receiver": _TOGETHER,
    "late-arrival": _TOGETHER,
    "late-arrival/kernels": replace(_BALANCE, mend=kernel_fixes.balanced),
    "sleeping-poll": Fix("the loop ended as soon as the message was there", _stay_awake),
    "file-io": Fix("this file access were gone or hidden", savings.without_file_access),
    "incast": Fix("each rank began with the peer after itself", _rotate),
    "host-staging": Fix("the copies through the host were gone", stream_fixes.unstaged),
    "early-sync": Fix("the sync did not wait for the long kernel", stream_fixes.with_later_syncs),
    "busy-peer": Fix(
        "the peer made progress while it computes", _polled, moves_copies=True, needs_peers=False
    ),
    "shared-core": Fix("each rank and thread had a core of its own", savings.with_own_cores),
    "unexpected-messages": Fix("each receive found its message at once", savings.matched_at_once),
    "slow-datatype": Fix(
        "plain loops packed it at the speed of memory", savings.packed_by_hand, needs_peers=False
    ),
    "small-messages": Fix(
        "each run of them were one message", savings.fused, removes_calls=True, needs_peers=False
    ),
    "small-collectives": Fix("each run of them were one call", savings.fused, removes_calls=True),
    "wait-for-all": Fix("each message's part of the work began when it arrived", _work_while_waiting),
    "needless-barrier": Fix("this barrier were gone", savings.without_barrier),
    "repeated-creation": Fix("it were made only once", savings.without_calls),
    # Buffers also spare the making and freeing of objects, and the first touch of their memory.
    "pickling": Fix("only the pickling itself were gone", savings.without_calls, is_ceiling=False),
    SPARE_CORE: Fix(
        "a spare core copied these messages during the compute", _on_a_spare_core, moves_copies=True
    ),
    MARK_READY: Fix(
        "the partitions were ready, and moved, as soon as the send was started", _marked_ready_at_once
    ),
}


def fix_for(finding: Finding) -> Fix | None:
    rule = finding.hits.rule if finding.hits else finding.kind
    return _BALANCE if finding.imbalance else FIXES.get(finding.fix or rule)

"""The small tables of one window from which `measure` makes a profile."""

from collections.abc import Sequence

import numpy as np

from overlaptrace.analysis import account
from overlaptrace.analysis.places import Places
from overlaptrace.arrays.intervals import NEVER
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.diff.batches import histogram
from overlaptrace.diff.operations import Batched, Operations
from overlaptrace.trace import COMMUNICATION_ROLES


def lines_of(places: Places) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the lines that call MPI, and the position among them of each site and then of NONE."""
    labels, line = np.unique(places.labels, return_inverse=True)
    return labels, line[places.of_site]


def _windows(operations: Operations) -> tuple[np.ndarray, np.ndarray]:
    """For each operation: the compute in its lifetime, and whether a Test failed in the first half of it."""
    evidence = operations.evidence
    calls, compute = evidence.calls, evidence.derived(account.work)
    failed = calls.empty & calls.has("role", "test")
    starts = operations.axis.at(calls.rank[failed], calls.start_ns[failed])
    starts = np.r_[np.sort(starts, kind="stable"), NEVER]
    first_test = np.minimum(starts[np.searchsorted(starts, operations.post)], operations.complete)
    window = compute.within(operations.post, operations.complete)
    return window, compute.within(first_test, operations.complete) > window / 2


def _calls(operations: Operations) -> Sums:
    """Those that communicate."""
    evidence, calls = operations.evidence, operations.evidence.calls
    wanted = calls.has("role", *COMMUNICATION_ROLES) & operations.selection.touches(evidence.trace.calls)
    start, end, window = calls.start_ns, calls.end_ns, evidence.window
    wanted &= (start < window.end_ns) & (end >= window.start_ns)
    is_own = window.holds(start)
    found = Sums.by(
        {name: evidence.calls[name] for name in ("site", "function")},
        wanted,
        ns=evidence.calls.busy_ns * is_own,
        posts=calls.has("role", "post", "blocking") & is_own,
    )
    return found.named("function", calls.names("function"))


def _posts_in_steps(operations: Operations) -> Sums:
    steps, window = operations.evidence.context.steps.table, operations.evidence.window
    is_here = operations.communicates & window.holds(operations.table["post_ns"].to_numpy())
    posts = np.sort(operations.post[is_here], kind="stable")
    start, end = (operations.axis.at(steps["rank"], steps[edge]) for edge in ("start_ns", "end_ns"))
    count = np.searchsorted(posts, end) - np.searchsorted(posts, start)
    return Sums({name: steps[name].to_numpy() for name in ("rank", "step")}, {"operations": count * 1.0})


def _collectives(batched: Batched) -> Sums:
    calls = batched.operations.collectives
    keys = {name: calls[name].to_numpy() for name in ("function", "size", "ranks")}
    return histogram(keys | {"batch": batched.collective_batches}, calls["paid_ns"].to_numpy())


def tally(regions: Sequence[str], batched: Batched) -> Tally:
    operations, evidence = batched.operations, batched.operations.evidence
    exposed_ns, line_of_site = operations.exposed_ns, lines_of(evidence.places)[1]
    line, rows = line_of_site[operations.post_site], operations.communicates & operations.is_mpi
    rows &= operations.owned
    window_ns, polled = _windows(operations)
    inter_node = np.r_[evidence.lifetimes.inter_node, np.zeros(np.count_nonzero(~operations.is_mpi), bool)]
    tables = {
        "exposed": batched.total(exposed_ns),
        "waiting": batched.total(operations.costs["waiting_ns"]),
        "transfer": batched.total(operations.paid_ns),
        "lines": batched.total(exposed_ns, rows, line=line),
        "habits": Sums.by({"line": line}, rows, count=None, polled=polled, inter_node=inter_node),
        "windows": histogram({"line": line}, window_ns, rows),
        "posted": histogram({"line": line}, operations.size, rows),
        "completed": histogram({"line": line_of_site[operations.complete_site]}, operations.size, rows),
        "calls": _calls(operations),
        "steps": _posts_in_steps(operations),
        "collectives": _collectives(batched),
    }
    for number in range(len(batched.findings)):
        costs = batched.costs_of(number)
        tables[f"finding {number}"] = batched.total(costs, costs != 0, line=line)
    for name in regions:
        inside = operations.in_region(name) & operations.communicates
        tables[f"region {name}"] = batched.total(exposed_ns, inside)
    return tables

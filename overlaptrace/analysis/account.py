"""The account of time: each moment of a rank is in one class. Every figure of time is a sum over it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import device_costs
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.phases import PHASES
from overlaptrace.analysis.results import CLASSES
from overlaptrace.arrays import is_ordered
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE

MOST_FUNCTIONS = 100


@dataclass(frozen=True)
class Account:
    """Disjoint stretches of the axis. What none of them holds of the run is compute."""

    exposed: Intervals  # waiting and transfer, with overhead for the rest
    waiting: Intervals
    transfer: Intervals
    file_io: Intervals
    off_cpu: Intervals
    idle: Intervals
    paused: Intervals  # outside the run

    def within(self, run: Intervals, start: np.ndarray, end: np.ndarray) -> dict[str, np.ndarray]:
        """The nanoseconds of each class in each of these intervals."""
        ns = {name: time.within(start, end) for name, time in vars(self).items()}
        exposed = ns.pop("exposed")
        ns["overhead"] = exposed - ns["waiting"] - ns["transfer"]
        ns["compute"] = run.within(start, end) - exposed - ns["file_io"] - ns["off_cpu"] - ns["idle"]
        return {name: ns[name] for name in CLASSES}


def account(evidence: Evidence) -> Account:
    trace, activity, exposure = evidence.trace, evidence.activity, evidence.exposure
    on_gpu, axis = evidence.derived(device_costs).exposed, activity.axis
    spinning = evidence.derived(kernel_waits).waiting
    return Account(
        exposed=exposure.exposed | on_gpu,
        waiting=exposure.waiting | spinning,
        transfer=exposure.transfer | (on_gpu - spinning),
        file_io=activity.file_io.time() - on_gpu,
        off_cpu=(activity.off_cpu & activity.run) - on_gpu,
        idle=(activity.idle & activity.run) - on_gpu,
        paused=axis.intervals(trace.arrays.ranks)
        - activity.recorded
        - axis.intervals(trace.arrays.unselected),
    )


def work(evidence: Evidence) -> Intervals:
    """Analysis.compute. Unlike the class, it leaves out a host that only waits for its GPU."""
    activity = evidence.activity
    return (activity.compute & activity.run) - activity.idle - activity.off_cpu


def hiding(evidence: Evidence) -> Intervals:
    """All that can hide communication: the work, and the rank's idle time."""
    return evidence.derived(work) | evidence.derived(account).idle


def by_phase(evidence: Evidence) -> Sums:
    """By rank and phase: each class; the part of overhead that is in local calls; and `work`."""
    activity, edges, rank = evidence.activity, evidence.phases.own_edges, evidence.arrays.ranks.rank
    start, end = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    ns = evidence.derived(account).within(activity.run, start, end)
    is_used = np.any([*ns.values()], axis=0)
    ns |= {
        "local": activity.local.time().within(start, end),
        "work": evidence.derived(work).within(start, end),
    }
    keys = {"rank": rank.repeat(len(PHASES)), "phase": np.tile(np.arange(len(PHASES)), len(rank))}
    return Sums(keys, {name: values.astype(float) for name, values in ns.items()}).where(is_used)


def _functions(evidence: Evidence) -> Sums:
    """The samples of every thread that was at work."""
    samples, activity = evidence.arrays.samples, evidence.activity
    at_work = ~activity.threads.sampled_in_mpi & ~samples.spinning
    at_work &= evidence.counted.holding(activity.axis.at(samples.rank, samples.time_ns)) != NONE
    found = Sums.by({"function": samples.function}, at_work, samples=None, cpu_ns=samples.cpu_ns)
    return found.named("function", samples.names("function"))


def tally(evidence: Evidence) -> Tally:
    own = evidence.activity.axis.table(evidence.counted.start, evidence.counted.end)
    wall = Intervals.union(own["start_ns"].to_numpy(), own["end_ns"].to_numpy())
    return {
        "account": evidence.derived(by_phase),
        "wall": Sums.total(ns=wall.total),
        "functions": _functions(evidence),
    }


def account_table(sums: Sums) -> pd.DataFrame:
    """Summary.account."""
    columns = {f"{name}_ns": sums[name].astype(np.int64) for name in CLASSES}
    phase = pd.Categorical.from_codes(sums["phase"], pd.Index(PHASES))
    return pd.DataFrame({"rank": sums["rank"], "phase": phase, **columns})


def compute_functions(sums: Sums) -> pd.DataFrame:
    """Summary.functions."""
    sums = sums.over("function")
    top = sums.where(
        np.argsort(-sums["cpu_ns"], kind="stable")[: min(np.count_nonzero(sums["cpu_ns"]), MOST_FUNCTIONS)]
    )
    share = top["cpu_ns"] / max(sums["cpu_ns"].sum(), 1)
    return pd.DataFrame(
        {"function": top["function"], "share": share, "samples": top["samples"].astype(np.int64)}
    )


def exposed_table(evidence: Evidence) -> pd.DataFrame:
    """Analysis.exposed: rank, call, start_ns, end_ns, waiting_ns, transfer_ns, overhead_ns and local_ns.

    The first three parts add up to the row's length, and waiting comes first. `local_ns` is the overhead of a
    local call. `call` is NONE for communication on the GPU while the host is outside MPI.
    """
    pieces, local = evidence.exposure.pieces, evidence.activity.local
    spinning = evidence.derived(kernel_waits).waiting
    on_gpu = evidence.derived(device_costs).exposed - spinning
    parts = (
        (
            pieces["call"],
            pieces["start"],
            pieces["end"],
            pieces["waited"] - pieces["start"],
            pieces["transfer_ns"],
            0,
        ),
        (local.call, local.start, local.end, 0, 0, local.end - local.start),
        (NONE, on_gpu.start, on_gpu.end, 0, on_gpu.end - on_gpu.start, 0),
        (NONE, spinning.start, spinning.end, spinning.end - spinning.start, 0, 0),
    )
    columns = [np.concatenate(own) for own in zip(*(np.broadcast_arrays(*p) for p in parts), strict=True)]
    if not is_ordered(columns[1]):
        order = np.argsort(columns[1], kind="stable")
        columns = [column.take(order) for column in columns]
    call, start, end, waiting_ns, transfer_ns, local_ns = columns
    return evidence.activity.axis.table(start, end).assign(
        call=call.astype(np.int32),
        waiting_ns=waiting_ns,
        transfer_ns=transfer_ns,
        overhead_ns=end - start - waiting_ns - transfer_ns,
        local_ns=local_ns,
    )

"""Each GPU's own account: how much of its communication ran beside compute, and why it stood idle."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_activity import launched_ns
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.arrays.sums import Sums, Tally, add_up
from overlaptrace.trace import Trace

# An idle moment counts under the first of these that applies.
IDLE_CAUSES = ("communication", "waiting", "mpi", "copies", "queued", "host")
COLUMNS = (
    *("rank", "device", "overlap", "copy_overlap", "kernels", "copies"),
    *("compute_seconds", "communication_seconds", "copy_seconds", "host_seconds", "idle_seconds"),
    *(f"idle_{cause}_seconds" for cause in IDLE_CAUSES),
)


def device_spans(work: pd.DataFrame) -> pd.DataFrame:
    """Context.device_spans, from any rows of work with their `device`."""
    return work.groupby(["rank", "device"], as_index=False).agg({"start_ns": "min", "end_ns": "max"})


def with_device(trace: Trace) -> pd.DataFrame:
    return trace.device_work.assign(device=trace.arrays.lanes.device[trace.device_work["lane"]])


def _one_device_of_each_rank(evidence: Evidence, table: pd.DataFrame, work: pd.DataFrame) -> Sums:
    activity, axis, window = evidence.activity, evidence.activity.axis, evidence.window
    is_kernel, communicates, rank = work["kind"] == "kernel", work["communication"], table["rank"].to_numpy()
    first, last = (axis.at(rank, np.full(len(rank), limit)) for limit in (window.start_ns, window.end_ns))

    def seconds(time: Intervals) -> np.ndarray:
        return time.within(first, last) / 1e9

    def count(kind: str) -> np.ndarray:
        own = work["rank"][(work["kind"] == kind) & window.holds(work["start_ns"].to_numpy())]
        return np.bincount(own, minlength=rank.max() + 1)[rank].astype(float)

    kernels = work[is_kernel & ~communicates]
    compute, collectives = axis.intervals(kernels), axis.intervals(work[is_kernel & communicates])
    mpi_copies = axis.intervals(work[(work["kind"] == "copy") & communicates])
    idle = (axis.intervals(table) & activity.run) - compute
    sums = {
        "overlap": seconds(collectives & compute),
        "copy_overlap": seconds(mpi_copies & compute),
        "kernels": count("kernel"),
        "copies": count("copy"),
        "compute_seconds": seconds(compute),
        "communication_seconds": seconds(collectives),
        "copy_seconds": seconds(mpi_copies),
        "host_seconds": seconds(activity.host_compute),
        "idle_seconds": seconds(idle),
    }
    spinning = evidence.derived(kernel_waits).waiting
    causes = (
        axis.intervals(work[communicates | work.index.isin(evidence.copies.staging["copy"])]) - spinning,
        evidence.exposure.waiting | spinning,
        activity.in_calls,
        axis.intervals(work),
        axis.intervals(kernels.assign(start_ns=launched_ns(kernels), end_ns=kernels["start_ns"])),
        idle,
    )
    for name, time in zip(IDLE_CAUSES, causes, strict=True):
        sums[f"idle_{name}_seconds"] = seconds(idle & time)
        idle -= time
    return Sums({"rank": rank, "device": table["device"].to_numpy()}, sums)


def tally(evidence: Evidence) -> Tally:
    if (spans := evidence.context.device_spans).empty:
        return {}
    work = with_device(evidence.trace)
    keys = pd.MultiIndex.from_frame(work[["rank", "device"]])
    # The n-th devices of all ranks are taken together, since ranks never meet on the axis.
    return add_up(
        {
            "devices": _one_device_of_each_rank(
                evidence, own, work[keys.isin(own.set_index(["rank", "device"]).index)]
            )
        }
        for _, own in spans.groupby(spans.groupby("rank").cumcount())
    )


def devices_table(sums: Sums | None) -> pd.DataFrame:
    """Summary.devices."""
    if sums is None:
        return pd.DataFrame(columns=COLUMNS)
    table = sums.over("rank", "device").frame().astype({"kernels": np.int64, "copies": np.int64})
    for share, whole in (("overlap", "communication_seconds"), ("copy_overlap", "copy_seconds")):
        table[share] /= table[whole].where(table[whole] > 0)
    return table[list(COLUMNS)]

"""Each GPU's own account: how much of its communication ran beside compute, and why it stood idle."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_activity import launched_ns
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.intervals import Intervals

# An idle moment counts under the first of these that applies.
IDLE_CAUSES = ("communication", "waiting", "mpi", "copies", "queued", "host")
COLUMNS = (
    *("rank", "device", "overlap", "copy_overlap", "kernels", "copies"),
    *("compute_seconds", "communication_seconds", "copy_seconds", "host_seconds", "idle_seconds"),
    *(f"idle_{cause}_seconds" for cause in IDLE_CAUSES),
)


def _one_device_of_each_rank(evidence: Evidence, work: pd.DataFrame) -> pd.DataFrame:
    activity, axis, pieces = evidence.activity, evidence.activity.axis, evidence.exposure.pieces
    is_kernel, communicates = work["kind"] == "kernel", work["communication"]
    table = (
        work.assign(kernels=is_kernel, copies=work["kind"] == "copy")
        .groupby("rank", as_index=False)
        .agg({"device": "first", "start_ns": "min", "end_ns": "max", "kernels": "sum", "copies": "sum"})
    )
    first, last = (axis.at(table["rank"], np.full(len(table), limit)) for limit in (-(2**62), 2**62))

    def seconds(time: Intervals) -> np.ndarray:
        return time.within(first, last) / 1e9

    def overlap(time: Intervals) -> np.ndarray:
        return seconds(time & compute) / np.where(seconds(time) > 0, seconds(time), np.nan)

    kernels = work[is_kernel & ~communicates]
    compute, collectives = axis.intervals(kernels), axis.intervals(work[is_kernel & communicates])
    mpi_copies = axis.intervals(work[(work["kind"] == "copy") & communicates])
    idle = (axis.intervals(table) & activity.run) - compute
    table = table.assign(
        overlap=overlap(collectives),
        copy_overlap=overlap(mpi_copies),
        compute_seconds=seconds(compute),
        communication_seconds=seconds(collectives),
        copy_seconds=seconds(mpi_copies),
        host_seconds=seconds(activity.host_compute),
        idle_seconds=seconds(idle),
    )
    causes = (
        axis.intervals(work[communicates | work.index.isin(evidence.copies.staging["copy"])]),
        axis.intervals(pieces.assign(end_ns=pieces["start_ns"] + pieces["waiting_ns"])),
        activity.in_calls(),
        axis.intervals(work),
        axis.intervals(kernels.assign(start_ns=launched_ns(kernels), end_ns=kernels["start_ns"])),
        idle,
    )
    for name, time in zip(IDLE_CAUSES, causes, strict=True):
        table[f"idle_{name}_seconds"] = seconds(idle & time)
        idle -= time
    return table[list(COLUMNS)]


def devices(evidence: Evidence) -> pd.DataFrame:
    """Analysis.devices."""
    trace = evidence.trace
    if trace.device_work.empty:
        return pd.DataFrame(columns=COLUMNS)
    work = trace.device_work.assign(device=trace.lanes["device"].to_numpy()[trace.device_work["lane"]])
    # The n-th devices of all ranks are taken together, since ranks never meet on the axis.
    place = work.groupby("rank")["device"].rank(method="dense")
    tables = [_one_device_of_each_rank(evidence, rows) for _, rows in work.groupby(place)]
    return pd.concat(tables).sort_values(["rank", "device"], ignore_index=True)

"""A GPU buffer travels by way of a host copy, made by the program or inside MPI."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_activity import compute_kernels, launched_ns
from overlaptrace.analysis.device_costs import device_costs
from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording
from overlaptrace.arrays.intervals import Intervals


def _held_back(evidence: Evidence, copies: pd.DataFrame) -> np.ndarray:
    """Whether each waited for other streams' kernels for longer than it then took, and had none beside it."""
    axis, kernels = evidence.activity.axis, compute_kernels(evidence.trace)
    spans = (np.minimum(launched_ns(copies), copies["start_ns"]), copies["start_ns"], copies["end_ns"])
    launch, start, end = (axis.at(copies["rank"], time) for time in spans)
    running = axis.intervals(kernels)
    lane, own_lane = (rows["lane"].to_numpy(np.int64) * axis.span for rows in (kernels, copies))
    by_lane = Intervals.union(*(lane + kernels[edge].to_numpy() for edge in ("start_ns", "end_ns")))
    own = by_lane.within(*(own_lane + np.asarray(time) for time in spans[:2]))
    return (running.within(launch, start) - own > end - start) & (
        2 * running.within(start, end) < end - start
    )


def detect(evidence: Evidence) -> Hits | None:
    links, work, gpu = evidence.copies.staging, evidence.trace.device_work, evidence.derived(device_costs)
    if links.empty:
        return None
    times = {edge: work[edge].to_numpy()[links["copy"]] for edge in ("start_ns", "end_ns")}
    staged = links.assign(**times, held=_held_back(evidence, work.iloc[links["copy"]])).groupby("operation")
    staged = staged.agg(
        {"start_ns": "min", "end_ns": "max", "by_mpi": "all", "by_size": "all", "held": "any"}
    )
    rows = staged.index.to_numpy()
    return Hits(
        rows,
        evidence.operations.post_call[rows],
        (gpu.staging_ns + gpu.staging_in_calls_ns)[rows],
        np.where(staged["by_size"], INFERRED, OBSERVED),
        facts={name: staged[name].to_numpy() for name in ("by_mpi", "by_size", "held")},
        span_ns=(
            np.minimum(staged["start_ns"].to_numpy(), evidence.operations.post_ns[rows]),
            np.maximum(staged["end_ns"].to_numpy(), evidence.operations.complete_ns[rows]),
        ),
        shared_ns={"transfer": gpu.staging_in_calls_ns[rows]},
    )


def describe(found: Found) -> Wording:
    if found.mostly("by_mpi"):
        path = "GPUDirect RDMA" if found.mostly("inter_node") else "GPU IPC"
        return Wording(
            "MPI is given GPU buffers, but copies them through the host.",
            f"MPI copied {found.things} between GPU and host, adding {found.typical()} each.",
            f"Check that this MPI was built with {path} and has it on, and that ranks on one node can see "
            "each other's GPUs.",
        )
    how = "a copy of the same size beside each" if found.mostly("by_size") else "their buffers"
    remedy = (
        "Pass the device pointer to a GPU-aware MPI, or make the copies from pinned memory on a stream or "
        "queue of their own while a kernel runs."
    )
    if found.mostly("held"):
        remedy = (
            "The device held the copies back until a kernel of another stream had ended, so the messages "
            "started late too. Unless they need that kernel, make them before its launch."
        )
    return Wording(
        "GPU data travels by way of a copy in host memory.",
        f"Going by {how}, the program staged {found.things}, adding {found.typical()} each.",
        remedy,
    )


RULE = Rule("host-staging", detect, describe, has_own_cost=True)

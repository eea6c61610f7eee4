"""What the GPU adds to the account that MPI's calls give: copies and collectives that run on its streams."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.alone import BEST, HIGH, LOW
from overlaptrace.analysis.copies import GPU_MEMORY
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.hidden import Hidden
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.thresholds import LEFT_AFTER_KERNELS
from overlaptrace.arrays.intervals import NOTHING, Claims, Intervals
from overlaptrace.trace import NONE, Trace


@dataclass(frozen=True)
class DeviceCosts:
    # Communication on the GPU with no compute beside it, outside the exposed time in MPI calls.
    exposed: Intervals
    # For each operation, its parts of `exposed`, and its staging that is exposed inside MPI calls too.
    staging_ns: np.ndarray
    delivery_ns: np.ndarray
    staging_in_calls_ns: np.ndarray
    hidden_staging_ns: np.ndarray


def _claims(evidence: Evidence, operation: np.ndarray, links: pd.DataFrame) -> Claims:
    """Each operation holds the time of its copies, on the timeline of its own rank."""
    rank, copies = evidence.operations.rank[operation], evidence.trace.device_work.iloc[links["copy"]]
    start, end = (evidence.activity.axis.at(rank, copies[edge]) for edge in ("start_ns", "end_ns"))
    return Claims(len(evidence.lifetimes.size), operation, start, end, links["bytes"].to_numpy())


def device_costs(evidence: Evidence) -> DeviceCosts:
    activity, work = evidence.activity, evidence.trace.device_work
    staged, delivered = evidence.copies.staging, evidence.copies.deliveries
    if work.empty:
        zeros = np.broadcast_to(0.0, len(evidence.lifetimes.size))
        return DeviceCosts(NOTHING, zeros, zeros, zeros, zeros)
    staging = _claims(evidence, staged["operation"].to_numpy(), staged)
    delivery = _claims(evidence, delivered["operation"].to_numpy(), delivered)
    communicating = activity.axis.intervals(work[work["communication"]]) | staging.held
    exposed = (communicating & activity.run) - activity.compute - evidence.exposure.exposed
    own = staged[~staged["by_mpi"]]
    return DeviceCosts(
        exposed=exposed,
        staging_ns=staging.share(exposed),
        delivery_ns=delivery.share(exposed - staging.held),
        staging_in_calls_ns=staging.share(evidence.exposure.transfer),
        hidden_staging_ns=_claims(evidence, own["operation"].to_numpy(), own).share(activity.compute),
    )


def transfer_ns(evidence: Evidence) -> np.ndarray:
    """Each operation's, in calls and on its GPU. The rules about MPI's calls see only the first."""
    gpu, in_calls = evidence.derived(device_costs), evidence.exposure.transfer_ns
    return in_calls + gpu.staging_ns + gpu.delivery_ns if len(gpu.exposed.start) else in_calls


def hidden_on_gpu(evidence: Evidence, estimate: Hidden) -> Hidden:
    """Where a message is one copy between GPUs, its hidden time is measured, and replaces the estimate."""
    if evidence.trace.device_work.empty:
        return estimate
    lifetimes, links, bounds = evidence.lifetimes, evidence.copies.deliveries, estimate.bounds_ns.copy()
    receive = links["operation"].to_numpy()
    direction = evidence.trace.device_work["direction"].iloc[links["copy"]]
    whole = evidence.landed.on_device & evidence.landed.end_to_end & ~lifetimes.inter_node
    links = links[(direction == "device-to-device").to_numpy() & whole[receive]]
    receive = links["operation"].to_numpy()
    matched = lifetimes.partner[receive] != NONE
    operation = np.r_[receive, lifetimes.partner[receive[matched]]]
    claims = _claims(evidence, operation, pd.concat([links, links[matched]]))

    on_gpu = evidence.trace.operations["memory"].isin(GPU_MEMORY).to_numpy()
    unsure = on_gpu & (bounds[LOW] > 0) & (evidence.exposure.transfer_ns > LEFT_AFTER_KERNELS * bounds[LOW])
    bounds[LOW, unsure], bounds[BEST, unsure] = 0, bounds[HIGH, unsure] / 2
    bounds[:, operation] = claims.share(evidence.activity.compute)[operation]
    return dataclasses.replace(estimate, bounds_ns=bounds + evidence.derived(device_costs).hidden_staging_ns)


def collective_kernels(evidence: Evidence) -> tuple[int, int]:
    """The transfer time of NCCL's kernels, which are no MPI operation, and how much ran beside compute."""
    moving = evidence.derived(kernel_waits).moving & evidence.counted
    return moving.total, (moving & evidence.activity.compute).total


def lacks_gpu_data(trace: Trace) -> bool:
    return bool((trace.ranks["gpu"] == "absent").any())

"""What the GPU adds to the account that MPI's calls give: copies and collectives that run on its streams."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.copies import GPU_MEMORY
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.hidden import BEST, HIGH, LOW, Hidden
from overlaptrace.analysis.intervals import NOTHING, Claims, Intervals
from overlaptrace.analysis.results import Overlap
from overlaptrace.trace import NONE, Trace

# A transfer that no copy shows may have stood behind the kernels, if this share of it came after them.
LEFT_AFTER_KERNELS = 0.01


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
    rank, copies = evidence.column("rank")[operation], evidence.trace.device_work.iloc[links["copy"]]
    start, end = (evidence.activity.axis.at(rank, copies[edge]) for edge in ("start_ns", "end_ns"))
    return Claims(len(evidence.life.size), operation, start, end, links["bytes"].to_numpy())


def device_costs(evidence: Evidence) -> DeviceCosts:
    activity, work = evidence.activity, evidence.trace.device_work
    staged, delivered = evidence.copies.staging, evidence.copies.deliveries
    if work.empty:
        zeros = np.broadcast_to(0.0, len(evidence.life.size))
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


def charged(evidence: Evidence, gpu: DeviceCosts) -> Evidence:
    """The evidence with the GPU's exposed time in its totals. Those pieces belong to no call."""
    exposure, start, end = evidence.exposure, gpu.exposed.start, gpu.exposed.end
    if not len(start):
        return evidence
    added = evidence.activity.axis.table(start, end).assign(
        call=NONE, waiting_ns=0, transfer_ns=end - start, overhead_ns=0, local_ns=0
    )
    exposure = dataclasses.replace(
        exposure,
        pieces=pd.concat([exposure.pieces, added]).sort_values(["rank", "start_ns"], ignore_index=True),
        exposed=exposure.exposed | gpu.exposed,
        transfer_ns=exposure.transfer_ns + gpu.staging_ns + gpu.delivery_ns,
    )
    return dataclasses.replace(evidence, exposure=exposure)


def hidden_on_gpu(evidence: Evidence, gpu: DeviceCosts, estimate: Hidden) -> Hidden:
    """Where a message is one copy between GPUs, its hidden time is measured, and replaces the estimate."""
    if not evidence.has_device_work:
        return estimate
    life, links, bounds = evidence.life, evidence.copies.deliveries, estimate.bounds_ns.copy()
    receive = links["operation"].to_numpy()
    direction = evidence.trace.device_work["direction"].iloc[links["copy"]]
    whole = evidence.seen.on_device & evidence.seen.end_to_end & ~life.inter_node
    links = links[(direction == "device-to-device").to_numpy() & whole[receive]]
    receive = links["operation"].to_numpy()
    matched = evidence.numbering.holds(life.partner[receive])
    operation = np.r_[receive, life.partner[receive[matched]] - evidence.numbering.first]
    claims = _claims(evidence, operation, pd.concat([links, links[matched]]))

    on_gpu = evidence.trace.operations["memory"].isin(GPU_MEMORY).to_numpy()
    unsure = on_gpu & (bounds[LOW] > 0) & (evidence.exposure.transfer_ns > LEFT_AFTER_KERNELS * bounds[LOW])
    bounds[LOW, unsure], bounds[BEST, unsure] = 0, bounds[HIGH, unsure] / 2
    bounds[:, operation] = claims.share(evidence.activity.compute)[operation]
    return dataclasses.replace(estimate, bounds_ns=bounds + gpu.hidden_staging_ns)


def collective_kernels(evidence: Evidence) -> tuple[int, int]:
    """The time of NCCL's kernels, which are no MPI operation, and how much of it ran beside compute."""
    activity, work = evidence.activity, evidence.trace.device_work
    if work.empty:
        return 0, 0
    kernels = activity.axis.intervals(work[work["communication"] & (work["mpi_call"] == NONE)]) & activity.run
    return kernels.total, (kernels & activity.compute).total


def device_causes(evidence: Evidence, gpu: DeviceCosts, causes: pd.DataFrame) -> pd.DataFrame:
    """Analysis.causes, with the rows for the GPU's exposed time."""
    if not gpu.exposed.total:
        return causes
    pieces = evidence.activity.axis.table(gpu.exposed.start, gpu.exposed.end)
    everything = (pieces["end_ns"] - pieces["start_ns"]).groupby(pieces["rank"]).sum()
    staging = pd.Series(np.bincount(evidence.column("rank"), gpu.staging_ns), dtype=float)
    parts = {"host-staging": staging, "gpu-communication": everything.sub(staging, fill_value=0)}
    added = [
        pd.DataFrame({"cause": cause, "rank": time.index, "seconds": time.to_numpy() * 1e-9})[
            time.to_numpy() >= 1
        ]
        for cause, time in parts.items()
    ]
    return pd.concat([part for part in (causes, *added) if len(part)], ignore_index=True)


def lacks_gpu_data(trace: Trace) -> bool:
    return bool((trace.ranks["gpu"] == "absent").any())


def without_verdict(
    overlap: Overlap, breakdowns: dict[str, pd.DataFrame]
) -> tuple[Overlap, dict[str, pd.DataFrame]]:
    """Kernels that were not recorded may have hidden any of the time in MPI, and syncs look like compute."""
    tables = {
        key: table.assign(hidden=None, hidden_low=None, hidden_high=None) for key, table in breakdowns.items()
    }
    return dataclasses.replace(overlap, hidden=None, hidden_low=None, hidden_high=None), tables

"""A GPU buffer travels by way of a host copy, made by the program or inside MPI."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import DeviceCosts
from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings.device_rule import DeviceRule, Instances
from overlaptrace.analysis.findings.rule import Wording, mostly, things, typical


def detect(evidence: Evidence, gpu: DeviceCosts) -> Instances | None:
    links, work = evidence.copies.staging, evidence.trace.device_work
    if links.empty:
        return None
    times = {edge: work[edge].to_numpy()[links["copy"]] for edge in ("start_ns", "end_ns")}
    staged = links.assign(**times).groupby("operation")
    staged = staged.agg({"start_ns": "min", "end_ns": "max", "by_mpi": "all", "by_size": "all"})
    rows = staged.index.to_numpy()
    return Instances(
        operation=rows,
        site=evidence.labels[evidence.site_of(evidence.column("post_call")[rows])],
        cost_ns=(gpu.staging_ns + gpu.staging_in_calls_ns)[rows],
        in_calls_ns=gpu.staging_in_calls_ns[rows],
        in_staging_ns=np.zeros(len(rows)),
        basis=np.where(staged["by_size"], INFERRED, OBSERVED),
        start_ns=np.minimum(staged["start_ns"].to_numpy(), evidence.column("post_ns")[rows]),
        end_ns=np.maximum(staged["end_ns"].to_numpy(), evidence.column("complete_ns")[rows]),
        detail=staged["by_mpi"].to_numpy(),
    )


def describe(evidence: Evidence, found: pd.DataFrame) -> Wording:
    rows, each = found["operation"].to_numpy(), typical(evidence, found["cost_ns"].to_numpy())
    if mostly(evidence, found["detail"].to_numpy()):
        path = "GPUDirect RDMA" if mostly(evidence, evidence.life.inter_node[rows]) else "GPU IPC"
        return Wording(
            "MPI is given GPU buffers, but copies them through the host.",
            f"MPI copied {things(evidence, rows)} between GPU and host, adding {each} each.",
            f"Check that this MPI was built with {path} and has it on, and that ranks on one node can see "
            "each other's GPUs.",
        )
    how = (
        "a copy of the same size beside each"
        if mostly(evidence, found["basis"].to_numpy() == INFERRED)
        else "their buffers"
    )
    return Wording(
        "GPU data travels by way of a copy in host memory.",
        f"Going by {how}, the program staged {things(evidence, rows)}, adding {each} each.",
        "Pass the device pointer to a GPU-aware MPI, or make the copies from pinned memory on a stream of "
        "their own while a kernel runs.",
    )


RULE = DeviceRule("host-staging", detect, describe)

"""Each rank's exposed time by what caused it."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import device_costs
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.arrays.sums import Sums, Tally, add_up
from overlaptrace.trace import NONE

# By cause of waiting: the kinds of the late peer's operation. "other" is a target's MPI_Win_post.
AWAITED_KINDS = {
    "late-sender": ("send", "put", "get"),
    "late-receiver": ("receive", "other"),
    "late-arrival": ("collective",),
}


def awaits(evidence: Evidence, rows: np.ndarray, kinds: tuple[str, ...]) -> np.ndarray:
    """For each of these operations: whether it waited for one of these kinds."""
    awaited = evidence.lifetimes.awaited[rows]
    return (awaited != NONE) & evidence.operations.has("kind", *kinds)[awaited]


def tally(evidence: Evidence) -> Tally:
    """The causes of waiting, and those on a GPU. findings/hits.py has those of the transfer in calls."""
    exposure, gpu = evidence.exposure, evidence.derived(device_costs)
    rows = np.flatnonzero((exposure.waiting_ns > 0) & evidence.owned)
    late_ns, overslept_ns = exposure.late_ns[rows], exposure.overslept_ns[rows]
    ns = {name: late_ns * awaits(evidence, rows, kinds) for name, kinds in AWAITED_KINDS.items()}
    ns |= {"sleeping-poll": overslept_ns, "busy-peer": exposure.stalled_ns[rows]}
    ns["starved-peer"] = exposure.starved_ns[rows]
    tables = {"waiting": Sums.by({"rank": evidence.operations.rank[rows]}, **ns)}
    if len((spinning := evidence.derived(kernel_waits).waiting & evidence.core).start):
        late = dict.fromkeys(ns, np.zeros(len(spinning.start))) | {
            "late-arrival": spinning.end - spinning.start
        }
        on_gpus = Sums.by({"rank": evidence.activity.axis.rank_of(spinning.start)}, **late)
        tables = dict(add_up([tables, {"waiting": on_gpus}]))
    if len((exposed := (gpu.exposed - spinning) & evidence.core).start):
        rank = np.r_[evidence.activity.axis.rank_of(exposed.start), evidence.operations.rank]
        staging_ns = np.r_[np.zeros(len(exposed.start)), gpu.staging_ns * evidence.owned]
        other_ns = np.r_[exposed.end - exposed.start, np.zeros(len(gpu.staging_ns))] - staging_ns
        tables["on GPUs"] = Sums.by(
            {"rank": rank}, None, **{"host-staging": staging_ns, "gpu-communication": other_ns}
        )
    return tables


def causes(time: Sums, by_finding: Sums, tables: Tally) -> pd.DataFrame:
    """Summary.causes, given each rank's account, and the transfer and overhead that findings explain."""
    parts = [
        by_finding.frame().pivot(index="rank", columns="cause", values=name)
        for name in ("overhead", "transfer")
    ]
    parts += [tables[name].frame().set_index("rank") for name in ("on GPUs", "waiting") if name in tables]
    account = time.frame().set_index("rank")
    overhead, *moving, waiting = (part.reindex(account.index).fillna(0) for part in parts)
    rest = {
        "waiting": account["waiting"] - waiting.sum(axis=1),
        "transfer": account["transfer"] - sum(part.sum(axis=1) for part in moving),
        "overhead": account["overhead"] - overhead.sum(axis=1),
    }
    ns = pd.concat(
        [own.rename_axis(columns="cause").stack() for own in (overhead, *moving, waiting, pd.DataFrame(rest))]
    )
    ns = ns.groupby(["rank", "cause"]).sum()
    table = (ns[ns >= 1] * 1e-9).rename("seconds").reset_index()[["cause", "rank", "seconds"]]
    return table.astype({"cause": object}).sort_values(["cause", "rank"], ignore_index=True)

"""Time that may be in another class than the account says, where the kernel refused to sample the threads.

Their CPU clocks then tell that they ran, but not whether they worked or only spun.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.account import Account
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.exposure import EXPOSED_CLASSES
from overlaptrace.analysis.results import CLASSES
from overlaptrace.team.statistics import total


@dataclass(frozen=True)
class Doubt:
    # Over all blocks: the low and high bound of each class, and of "exposed", less the account's figure.
    bounds_ns: dict[str, tuple[float, float]]
    # For each operation, how much of its waiting, and of its transfer and overhead, may have been hidden.
    waiting_ns: np.ndarray
    paid_ns: np.ndarray

    def bounds_seconds(self, by_phase: pd.DataFrame, ranks: pd.DataFrame) -> dict[str, tuple[float, float]]:
        """Summary.bounds_seconds, given Summary.account and the job's ranks."""
        ns = {name: int(by_phase[f"{name}_ns"].sum()) for name in CLASSES}
        ns["exposed"] = sum(ns[name] for name in EXPOSED_CLASSES)
        bounds = {name: np.add(figure, self.bounds_ns[name]) for name, figure in ns.items()}
        # With no record of its threads, a rank's time outside MPI may be any of these three.
        unrecorded = by_phase["rank"].isin(ranks["rank"][ranks["threads"] == "none"])
        outside_mpi = by_phase["compute_ns"][unrecorded].sum()
        bounds["compute"][0] -= outside_mpi
        for name in ("idle", "off_cpu"):
            bounds[name][1] += outside_mpi
        return {name: (max(float(low), 0) * 1e-9, float(high) * 1e-9) for name, (low, high) in bounds.items()}


def doubt(evidence: Evidence, time: Account, by_phase: pd.DataFrame) -> Doubt:
    activity, unsampled, exposure = evidence.activity, evidence.trace.unsampled, evidence.exposure
    start, end = (activity.axis.at(unsampled["rank"], unsampled[edge]) for edge in ("start_ns", "end_ns"))
    cpu_ns = unsampled["cpu_ns"].to_numpy() - activity.threads.helpers_running_mpi.within(start, end)
    held = activity.threads.maybe_held
    maybe_compute, maybe_idle = (
        time.within(activity.run, *edges) for edges in ((start, end), (held.start, held.end))
    )
    rank = np.r_[unsampled["rank"], activity.axis.table(held.start, held.end)["rank"]].astype(np.intp)

    def most(*classes: str) -> np.ndarray:
        ran = np.minimum(sum(maybe_compute[name] for name in classes), np.maximum(cpu_ns, 0))
        return np.r_[ran, sum(maybe_idle[name] for name in classes)]

    others = [name for name in CLASSES if name not in ("compute", "paused")]
    groups = {name: (name,) for name in others} | {"exposed": EXPOSED_CLASSES}
    less = total(evidence.team, *(most(*classes) for classes in groups.values()))
    bounds = {name: (-ns, 0.0) for name, ns in zip(groups, less, strict=True)}
    more_compute, more_idle = total(evidence.team, most(*others), most(*others)[len(start) :])
    bounds |= {"compute": (0.0, more_compute), "idle": (bounds["idle"][0], more_idle), "paused": (0.0, 0.0)}

    def of_operations(ns: np.ndarray, *classes: str) -> np.ndarray:
        """Nothing tells which calls it was, so a rank's operations share its doubt evenly."""
        length = evidence.trace.ranks["rank"].max() + 1
        whole = np.bincount(by_phase["rank"], sum(by_phase[f"{name}_ns"] for name in classes), length)
        share = np.minimum(np.bincount(rank, most(*classes), length) / np.maximum(whole, 1), 1)
        return ns * share[evidence.column("rank")]

    if not len(rank):
        return Doubt(bounds, *[np.broadcast_to(0.0, len(exposure.weight))] * 2)
    paid_ns = exposure.transfer_ns + exposure.overhead_ns
    return Doubt(
        bounds, of_operations(exposure.waiting_ns, "waiting"), of_operations(paid_ns, "transfer", "overhead")
    )

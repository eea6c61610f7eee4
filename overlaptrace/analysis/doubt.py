"""Time that may be in another class than the account says, where the kernel refused to sample the threads.

Their CPU clocks then tell that they ran, but not whether they worked or only spun.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.account import account, by_phase
from overlaptrace.analysis.device_costs import transfer_ns
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.exposure import EXPOSED_CLASSES
from overlaptrace.analysis.results import CLASSES
from overlaptrace.analysis.unseen_polls import maybe_polling
from overlaptrace.arrays.sums import Sums

_OTHERS = tuple(name for name in CLASSES if name not in ("compute", "paused"))
_GROUPS = {name: (name,) for name in _OTHERS} | {"exposed": EXPOSED_CLASSES}


@dataclass(frozen=True)
class Doubt:
    # How much less each of _GROUPS may be, and as more_NAME, how much more some may be.
    sums: Sums
    # For each operation, how much of its waiting, and of its transfer and overhead, may have been hidden.
    waiting_ns: np.ndarray
    paid_ns: np.ndarray


def doubt(evidence: Evidence) -> Doubt:
    activity, unsampled, exposure = evidence.activity, evidence.arrays.unsampled, evidence.exposure
    start, end = (activity.axis.at(unsampled["rank"], unsampled[edge]) for edge in ("start_ns", "end_ns"))
    cpu_ns = unsampled.cpu_ns - activity.threads.helpers_running_mpi.within(start, end)
    row, own_start, own_end = evidence.core.cut(start, end)
    cpu_ns = np.maximum(cpu_ns[row], 0) * ((own_end - own_start) / (end - start)[row])
    held = activity.threads.maybe_held & evidence.core
    maybe_compute, maybe_idle = (
        evidence.derived(account).within(activity.run, *edges)
        if len(edges[0])
        else dict.fromkeys(CLASSES, edges[0])
        for edges in ((own_start, own_end), (held.start, held.end))
    )
    rank = activity.axis.rank_of(np.r_[own_start, held.start])

    def most(*classes: str) -> np.ndarray:
        ran = np.minimum(sum(maybe_compute[name] for name in classes), cpu_ns)
        return np.r_[ran, sum(maybe_idle[name] for name in classes)]

    less = {name: most(*classes) for name, classes in _GROUPS.items()}
    sums = Sums.total(
        **less,
        more_compute=most(*_OTHERS),
        more_idle=most(*_OTHERS)[len(row) :],
        more_exposed=evidence.derived(maybe_polling).total,
    )
    if not len(rank):
        return Doubt(sums, *[np.broadcast_to(0.0, len(exposure.weight))] * 2)

    def of_operations(ns: np.ndarray, *classes: str) -> np.ndarray:
        """Nothing tells which calls it was, so a rank's operations share its doubt evenly."""
        length, time = evidence.trace.ranks["rank"].max() + 1, evidence.derived(by_phase)
        whole = np.bincount(time["rank"], sum(time[name] for name in classes), length)
        share = np.minimum(np.bincount(rank, most(*classes), length) / np.maximum(whole, 1), 1)
        return ns * share[evidence.operations.rank]

    paid_ns = transfer_ns(evidence) + exposure.overhead_ns
    return Doubt(
        sums, of_operations(exposure.waiting_ns, "waiting"), of_operations(paid_ns, "transfer", "overhead")
    )


def bounds_seconds(doubts: Sums, time: Sums, ranks: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Summary.bounds_seconds, given the account."""
    ns, doubtful = time.totals(), doubts.totals()
    ns["exposed"] = sum(ns[name] for name in EXPOSED_CLASSES)
    # With no record of its threads, a rank's time outside MPI may be compute, idle or off the CPU.
    unknown = time["compute"][np.isin(time["rank"], ranks["rank"][ranks["threads"] == "none"])].sum()
    less = {name: doubtful[name] for name in _GROUPS} | {"compute": unknown}
    more = {"compute": doubtful["more_compute"], "idle": doubtful["more_idle"] + unknown, "off_cpu": unknown}
    more |= dict.fromkeys((*EXPOSED_CLASSES, "exposed"), doubtful["more_exposed"])
    return {
        name: (float(max(ns[name] - less.get(name, 0), 0)) * 1e-9, float(ns[name] + more.get(name, 0)) * 1e-9)
        for name in (*CLASSES, "exposed")
    }

"""The efficiencies of the POP method. Their product is the share of the ranks' time that is their own."""

from dataclasses import dataclass

import pandas as pd

from overlaptrace.analysis.results import CLASSES, Analysis


@dataclass(frozen=True)
class Efficiency:
    load_balance: float  # mean compute / largest compute
    serialisation: float  # largest compute / the run on an ideal network
    transfer: float  # the run on an ideal network / the measured run
    parallel: float


def efficiency(analysis: Analysis, ranks: int, ideal_ns: float, measured_ns: float) -> Efficiency | None:
    """A rank's own time is its compute, and its sleep for reasons of its own. None if no rank has any."""
    own = pd.concat([analysis.compute, analysis.aside[analysis.aside["kind"] == "idle"]])
    useful = (own["end_ns"] - own["start_ns"]).groupby(own["rank"]).sum()
    if not useful.any():
        return None
    # A rank that was paused for longer than the others is taken to have gone on at its own pace.
    ns = analysis.account.groupby("rank")[[f"{name}_ns" for name in CLASSES]].sum()
    unseen, seen = ns["paused_ns"] - ns["paused_ns"].min(), ns.sum(axis=1) - ns["paused_ns"]
    useful = useful * (1 + unseen / seen.clip(lower=1)).reindex(useful.index)
    most, mean = float(useful.max()), float(useful.sum()) / ranks
    # A replay leaves out the scraps of time between spinning polls, which can take it just under the compute.
    ideal_ns = min(max(ideal_ns, most), measured_ns)
    return Efficiency(mean / most, most / ideal_ns, ideal_ns / measured_ns, mean / measured_ns)

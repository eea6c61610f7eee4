"""The efficiencies of the POP method. Their product is the share of the ranks' time that is their own."""

from dataclasses import dataclass

from overlaptrace.analysis.in_full import Analysis


@dataclass(frozen=True)
class Efficiency:
    load_balance: float  # mean compute / largest compute
    serialisation: float  # largest compute / the run on an ideal network
    transfer: float  # the run on an ideal network / the measured run
    parallel: float


def efficiency(analysis: Analysis, ranks: int, ideal_ns: float, measured_ns: float) -> Efficiency | None:
    """None if no rank has any time of its own."""
    useful = analysis.own_ns
    if not useful.any():
        return None
    # A rank that was paused for longer than the others is taken to have gone on at its own pace.
    ns = analysis.account_by_rank()
    unseen, seen = ns["paused_ns"] - ns["paused_ns"].min(), ns.sum(axis=1) - ns["paused_ns"]
    useful = useful * (1 + unseen / seen.clip(lower=1)).reindex(useful.index)
    most, mean = float(useful.max()), float(useful.sum()) / ranks
    # A replay leaves out the scraps of time between spinning polls, which can take it just under the compute.
    ideal_ns = min(max(ideal_ns, most), measured_ns)
    return Efficiency(mean / most, most / ideal_ns, ideal_ns / measured_ns, mean / measured_ns)

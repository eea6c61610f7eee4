"""The efficiencies of the POP method. Their product is the share of the ranks' time that is compute."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Efficiency:
    load_balance: float  # mean compute / largest compute
    serialisation: float  # largest compute / the run on an ideal network
    transfer: float  # the run on an ideal network / the measured run
    parallel: float


def efficiency(compute: pd.DataFrame, ranks: int, ideal_ns: float, measured_ns: float) -> Efficiency | None:
    """`compute` is Analysis.compute. None if no rank computed."""
    useful = (compute["end_ns"] - compute["start_ns"]).groupby(compute["rank"]).sum()
    if not useful.any():
        return None
    most, mean = float(useful.max()), float(useful.sum()) / ranks
    # A replay leaves out the scraps of time between spinning polls, which can take it just under the compute.
    ideal_ns = min(max(ideal_ns, most), measured_ns)
    return Efficiency(mean / most, most / ideal_ns, ideal_ns / measured_ns, mean / measured_ns)

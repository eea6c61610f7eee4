"""What recording cost the run, by the recorder's own estimate on each rank."""

from dataclasses import dataclass

import pandas as pd

from overlaptrace.trace import NONE


@dataclass(frozen=True)
class RecorderOverhead:
    seconds: float  # summed over ranks
    share: float  # of their time from MPI_Init to MPI_Finalize


def recorder_overhead(ranks: pd.DataFrame) -> RecorderOverhead | None:
    """From rows of Trace.ranks. None if any has no estimate, as when it was imported or never finalized."""
    run_ns = (ranks["end_ns"] - ranks["start_ns"]).to_numpy(float).sum()
    if run_ns <= 0 or (ranks["overhead_ns"] == NONE).any():
        return None
    spent_ns = ranks["overhead_ns"].to_numpy(float).sum()
    # Threads spend their time side by side, so the sum can pass the length of the run.
    return RecorderOverhead(float(spent_ns * 1e-9), float(min(spent_ns / run_ns, 1)))

"""A run's phases: set-up before the first step, the steps, and output after the last."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.loops import Steps
from overlaptrace.arrays.intervals import Axis, count_up_to
from overlaptrace.trace import Trace
from overlaptrace.trace.window import FOREVER, Window

# A run without steps is all in the last of these.
PHASES = ("set-up", "steps", "output", "run")
STEPS = PHASES.index("steps")


def phase_edges(trace: Trace, steps: Steps) -> np.ndarray:
    """For each row of Trace.ranks: when each phase begins, and when the last ends."""
    edges = np.full((len(trace.ranks), len(PHASES) + 1), -FOREVER)
    edges[:, -1] = FOREVER
    if steps.count:
        own = steps.table.groupby("rank").agg(first=("start_ns", "min"), last=("end_ns", "max"))
        # A rank with no steps of its own goes by the others'.
        own = own.reindex(trace.ranks["rank"]).fillna(
            {"first": own["first"].min(), "last": own["last"].max()}
        )
        edges[:, 1:3], edges[:, 3] = own.to_numpy(np.int64), FOREVER
    return edges


@dataclass(frozen=True)
class Phases:
    edges: np.ndarray  # those of `phase_edges`, on the axis
    own_edges: np.ndarray  # within the time that the window answers for

    @staticmethod
    def of(window: Window, axis: Axis, edges_ns: np.ndarray) -> "Phases":
        rank = window.trace.arrays.ranks.rank[:, None]
        return Phases(axis.at(rank, edges_ns), axis.at(rank, edges_ns.clip(window.start_ns, window.end_ns)))

    def at(self, time: np.ndarray) -> np.ndarray:
        """The position in PHASES of each time on the axis."""
        begun = count_up_to(self.edges[:, :-1], time)
        return begun.astype(np.int8) - 1 & len(PHASES) - 1  # the remainder, as there are four

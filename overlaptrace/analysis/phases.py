"""A run's phases: set-up before the first step, the steps, and output after the last."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from overlaptrace.analysis.intervals import Axis, Intervals
from overlaptrace.analysis.loops import Steps
from overlaptrace.team import Team
from overlaptrace.team.statistics import largest, total, totals
from overlaptrace.trace import Trace

# A run without steps is all in the last of these.
PHASES = ("set-up", "steps", "output", "run")
STEPS = PHASES.index("steps")
# Steps that take less than this share of the run do not stand for it.
LEAST_PHASE_SHARE = 0.05


@dataclass(frozen=True)
class Phases:
    edges: np.ndarray  # on the axis; for each row of Trace.ranks, where each phase begins and the last ends

    def at(self, time: np.ndarray) -> np.ndarray:
        """The position in PHASES of each time on the axis."""
        return ((np.searchsorted(self.edges[:, :-1].ravel(), time, side="right") - 1) % len(PHASES)).astype(
            np.int8
        )

    def steps_ns(self, team: Team, run: Intervals) -> float:
        """How much of the run lies in the steps, over all ranks."""
        return total(team, run.within(self.edges[:, STEPS], self.edges[:, STEPS + 1]))[0]

    def costs(self, team: Team, time: np.ndarray, cost_ns: np.ndarray) -> np.ndarray:
        """For each of PHASES, given when on the axis each part was paid."""
        return totals(team, self.at(time), len(PHASES), cost_ns)[0]

    def of_cost(self, team: Team, time: np.ndarray, cost_ns: np.ndarray) -> dict[str, Any]:
        """A Finding's phase and steps_seconds."""
        costs = self.costs(team, time, cost_ns)
        name = PHASES[int(costs.argmax())]
        return {"phase": None if name == PHASES[-1] else name, "steps_seconds": float(costs[STEPS]) * 1e-9}


def phases(team: Team, trace: Trace, axis: Axis, steps: Steps) -> Phases:
    rank = trace.ranks["rank"].to_numpy()
    origin = axis.at(rank, np.zeros(len(rank), np.int64)) // axis.span * axis.span
    end = origin + axis.span - 1
    if not steps.count:
        return Phases(np.column_stack([origin] * len(PHASES) + [end]))
    own = steps.table.groupby("rank").agg(first=("start_ns", "min"), last=("end_ns", "max"))
    # A rank with no steps of its own goes by the others'.
    of_job = {
        "first": -largest(team, -own["first"].to_numpy()),
        "last": largest(team, own["last"].to_numpy()),
    }
    own = own.reindex(rank).fillna(of_job).astype(np.int64)
    return Phases(
        np.column_stack([origin, axis.at(rank, own["first"]), axis.at(rank, own["last"]), end, end])
    )

"""Several programs over a range of latencies, and where one overtakes another."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from overlaptrace.errors import OverlaptraceError
from overlaptrace.predict.assumptions import assumptions
from overlaptrace.predict.baseline import Baseline
from overlaptrace.predict.scenario import Scenario, applied

POINTS = 13
# A run's length is a broken straight line of the latency, so a few chords find a crossing exactly.
MOST_CHORDS = 8
# Runs that differ by less than a nanosecond are level.
LEVEL_SECONDS = 1e-9


@dataclass(frozen=True)
class Crossover:
    latency_seconds: float
    # How far it moves if each replay is off by as much as it is with nothing changed.
    low_seconds: float
    high_seconds: float
    faster_below: str
    faster_above: str


@dataclass(frozen=True, eq=False)
class Sweep:
    seconds: pd.DataFrame  # a column for each trace, indexed by latency in seconds
    measured_seconds: dict[str, float]
    replayed_seconds: dict[str, float]
    crossovers: tuple[Crossover, ...]
    assumptions: tuple[str, ...]
    at_crossovers: pd.DataFrame  # as `seconds`, with a row for each crossover


def _assumptions(traces: Mapping[str, Baseline], scenario: Scenario) -> tuple[str, ...]:
    """Those that hold for only some traces carry their names."""
    holders = defaultdict(list)
    for name, base in traces.items():
        for line in assumptions(base, scenario):
            holders[line].append(name)
    lines = [
        line if len(names) == len(traces) else f"{', '.join(names)}: {line}"
        for line, names in holders.items()
    ]
    if len({len(base.graph.first) for base in traces.values()}) > 1:
        lines.append("The traces have different numbers of ranks.")
    return (*lines, "Whole runs are compared, so any difference in their compute moves the crossover.")


def sweep_latency(traces: Mapping[str, Baseline], lowest: float, highest: float, scenario: Scenario) -> Sweep:
    """Latencies are in seconds. `scenario` sets whatever else changes."""
    if not 0 <= lowest < highest:
        raise OverlaptraceError("a sweep must start at a lower latency than it ends at")

    @cache
    def length(name: str, latency: float) -> float:
        base = traces[name]
        return (
            base.length_ns(applied(base.graph, base.fitted.model, replace(scenario, latency_seconds=latency)))
            * 1e-9
        )

    def lengths(latencies: list[float]) -> pd.DataFrame:
        return pd.DataFrame({name: [length(name, at) for at in latencies] for name in traces}, latencies)

    def fastest(latency: float) -> str:
        return min(traces, key=lambda name: round(length(name, latency) / LEVEL_SECONDS))

    def crossings(left: float, right: float, below: str, above: str) -> list[Crossover]:
        def lead(latency: float) -> float:
            return length(above, latency) - length(below, latency)

        low, high = left, right
        for _ in range(MOST_CHORDS):
            slope = (lead(high) - lead(low)) / (high - low)
            at = float(np.clip(low - lead(low) / slope, low, high))
            if abs(lead(at)) < LEVEL_SECONDS:
                break
            low, high = (at, high) if lead(at) > 0 else (low, at)
        third = fastest(at)
        if length(third, at) < min(length(below, at), length(above, at)) - LEVEL_SECONDS:
            return crossings(left, at, below, third) + crossings(at, right, third, above)
        doubt = sum(abs(traces[name].replayed_ns - traces[name].measured_ns) for name in (below, above))
        shift = doubt * 1e-9 / abs(slope)
        return [Crossover(at, max(at - shift, 0.0), at + shift, below, above)]

    latencies = np.geomspace(lowest or highest / 10**4, highest, POINTS).tolist()
    latencies = [lowest, *latencies[1:-1], highest]
    found = []
    for left, right in pairwise(latencies):
        if fastest(left) != fastest(right):
            found += crossings(left, right, fastest(left), fastest(right))
    return Sweep(
        seconds=lengths(latencies),
        measured_seconds={name: base.measured_ns * 1e-9 for name, base in traces.items()},
        replayed_seconds={name: base.replayed_ns * 1e-9 for name, base in traces.items()},
        crossovers=tuple(found),
        assumptions=_assumptions(traces, replace(scenario, latency_seconds=lowest)),
        at_crossovers=lengths([crossover.latency_seconds for crossover in found]),
    )

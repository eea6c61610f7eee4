"""Links that were measured apart from the program's own traffic: by `run --calibrate`, or by a probe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd

from overlaptrace.trace import Trace

CALIBRATION, PROBE, OWN_MESSAGES, ASSUMED, GIVEN = "calibration", "probe", "trace", "assumed", "given"
WIRE = "wire"
# The sources of a rate that does not come from fitting the replay.
MEASURED_RATES = (CALIBRATION, PROBE, WIRE)
# Smaller messages say more about latency and bursts than about the rate.
SMALLEST_FOR_RATE = 256 << 10


class Probe(Protocol):
    """What is used of a saved probe."""

    @property
    def links(self) -> Sequence[Any]:
        """Each has `scope`, `bytes`, `one_way_seconds` and `exchange_seconds`."""

    @property
    def eager_limits(self) -> Sequence[Any]:
        """Each has `scope`, `bytes` and `at_least`."""


@dataclass(frozen=True)
class Measured:
    """Each maps a scope to its value, where there is one."""

    source: str = OWN_MESSAGES
    latency_ns: dict[str, float] = field(default_factory=dict)
    ns_per_byte: dict[str, float] = field(default_factory=dict)
    eager_limits: dict[str, int] = field(default_factory=dict)


def _from_times(source: str, times: pd.DataFrame, eager_limits: dict[str, int]) -> Measured:
    """`times` has scope, bytes, one_way_ns and exchange_ns."""
    measured = Measured(source, eager_limits=eager_limits)
    for scope, rows in times.groupby("scope", observed=True):
        measured.latency_ns[str(scope)] = latency = float(rows["one_way_ns"].min())
        largest = rows.loc[rows["bytes"].idxmax()]
        if largest["bytes"] >= SMALLEST_FOR_RATE and largest["exchange_ns"] > latency:
            measured.ns_per_byte[str(scope)] = float((largest["exchange_ns"] - latency) / largest["bytes"])
    return measured


def measured_links(trace: Trace, probe: Probe | None) -> Measured:
    """A probe is asked for by name, so it goes before a calibration."""
    if probe is not None:
        rows = [(r.scope, r.bytes, r.one_way_seconds * 1e9, r.exchange_seconds * 1e9) for r in probe.links]
        times = pd.DataFrame(rows, columns=["scope", "bytes", "one_way_ns", "exchange_ns"])
        limits = {row.scope: 2**62 if row.at_least else row.bytes for row in probe.eager_limits}
        return _from_times(PROBE, times, limits)
    if len(trace.links):
        return _from_times(CALIBRATION, trace.links.assign(one_way_ns=trace.links["exchange_ns"]), {})
    return Measured()

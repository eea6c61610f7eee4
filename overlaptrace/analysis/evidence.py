"""What one window of a trace shows: all that figures and findings are drawn from, stage upon stage."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis import thresholds
from overlaptrace.analysis.activity import Activity, activity
from overlaptrace.analysis.copies import Copies, link_copies
from overlaptrace.analysis.device_landings import with_device_copies
from overlaptrace.analysis.exposure import Exposure, exposure
from overlaptrace.analysis.landings import Landings, landings
from overlaptrace.analysis.library import Library, library
from overlaptrace.analysis.lifetimes import Lifetimes, lifetimes
from overlaptrace.analysis.links import between_hosts
from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.movement import Movement, movement
from overlaptrace.analysis.peers import peers
from overlaptrace.analysis.phases import Phases, phase_edges
from overlaptrace.analysis.places import Places, places
from overlaptrace.analysis.stalls import Stalls, stalls
from overlaptrace.analysis.starved_peers import starved_until
from overlaptrace.analysis.thresholds import LARGE_BYTES
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.arrays import Arrays, TraceArrays
from overlaptrace.trace.window import Window

BASES = ("observed", "calibrated", "inferred")
OBSERVED, CALIBRATED, INFERRED = map(np.int8, range(3))
T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """What a window needs to know of the whole run."""

    steps: Steps
    phase_edges: np.ndarray
    places: Places
    library: Library
    device_spans: pd.DataFrame  # rank, device, start_ns and end_ns: from each GPU's first work to its last
    windows: int

    @staticmethod
    def of(trace: Trace, steps: Steps, device_spans: pd.DataFrame, windows: int = 1) -> "Context":
        return Context(steps, phase_edges(trace, steps), places(trace), library(trace), device_spans, windows)


def owning_ns(operations: Arrays) -> np.ndarray:
    """An operation is the window's in which it ends. One whose end no record names goes by its post."""
    by_post = operations.has("kind", "put", "get", "io") | (operations.complete_call == NONE)
    return np.where(by_post, operations.post_ns, operations.complete_ns)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Its arrays cover the margins too. Only what is `owned`, or lies in `counted`, goes into a sum."""

    window: Window
    context: Context
    activity: Activity
    lifetimes: Lifetimes
    landed: Landings
    stalls: Stalls
    exposure: Exposure
    movement: Movement
    copies: Copies
    basis: np.ndarray  # for each operation, a position in BASES
    _derived: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def trace(self) -> Trace:
        return self.window.trace

    @property
    def arrays(self) -> TraceArrays:
        return self.trace.arrays

    @property
    def calls(self) -> Arrays:
        return self.arrays.calls

    @property
    def operations(self) -> Arrays:
        return self.arrays.operations

    @property
    def places(self) -> Places:
        return self.context.places

    @property
    def library(self) -> Library:
        return self.context.library

    def derived(self, stage: Callable[["Evidence"], T]) -> T:
        """The result of a later stage, which is worked out once."""
        if stage not in self._derived:
            self._derived[stage] = stage(self)
        return self._derived[stage]

    def run(self, kernel: str, /, **arguments: Any) -> dict[str, Any]:
        """As native.run, for a kernel that may read any table of evidence.h too."""
        tables = {"thresholds": thresholds, "calls": self.calls, "operations": self.operations}
        return native.run(kernel, **tables | vars(self) | arguments)

    @cached_property
    def _sites(self) -> np.ndarray:
        return np.hstack((self.calls.site, np.int32(NONE)))

    def site_row(self, call: np.ndarray) -> np.ndarray:
        """The row of Trace.sites of each call, or NONE."""
        return self._sites.take(call)

    def place_of(self, call: np.ndarray) -> np.ndarray:
        """The position in `places` of each call."""
        return self.places.of_site.take(self.site_row(call))

    def last_call_of(self, rows: np.ndarray) -> np.ndarray:
        """For these operations: the call that completed each, or else the one that posted it."""
        call = self.operations.complete_call[rows]
        return np.where(call != NONE, call, self.operations.post_call[rows])

    def has_role(self, call: np.ndarray, role: str) -> np.ndarray:
        """False for NONE."""
        return np.hstack((self.calls.has("role", role), False)).take(call)

    def sent(self, rows: np.ndarray) -> np.ndarray:
        """When the message of each of these matched receives or probes was sent, on its own rank's axis."""
        call = self.lifetimes.ready_call[self.operations.partner[rows]]
        return self.lifetimes.post[rows] - self.operations.post_ns[rows] + self.calls.start_ns[call]

    @cached_property
    def post_place(self) -> np.ndarray:
        return self.place_of(self.operations.post_call)

    @cached_property
    def large_request(self) -> np.ndarray:
        own, finished = self.lifetimes, self.operations.has("state", "complete")
        return own.communicates & own.nonblocking & finished & (own.size >= LARGE_BYTES)

    @cached_property
    def owned(self) -> np.ndarray:
        return self.window.holds(owning_ns(self.operations))

    @cached_property
    def phases(self) -> Phases:
        return Phases.of(self.window, self.activity.axis, self.context.phase_edges)

    @cached_property
    def core(self) -> Intervals:
        """The time that the window answers for, on the axis."""
        return Intervals.union(self.phases.own_edges[:, 0], self.phases.own_edges[:, -1])

    @cached_property
    def counted(self) -> Intervals:
        """The part of the run that lies in that."""
        return self.activity.run & self.core


def _basis(trace: Trace, own: Lifetimes, landed: Landings) -> np.ndarray:
    basis = INFERRED - (landed.observed | own.of_partner(landed.observed)) * (INFERRED - OBSERVED)
    if link := between_hosts(trace):
        basis[own.inter_node] = CALIBRATED if link.is_calibrated else OBSERVED
    return basis


def gather(window: Window, context: Context) -> Evidence:
    trace, others = window.trace, peers(window.trace)
    doing = activity(trace, context.steps, others.delay_ns)
    own = lifetimes(window, doing, others)
    copies = link_copies(trace, doing, own)
    landed = with_device_copies(landings(trace, doing), trace, doing, copies.deliveries)
    stalled = stalls(trace, doing, own)
    exposed = exposure(trace, doing, own, landed.moved_data, starved_until(trace, doing, own), stalled)
    moved = movement(trace, doing, own, landed, exposed, stalled)
    return Evidence(
        window, context, doing, own, landed, stalled, exposed, moved, copies, _basis(trace, own, landed)
    )

"""Everything that the metrics and findings are drawn from, each stage built on those before it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from overlaptrace.analysis.activity import Activity, activity
from overlaptrace.analysis.copies import Copies, link_copies
from overlaptrace.analysis.device_sightings import with_device_copies
from overlaptrace.analysis.exposure import Exposure, exposure
from overlaptrace.analysis.library import Library, library
from overlaptrace.analysis.lifetimes import LARGE_BYTES, Lifetimes, lifetimes
from overlaptrace.analysis.movement import Movement, movement
from overlaptrace.analysis.sightings import Sightings, sightings
from overlaptrace.trace import Trace

UNKNOWN_PLACE = "unknown place"


@dataclass(frozen=True, eq=False)
class Evidence:
    trace: Trace
    library: Library
    activity: Activity
    life: Lifetimes
    seen: Sightings
    exposure: Exposure
    movement: Movement
    copies: Copies

    def column(self, name: str) -> np.ndarray:
        return self.trace.operations[name].to_numpy()

    @cached_property
    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        labels, codes = np.unique(
            np.array([*self.trace.sites["label"], UNKNOWN_PLACE], object), return_inverse=True
        )
        return labels, np.r_[codes[self.trace.calls["site"].to_numpy()], codes[-1]]

    @property
    def labels(self) -> np.ndarray:
        """Each distinct site label."""
        return self._labels[0]

    def site_of(self, call: np.ndarray) -> np.ndarray:
        """The position in `labels` of each call's site."""
        return self._labels[1][call]

    @cached_property
    def large_request(self) -> np.ndarray:
        finished = (self.trace.operations["state"] == "complete").to_numpy()
        return self.life.communicates & self.life.nonblocking & finished & (self.life.size >= LARGE_BYTES)

    @cached_property
    def basis(self) -> np.ndarray:
        """For each operation, a position in BASES."""
        observed = self.seen.observed | self.life.of_partner(self.seen.observed, False)
        calibrated = ~np.isnan(self.movement.link_ns) & self.life.inter_node
        return np.where(calibrated, CALIBRATED, np.where(observed, OBSERVED, INFERRED))


BASES = ("observed", "calibrated", "inferred")
OBSERVED, CALIBRATED, INFERRED = range(3)


def prevailing_basis(basis: np.ndarray, weight: np.ndarray) -> str:
    """The basis of most of the weight."""
    return BASES[int(np.bincount(basis, weight + 1e-9, len(BASES)).argmax())]


def gather(trace: Trace) -> Evidence:
    doing = activity(trace)
    life = lifetimes(trace, doing)
    copies = link_copies(trace, doing, life)
    seen = with_device_copies(sightings(trace, doing), trace, doing, copies.deliveries)
    exposed = exposure(trace, doing, life, seen.moved_data)
    return Evidence(
        trace, library(trace), doing, life, seen, exposed, movement(trace, doing, life, seen, exposed), copies
    )

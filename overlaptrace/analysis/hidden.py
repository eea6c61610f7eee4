"""How much communication time was hidden, with a low and a high bound.

Each operation gets the time that it would take alone. Operations that are in flight together form an
episode, whose time is that of its busier direction. What the rank did not pay of that was hidden, as far as
it had compute to hide it behind. docs/metrics.md gives the reasoning for each case.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from overlaptrace.analysis import unseen_ends, wire
from overlaptrace.analysis.alone import HIGH, UNBOUNDED, time_alone_ns
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.thresholds import KERNEL_TCP, LARGE_BYTES
from overlaptrace.analysis.unseen_polls import was_polled
from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.intervals import Claims


@dataclass(frozen=True)
class Hidden:
    """A value for each operation, in nanoseconds."""

    bounds_ns: np.ndarray  # three rows: LOW, BEST, HIGH
    # Its share of the time with any operation outstanding, and of the compute in that time.
    outstanding_ns: np.ndarray
    outstanding_compute_ns: np.ndarray


def _kept_shares(evidence: Evidence, bounds_ns: np.ndarray, episodes: Columns) -> np.ndarray:
    """On a measured link an episode can take longer than it would alone, which offsets what others hid.

    Three rows, with the share of its hidden time that each episode keeps: that of its place.
    """
    is_measured, place = episodes["is_measured"], evidence.post_place[episodes["first_row"]]
    known = np.nan_to_num(bounds_ns)
    columns = (*known, *known.clip(0), *np.isnan(bounds_ns))
    net, gross, unknown = np.split(
        np.array([np.bincount(place, values * is_measured) for values in columns]), 3
    )
    kept = np.where(unknown, np.nan, np.maximum(net, 0) / np.maximum(gross, 1))
    return np.where(is_measured, kept[:, place], 1)


def _time_of(share: np.ndarray, episodes: Columns) -> np.ndarray:
    """The most that this share of each episode's bytes took."""
    # On a link of unknown rate, they took as long for each byte as those that were paid for.
    by_paid = np.where(share < 1, episodes["paid_ns"] * share / np.maximum(1 - share, 1e-9), UNBOUNDED)
    return np.where(episodes["is_measured"], episodes["most_ns"] * share + episodes["latency_ns"], by_paid)


def _less_kernel_work(
    low: np.ndarray, best: np.ndarray, size: np.ndarray, episodes: Columns
) -> tuple[np.ndarray, np.ndarray]:
    """TCP's work on `size` bytes may have run on the rank's own core, where it looks like compute."""
    paid = episodes["paid_ns"]
    kernel = np.minimum(size / KERNEL_TCP, paid)
    # The low bound's share is what it would be if that had been paid in a call.
    low = np.maximum((low - kernel) * (paid + 1) / (paid + kernel + 1), np.minimum(episodes["least_ns"], low))
    return low, np.maximum(best - kernel / 2, low)


def _halfway(low: np.ndarray, high: np.ndarray, paid: np.ndarray) -> np.ndarray:
    """The hidden time whose share lies halfway between those of these two."""
    return 2 * (low + paid) * (high + paid) / np.maximum(low + high + 2 * paid, 1e-9) - paid


def _bounds_ns(evidence: Evidence) -> np.ndarray:
    own, (alone_ns, latency_ns) = evidence.lifetimes, evidence.derived(time_alone_ns)
    given = {"compute": evidence.activity.compute, "alone_ns": alone_ns, "latency_ns": latency_ns}
    given |= {"is_measured": own.inter_node & (alone_ns[HIGH] < UNBOUNDED)}
    shared, moving = np.zeros((3, len(own.size))), own.communicates & (own.ready < own.complete)
    # A lasting request would chain all that it outlasts into one episode.
    for is_lasting, crosses in product((False, True), repeat=2):
        if not (wanted := moving & (own.is_lasting == is_lasting) & (own.inter_node == crosses)).any():
            continue
        members, episodes = evidence.run("find_episodes", wanted=wanted, **given).values()
        bounds = np.array([episodes[name] for name in ("low_ns", "best_ns", "high_ns")])
        if crosses:
            beside, share = wire.bytes_beside_work(evidence, members, episodes)
            bounds = np.minimum(bounds, _time_of(share, episodes))
        if episodes["is_measured"].any():
            bounds *= _kept_shares(evidence, bounds, episodes)
        low, best, high = np.minimum(np.maximum(bounds, episodes["least_ns"]), episodes["room_ns"])
        best = np.clip(np.where(np.isnan(best), _halfway(low, high, episodes["paid_ns"]), best), low, high)
        if crosses and len(evidence.trace.wire):
            low, best = _less_kernel_work(low, best, beside, episodes)
        for of_operations, of_episodes in zip(shared, (low, best, high), strict=True):
            of_operations[members["row"]] = of_episodes.take(members["episode"]) * members["claim"]
    return shared


def hidden(evidence: Evidence) -> Hidden:
    own, activity = evidence.lifetimes, evidence.activity
    # A small request that listens for a message all run long, or lies forgotten, is nobody's idea of overlap.
    is_small = own.size < LARGE_BYTES
    start = np.where(own.is_receive & own.nonblocking & is_small, own.ready, own.post)
    np.maximum(start, own.last_call, out=start, where=own.is_lasting & is_small)
    owner, weight = np.arange(len(start), dtype=np.int32), evidence.exposure.weight * own.communicates
    outstanding = Claims(len(start), owner, start, own.complete, weight)
    outstanding_ns, none = outstanding.share(activity.recorded), np.zeros((3, len(start)))
    # A program with only blocking calls needs none of the rest.
    if not (compute := outstanding.held & activity.compute).total:
        return Hidden(unseen_ends.widened(evidence, none), outstanding_ns, none[0])
    bounds_ns = _bounds_ns(evidence)
    if evidence.trace.lacks_failed_polls:
        bounds_ns[:HIGH, was_polled(evidence)] = 0
    return Hidden(unseen_ends.widened(evidence, bounds_ns), outstanding_ns, outstanding.share(compute))

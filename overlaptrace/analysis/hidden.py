"""How much communication time was hidden, with a low and a high bound.

Each operation gets the time that it would take alone. Operations that are in flight together form an
episode, whose time is that of its busier direction. What the rank did not pay of that was hidden, as far as
it had compute to hide it behind. docs/metrics.md gives the reasoning for each case.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis import links
from overlaptrace.analysis.evidence import CALIBRATED, Evidence
from overlaptrace.analysis.intervals import Claims, clusters
from overlaptrace.analysis.lifetimes import LARGE_BYTES, latest_in_group
from overlaptrace.trace import NONE

LOW, BEST, HIGH = range(3)
# How far a link's time in the run may stray from its calibration.
CALIBRATION_TOLERANCE = 0.15
UNBOUNDED = 1e18


@dataclass(frozen=True)
class Hidden:
    """A value for each operation, in nanoseconds."""

    bounds_ns: np.ndarray  # three rows: LOW, BEST, HIGH
    # Its share of the time with any operation outstanding, and of the compute in that time.
    outstanding_ns: np.ndarray
    outstanding_compute_ns: np.ndarray


def _copy_ns(evidence: Evidence) -> np.ndarray:
    """For a copy that no call of either rank made."""
    volume, link = evidence.movement.volume, evidence.movement.link_ns
    low, high = volume / links.FASTEST_COPY, volume / links.SLOWEST_COPY
    unmeasured = np.array([low, np.sqrt(low * high), high])
    # The state of the caches moves a copy's time by a factor of two either way.
    return np.where(np.isnan(link), unmeasured, np.array([link / 2, link, link * 2]))


def _moved_elsewhere(evidence: Evidence, paid_ns: np.ndarray) -> np.ndarray:
    """Whether an unobserved transfer may have run outside the ranks' calls, given what they paid in all."""
    too_cheap = paid_ns < evidence.movement.volume / links.FASTEST_COPY
    return (evidence.life.size >= LARGE_BYTES) & (evidence.library.has_progress_thread | too_cheap)


def _messages_on_one_host(evidence: Evidence) -> np.ndarray:
    life, seen, moved = evidence.life, evidence.seen, evidence.movement
    copy = _copy_ns(evidence)
    unseen = ~seen.observed & _moved_elsewhere(evidence, moved.paid_ns + life.of_partner(moved.paid_ns))
    alone = moved.paid_ns + np.where(seen.observed, seen.between_calls, unseen) * copy
    alone[LOW] = np.where(unseen, np.maximum(moved.paid_ns, moved.volume / links.FASTEST_COPY), alone[LOW])

    # A send takes as long as its receive does, unless the receiver was only held up by the sender.
    sends = np.flatnonzero(life.is_send & (life.partner != NONE))
    receives = life.partner[sends]
    received_early = (
        evidence.column("complete_ns")[receives]
        <= (evidence.column("complete_ns") - (life.complete - life.last_call))[sends]
    )
    landed_early = received_early | (seen.observed & (seen.between_calls > 0.5))[receives]
    of_send = np.minimum(alone[:, receives], copy[HIGH, sends])
    of_send *= moved.peer_stalled_ns[sends] == 0
    of_send[LOW] *= landed_early & (life.size[sends] >= LARGE_BYTES)
    of_send[BEST] *= landed_early | moved.polled[sends]
    # Alone, a receive would also sit through the copy that the sender makes when it posts.
    alone[HIGH, receives] += moved.paid_in_posts_ns[sends] * (
        moved.paid_in_posts_ns[receives] < moved.paid_ns[receives] / 2
    )
    alone[:, sends] = of_send
    return alone


def _collectives_on_one_host(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """A collective takes as long as its busiest rank, unless this one held that rank up."""
    life, paid = evidence.life, evidence.movement.paid_ns[rows]
    number, complete = evidence.column("collective")[rows], evidence.column("complete_ns")[rows]
    order = np.lexsort((complete, number))
    most_so_far = np.empty(len(rows))
    most_so_far[order] = pd.Series(paid[order]).groupby(number[order]).cummax()
    most = pd.Series(paid).groupby(number).transform("max").to_numpy()
    done_before = latest_in_group(number, complete, complete - (life.complete - life.last_call)[rows])
    best = np.where(done_before != NONE, most_so_far[done_before], 0)

    copy = _copy_ns(evidence)[:, rows]
    alone = np.minimum(np.array([np.zeros(len(rows)), best, most]), copy[HIGH])
    everyone = np.zeros(len(life.size))
    everyone[rows] = most
    return np.where(_moved_elsewhere(evidence, everyone)[rows], np.maximum(alone, copy), alone)


def _between_hosts(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The time on the link, and the latency that an episode pays once."""
    trace, life, moved = evidence.trace, evidence.life, evidence.movement
    hosts = links.hosts_spanned(trace)
    rounds = np.where(life.is_collective, np.ceil(np.log2(np.maximum(hosts, 2))), 1)
    latency = links.calibrated_ns(trace, life, np.zeros(len(hosts)))
    wire = moved.link_ns - latency
    # Calibration has one rank a host on the link, and a collective may not use the best algorithm.
    sharing = max(Counter(filter(None, trace.hosts)).values(), default=1)
    measured = np.array(
        [wire * (1 - CALIBRATION_TOLERANCE), wire, wire * (1 + CALIBRATION_TOLERANCE) * sharing * rounds]
    )
    least = moved.volume / links.FASTEST_COPY * ~life.is_send
    unmeasured = np.array([least, np.full(len(hosts), np.nan), np.full(len(hosts), UNBOUNDED)])
    return np.where(np.isnan(wire), unmeasured, measured), np.nan_to_num(latency * rounds) * life.inter_node


def _alone_ns(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Three rows of times, with NaN for no best estimate, and latencies."""
    life = evidence.life
    alone = _messages_on_one_host(evidence)
    collectives = np.flatnonzero(life.is_collective)
    alone[:, collectives] = _collectives_on_one_host(evidence, collectives)
    between, latency = _between_hosts(evidence)
    alone = np.where(life.inter_node, between, alone)
    peer_unknown = (life.is_send | life.is_receive) & (life.partner == NONE)
    alone[:, peer_unknown] = np.array([[0], [np.nan], [UNBOUNDED]])
    return alone, latency


def _episodes(evidence: Evidence, rows: np.ndarray, alone: np.ndarray, latency: np.ndarray) -> np.ndarray:
    life, exposure = evidence.life, evidence.exposure
    # A send whose Wait comes long after its message was received hides nothing in between.
    complete_ns = evidence.column("complete_ns")
    overstay = np.where(
        life.is_send, np.maximum(complete_ns - life.of_partner(complete_ns, np.iinfo(np.int64).max), 0), 0
    )
    start = np.where(life.is_send, life.post, life.ready)
    end = np.maximum(life.complete - overstay, start + 1)
    rows = rows[np.argsort(start[rows], kind="stable")]
    episode = clusters(start[rows], end[rows])
    first = np.flatnonzero(np.diff(episode, prepend=-1))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(episode, values[rows])

    room = evidence.activity.compute.within(start[rows][first], np.maximum.reduceat(end[rows], first))
    paid = total(exposure.transfer_ns + exposure.overhead_ns)
    outward = life.is_send | (evidence.trace.operations["kind"] == "put").to_numpy()
    bounds = np.empty((3, len(first)))
    for bound, time in enumerate(alone):
        both_ways = total(np.where(life.is_collective, time, 0))
        one_way = np.maximum(
            *(total(np.where(side & ~life.is_collective, time, 0)) for side in (outward, ~outward))
        )
        bounds[bound] = both_ways + one_way + np.maximum.reduceat(latency[rows], first) - paid
    # On a measured link an episode can take longer than it would alone, which offsets what others hid.
    is_measured = total(evidence.basis != CALIBRATED) == 0
    site = evidence.site_of(evidence.column("post_call")[rows][first])
    bounds = np.minimum(bounds, room)
    for time in bounds:
        net, gross = (
            np.bincount(site, np.where(is_measured, part, 0)) for part in (time, np.maximum(time, 0))
        )
        time[is_measured] *= (np.maximum(net, 0) / np.maximum(gross, 1))[site[is_measured]]
    bounds = np.minimum(np.maximum(bounds, total(exposure.beside_compute_ns)), room)
    bounds[BEST] = np.where(np.isnan(bounds[BEST]), (bounds[LOW] + bounds[HIGH]) / 2, bounds[BEST])
    bounds[BEST] = np.clip(bounds[BEST], bounds[LOW], bounds[HIGH])

    claim = np.zeros(len(life.size))
    claim[rows] = exposure.weight[rows] * (evidence.activity.compute.within(start[rows], end[rows]) > 0)
    shared = np.zeros((3, len(life.size)))
    shared[:, rows] = bounds[:, episode] * claim[rows] / np.maximum(total(claim), 1)[episode]
    return shared


def hidden(evidence: Evidence) -> Hidden:
    life, activity = evidence.life, evidence.activity
    alone, latency = _alone_ns(evidence)
    bounds = np.zeros((3, len(life.size)))
    for scope in (life.inter_node, ~life.inter_node):
        if len(rows := np.flatnonzero(life.communicates & scope & (life.ready < life.complete))):
            bounds += _episodes(evidence, rows, alone, latency)
    rows = np.flatnonzero(life.communicates)
    # A small receive that listens for a message all run long is nobody's idea of overlap.
    start = np.where(life.is_receive & life.nonblocking & (life.size < LARGE_BYTES), life.ready, life.post)
    outstanding = Claims(
        len(life.size), rows, start[rows], life.complete[rows], evidence.exposure.weight[rows]
    )
    return Hidden(bounds, outstanding.share(activity.run), outstanding.share(activity.compute))

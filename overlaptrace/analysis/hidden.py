"""How much communication time was hidden, with a low and a high bound.

Each operation gets the time that it would take alone. Operations that are in flight together form an
episode, whose time is that of its busier direction. What the rank did not pay of that was hidden, as far as
it had compute to hide it behind. docs/metrics.md gives the reasoning for each case.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis import links
from overlaptrace.analysis.evidence import CALIBRATED, Evidence
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.analysis.thresholds import CALIBRATION_TOLERANCE, FASTEST_COPY, LARGE_BYTES, SLOWEST_COPY
from overlaptrace.arrays import flags_at, order_within, running_maximum, starts_run
from overlaptrace.arrays.intervals import Claims, clusters
from overlaptrace.trace import NONE

LOW, BEST, HIGH = range(3)
UNBOUNDED = 1e18


@dataclass(frozen=True)
class Hidden:
    """A value for each operation, in nanoseconds."""

    bounds_ns: np.ndarray  # three rows: LOW, BEST, HIGH
    # Its share of the time with any operation outstanding, and of the compute in that time.
    outstanding_ns: np.ndarray
    outstanding_compute_ns: np.ndarray


@dataclass(frozen=True)
class _Episodes:
    rows: np.ndarray  # of the operations, in order of episode
    episode: np.ndarray  # of each of those
    claim: np.ndarray  # its part of its episode
    # For each episode.
    bounds_ns: np.ndarray  # three rows; not yet kept from being negative
    least_ns: np.ndarray
    room_ns: np.ndarray
    is_measured: np.ndarray
    site: np.ndarray


def _copy_ns(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """For a copy that no call of either rank made."""
    volume, link = evidence.movement.volume[rows], evidence.movement.link_ns[rows]
    low, high = volume / FASTEST_COPY, volume / SLOWEST_COPY
    unmeasured = np.array([low, np.sqrt(low * high), high])
    if evidence.trace.links.empty:
        return unmeasured
    # The state of the caches moves a copy's time by a factor of two either way.
    return np.where(np.isnan(link), unmeasured, np.array([link / 2, link, link * 2]))


def _moved_elsewhere(evidence: Evidence, rows: np.ndarray, paid_ns: np.ndarray) -> np.ndarray:
    """Whether an unobserved transfer may have run outside the ranks' calls, given what they paid in all."""
    too_cheap = paid_ns < evidence.movement.volume[rows] / FASTEST_COPY
    return (evidence.lifetimes.size[rows] >= LARGE_BYTES) & (evidence.library.has_progress_thread | too_cheap)


def _copies_outside_calls(evidence: Evidence, paid_by_partner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The few operations that take longer alone than was paid for them, and three rows of their times."""
    lifetimes, landed, moved = evidence.lifetimes, evidence.landed, evidence.movement
    rows = np.flatnonzero(np.where(landed.observed, landed.between_calls > 0, lifetimes.size >= LARGE_BYTES))
    paid, observed = moved.paid_ns[rows], landed.observed[rows]
    unseen = ~observed & _moved_elsewhere(evidence, rows, paid + paid_by_partner[rows])
    kept = np.flatnonzero(observed | unseen)
    rows, paid, unseen = rows[kept], paid[kept], unseen[kept]
    alone = paid + _copy_ns(evidence, rows) * np.where(unseen, 1, landed.between_calls[rows])
    alone[LOW] = np.where(unseen, np.maximum(paid, moved.volume[rows] / FASTEST_COPY), alone[LOW])
    return rows, alone


def _of_receives(evidence: Evidence, sends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_copies_outside_calls`, and three rows with the time alone of each send's receive."""
    lifetimes, paid = evidence.lifetimes, evidence.movement.paid_ns
    paid_by_partner = lifetimes.of_partner(paid)
    rows, copies = _copies_outside_calls(evidence, paid_by_partner)
    paid_by_partner = paid_by_partner[sends]
    if not len(rows):
        return rows, copies, np.broadcast_to(paid_by_partner, (3, len(sends)))

    def with_copies(times: np.ndarray) -> np.ndarray:
        alone = paid.copy()
        alone[rows] = times
        return alone

    return rows, copies, np.array([lifetimes.of_partner(with_copies(times))[sends] for times in copies])


def _messages_on_one_host(evidence: Evidence, partner_complete_ns: np.ndarray) -> np.ndarray:
    lifetimes, landed, moved = evidence.lifetimes, evidence.landed, evidence.movement
    sends = np.flatnonzero(lifetimes.is_send & (lifetimes.partner != NONE) & ~lifetimes.inter_node)
    landed_early = lifetimes.of_partner(landed.observed & (landed.between_calls > 0.5), False)[sends]
    landed_early |= (
        partner_complete_ns <= evidence.column("complete_ns") - (lifetimes.complete - lifetimes.last_call)
    )[sends]
    rows, copies, of_sends = _of_receives(evidence, sends)
    senders_copy = lifetimes.of_partner(moved.paid_in_posts_ns)

    alone = np.tile(moved.paid_ns, (3, 1))
    alone[:, rows] = copies
    # Alone, a receive would also sit through the copy that the sender makes when it posts.
    alone[HIGH] += senders_copy * (lifetimes.is_receive & (moved.paid_in_posts_ns < moved.paid_ns / 2))
    # A send takes as long as its receive does, unless the receiver was only held up by the sender.
    link_ns = moved.link_ns[sends]
    longest_copy = np.where(np.isnan(link_ns), moved.volume[sends] / SLOWEST_COPY, link_ns * 2)
    of_sends = np.minimum(of_sends, longest_copy * (moved.peer_stalled_ns[sends] == 0))
    alone[LOW, sends] = of_sends[LOW] * (landed_early & (lifetimes.size[sends] >= LARGE_BYTES))
    alone[BEST, sends] = of_sends[BEST] * (landed_early | moved.polled[sends])
    alone[HIGH, sends] = of_sends[HIGH]
    return alone


def _most_paid(
    number: np.ndarray, complete: np.ndarray, last_call: np.ndarray, paid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By a rank that had left each collective before this one's last call, and by any rank."""
    order = order_within(number, complete)
    most_so_far = np.empty(len(paid))
    most_so_far[order] = pd.Series(paid[order]).groupby(number[order]).cummax()
    done_before = latest_in_group(number, complete, last_call)
    most = pd.Series(paid).groupby(number).transform("max").to_numpy()
    return np.where(done_before != NONE, most_so_far[done_before], 0), most


def _collectives_on_one_host(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """A collective takes as long as its busiest rank, unless this one held that rank up."""
    lifetimes, number, complete = (
        evidence.lifetimes,
        evidence.column("collective"),
        evidence.column("complete_ns"),
    )
    last_call_ns = complete[rows] - (lifetimes.complete[rows] - lifetimes.last_call[rows])
    best, most = _most_paid(number[rows] + 1, complete[rows], last_call_ns, evidence.movement.paid_ns[rows])
    copy = _copy_ns(evidence, rows)
    alone = np.minimum(np.array([np.zeros(len(rows)), best, most]), copy[HIGH])
    return np.where(_moved_elsewhere(evidence, rows, most), np.maximum(alone, copy), alone)


def _between_hosts(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The time on the link, and the latency that an episode pays once."""
    trace, moved = evidence.trace, evidence.movement
    rounds, latency = moved.rounds[rows], links.latency_between_hosts_ns(trace)
    if np.isnan(latency):
        least = moved.volume[rows] / FASTEST_COPY * ~evidence.lifetimes.is_send[rows]
        return np.array([least, np.full(len(rows), np.nan), np.full(len(rows), UNBOUNDED)]), np.zeros(
            len(rows)
        )
    wire = moved.link_ns[rows] - latency
    # Calibration has one rank a host on the link, and a collective may not use the best algorithm.
    sharing = np.bincount(trace.host_numbers + 1)[1:].max(initial=1)
    most = wire * (1 + CALIBRATION_TOLERANCE) * sharing * rounds
    return np.array([wire * (1 - CALIBRATION_TOLERANCE), wire, most]), latency * rounds.astype(float)


def _alone_ns(evidence: Evidence, partner_complete_ns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Three rows of times, with NaN for no best estimate, and latencies."""
    lifetimes = evidence.lifetimes
    collectives = np.flatnonzero(lifetimes.is_collective & ~lifetimes.inter_node)
    of_collectives = _collectives_on_one_host(evidence, collectives)
    alone, latency = _messages_on_one_host(evidence, partner_complete_ns), np.zeros(len(lifetimes.size))
    alone[:, collectives] = of_collectives
    crossing = np.flatnonzero(lifetimes.inter_node)
    alone[:, crossing], latency[crossing] = _between_hosts(evidence, crossing)
    # In one window of a complete trace, a peer that is absent only posted long before or after.
    if evidence.context.windows == 1 or not evidence.trace.complete:
        peer_unknown = np.flatnonzero(
            (lifetimes.is_send | lifetimes.is_receive) & (lifetimes.partner == NONE)
        )
        alone[:, peer_unknown] = np.array([[0], [np.nan], [UNBOUNDED]])
    return alone, latency


def _episodes(
    evidence: Evidence, rows: np.ndarray, overstay: np.ndarray, alone: np.ndarray, latency: np.ndarray
) -> _Episodes:
    lifetimes, exposure, compute = evidence.lifetimes, evidence.exposure, evidence.activity.compute
    start = np.where(lifetimes.is_send, lifetimes.post, lifetimes.ready)[rows]
    order = np.argsort(start, kind="stable")
    rows, start = rows[order], start[order]
    end = np.maximum(lifetimes.complete[rows] - overstay[rows], start + 1)
    episode = clusters(start, end)
    first = np.flatnonzero(starts_run(episode))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(episode, values)

    before_start, before_end = compute.before(start), compute.before(end)
    last = np.append(first, len(rows))[1:] - 1
    room = running_maximum(before_end)[last] - before_start[first]
    paid = total(exposure.transfer_ns[rows] + exposure.overhead_ns[rows] + exposure.lost_ns[rows])
    outward = (lifetimes.is_send | (evidence.trace.operations["kind"] == "put").to_numpy())[rows]
    direction = 3 * episode + np.where(lifetimes.is_collective[rows], 2, outward)
    wait = np.maximum.reduceat(latency[rows], first) if latency.any() else 0.0
    bounds = np.empty((3, len(first)))
    for bound, time in enumerate(alone):
        inwards, outwards, both_ways = np.bincount(direction, time[rows], 3 * len(first)).reshape(-1, 3).T
        bounds[bound] = both_ways + np.maximum(inwards, outwards) + wait - paid
    claim = exposure.weight[rows] * (before_end > before_start)
    return _Episodes(
        rows=rows.astype(np.int32),
        episode=episode.astype(np.int32),
        claim=claim / np.maximum(total(claim), 1)[episode],
        bounds_ns=np.minimum(bounds, room),
        least_ns=total(exposure.beside_compute_ns[rows]),
        room_ns=room,
        is_measured=~flags_at(episode.compress(evidence.basis[rows] != CALIBRATED), len(first)),
        site=evidence.post_place[rows[first]],
    )


def _episodes_by_scope(evidence: Evidence) -> tuple[_Episodes, ...]:
    lifetimes, complete_ns = evidence.lifetimes, evidence.column("complete_ns")
    partner_complete_ns = lifetimes.of_partner(complete_ns)
    alone, latency = _alone_ns(evidence, partner_complete_ns)
    # A send whose Wait comes long after its message was received hides nothing in between.
    overstay = np.maximum(complete_ns - partner_complete_ns, 0) * (
        lifetimes.is_send & (lifetimes.partner != NONE)
    )
    moving = lifetimes.communicates & (lifetimes.ready < lifetimes.complete)
    return tuple(
        _episodes(evidence, np.flatnonzero(moving & scope), overstay, alone, latency)
        for scope in (lifetimes.inter_node, ~lifetimes.inter_node)
    )


def _kept_shares(evidence: Evidence, between_hosts: _Episodes) -> np.ndarray:
    """On a measured link an episode can take longer than it would alone, which offsets what others hid.

    Three rows, with the share of its hidden time that each site keeps.
    """
    measured = between_hosts.bounds_ns[:, between_hosts.is_measured]
    site = between_hosts.site[between_hosts.is_measured]
    known = np.nan_to_num(measured)
    columns = (*known, *known.clip(0), *np.isnan(measured))
    sums = np.array([np.bincount(site, values, len(evidence.places.labels)) for values in columns])
    net, gross, unknown = np.split(sums, 3)
    return np.where(unknown, np.nan, np.maximum(net, 0) / np.maximum(gross, 1))


def _bounds_ns(evidence: Evidence) -> np.ndarray:
    scopes = _episodes_by_scope(evidence)
    if not evidence.trace.links.empty:
        kept = _kept_shares(evidence, scopes[0])
    shared = np.zeros((3, len(evidence.lifetimes.size)))
    for episodes in scopes:
        bounds = episodes.bounds_ns
        if episodes.is_measured.any():
            bounds = bounds * np.where(episodes.is_measured, kept[:, episodes.site], 1)
        low, best, high = np.minimum(np.maximum(bounds, episodes.least_ns), episodes.room_ns)
        best = np.clip(np.where(np.isnan(best), (low + high) / 2, best), low, high)
        rows, episode = episodes.rows.astype(np.intp), episodes.episode.astype(np.intp)
        for of_operations, of_episodes in zip(shared, (low, best, high), strict=True):
            of_operations[rows] = of_episodes[episode] * episodes.claim
    return shared


def hidden(evidence: Evidence) -> Hidden:
    lifetimes, activity = evidence.lifetimes, evidence.activity
    bounds = _bounds_ns(evidence)
    rows = np.flatnonzero(lifetimes.communicates)
    # A small receive that listens for a message all run long is nobody's idea of overlap.
    start = np.where(
        lifetimes.is_receive & lifetimes.nonblocking & (lifetimes.size < LARGE_BYTES),
        lifetimes.ready,
        lifetimes.post,
    )
    outstanding = Claims(
        len(lifetimes.size), rows, start[rows], lifetimes.complete[rows], evidence.exposure.weight[rows]
    )
    return Hidden(bounds, outstanding.share(activity.recorded), outstanding.share(activity.compute))

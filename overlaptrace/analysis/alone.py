"""The time that each operation would take with no compute beside it. docs/metrics.md has each case."""

import numpy as np
import pandas as pd

from overlaptrace.analysis import links, wire
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.analysis.thresholds import LARGE_BYTES, QUICK_COPY, SLOWEST_COPY
from overlaptrace.analysis.unseen_polls import was_polled
from overlaptrace.arrays import flags_at, order_within
from overlaptrace.arrays.intervals import NEVER
from overlaptrace.trace import NONE

LOW, BEST, HIGH = range(3)
UNBOUNDED = 1e18


def _copy_ns(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """For a copy that no call of either rank made."""
    volume, link = evidence.movement.volume[rows], evidence.movement.link_ns[rows]
    low = volume / links.memory_ceiling(evidence.trace, rows)
    unmeasured = np.array([low, volume / np.sqrt(QUICK_COPY * SLOWEST_COPY), volume / SLOWEST_COPY])
    if evidence.trace.links.empty:
        return unmeasured
    # The state of the caches moves a copy's time by a factor of two either way.
    return np.where(np.isnan(link), unmeasured, np.array([link / 2, link, link * 2]))


def _moved_elsewhere(evidence: Evidence, rows: np.ndarray, paid_ns: np.ndarray) -> np.ndarray:
    """Whether an unobserved transfer may have run outside the ranks' calls, given what they paid in all."""
    too_cheap = paid_ns < evidence.movement.volume[rows] / QUICK_COPY
    return (evidence.lifetimes.size[rows] >= LARGE_BYTES) & (evidence.library.has_progress_thread | too_cheap)


def _unseen_copy_ns(evidence: Evidence, rows: np.ndarray, paid_ns: np.ndarray) -> np.ndarray:
    """For those that may have. Cheap calls may just be a fast link, unless there is a progress thread."""
    copy = _copy_ns(evidence, rows)
    if not evidence.library.has_progress_thread:
        copy[LOW], copy[BEST] = 0, np.nan
    return np.array([np.maximum(paid_ns, copy[LOW]), *(paid_ns + copy[BEST:])])


def _copies_outside_calls(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The few operations that take longer alone than was paid for them, and three rows of their times."""
    lifetimes, landed, moved = evidence.lifetimes, evidence.landed, evidence.movement
    rows = np.flatnonzero(np.where(landed.observed, landed.between_calls > 0, lifetimes.size >= LARGE_BYTES))
    paid, observed = moved.paid_ns[rows], landed.observed[rows]
    paid_by_partner = moved.paid_ns[lifetimes.partner[rows]] * (lifetimes.partner[rows] != NONE)
    unseen = ~observed & _moved_elsewhere(evidence, rows, paid + paid_by_partner)
    kept = np.flatnonzero(observed | unseen)
    rows, paid, unseen = rows[kept], paid[kept], unseen[kept]
    seen = paid + _copy_ns(evidence, rows) * landed.between_calls[rows]
    return rows, np.where(unseen, _unseen_copy_ns(evidence, rows, paid), seen)


def _messages_on_one_host(evidence: Evidence) -> np.ndarray:
    own, landed, moved = evidence.lifetimes, evidence.landed, evidence.movement
    rows, copies = _copies_outside_calls(evidence)
    alone = np.tile(moved.paid_ns, (3, 1))
    alone[:, rows] = copies

    # A send takes as long as its receive does, unless the receiver was only held up by the sender.
    sends = np.flatnonzero(own.is_send & (own.partner != NONE) & ~own.inter_node)
    receives, complete_ns = own.partner.take(sends).astype(np.intp), evidence.column("complete_ns")
    waited_ns = own.complete.take(sends) - own.last_call.take(sends)
    landed_early = (landed.observed & (landed.between_calls > 0.5)).take(receives)
    landed_early |= complete_ns.take(receives) <= complete_ns.take(sends) - waited_ns
    link_ns = moved.link_ns.take(sends)
    longest_copy = np.where(np.isnan(link_ns), moved.volume.take(sends) / SLOWEST_COPY, link_ns * 2)
    longest_copy *= ~moved.held_peer.take(sends)
    counts = (
        landed_early & (own.size.take(sends) >= LARGE_BYTES),
        landed_early | moved.polled.take(sends),
        True,
    )
    for times, counted in zip(alone, counts, strict=True):
        times[sends] = np.minimum(times.take(receives), longest_copy) * counted

    # Alone, a receive would also sit through the copy that the sender makes when it posts.
    alone[HIGH] += own.of_partner(moved.paid_in_posts_ns) * (
        own.is_receive & (2 * moved.paid_in_posts_ns < moved.paid_ns)
    )
    return alone


def _most_paid(
    number: np.ndarray, complete: np.ndarray, last_call: np.ndarray, paid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By a rank that had left each collective before this one's last call, and by any rank."""
    most = np.zeros(number.max(initial=0) + 1)
    np.maximum.at(most, number, paid)
    # In most, no rank leaves before the others' last calls.
    first_done = np.full(len(most), NEVER)
    np.minimum.at(first_done, number, complete)
    best, rows = (
        np.zeros(len(paid)),
        np.flatnonzero(flags_at(number[first_done[number] <= last_call], len(most))[number]),
    )
    number, complete, last_call, paid, most = (
        number[rows],
        complete[rows],
        last_call[rows],
        paid[rows],
        most[number],
    )
    order = order_within(number, complete)
    most_so_far = np.empty(len(paid))
    most_so_far[order] = pd.Series(paid[order]).groupby(number[order]).cummax()
    done_before = latest_in_group(number, complete, last_call)
    best[rows] = np.where(done_before != NONE, most_so_far[done_before], 0)
    return best, most


def _collectives_on_one_host(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """A collective takes as long as its busiest rank, unless this one held that rank up."""
    lifetimes, number, complete = (
        evidence.lifetimes,
        evidence.column("collective"),
        evidence.column("complete_ns"),
    )
    last_call_ns = complete[rows] - (lifetimes.complete[rows] - lifetimes.last_call[rows])
    best, most = _most_paid(number[rows] + 1, complete[rows], last_call_ns, evidence.movement.paid_ns[rows])
    copy = _unseen_copy_ns(evidence, rows, np.zeros(len(rows)))
    alone = np.minimum(np.array([np.zeros(len(rows)), best, most]), copy[HIGH])
    return np.where(_moved_elsewhere(evidence, rows, most), np.maximum(alone, copy), alone)


def _between_hosts(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The time on the link, and the latency that an episode pays once."""
    trace, moved = evidence.trace, evidence.movement
    if not (link := links.between_hosts(trace)):
        # The memory's ceiling counts only for bytes that were seen to land beside work.
        is_seen = evidence.derived(wire.landed_beside_work)[rows] > 0
        ceiling = np.where(is_seen, links.memory_ceiling(trace, rows), np.inf)
        least = moved.volume[rows] / np.minimum(ceiling, links.interface_ceiling(trace, rows))
        return np.array(np.broadcast_arrays(least, np.nan, UNBOUNDED)), np.zeros(len(rows))
    on_link, rounds = moved.link_ns[rows] - link.latency_ns, moved.rounds[rows].astype(float)
    # Calibration has one rank a host on the link, and a collective may not use the best algorithm.
    sharing = np.bincount(trace.host_numbers + 1)[1:].max(initial=1) if link.is_calibrated else 1
    factors = np.array(np.broadcast_arrays(link.low, 1, link.high * sharing * rounds))
    return on_link * factors, link.latency_ns * rounds


def time_alone_ns(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Three rows of times, with NaN for no best estimate, and latencies."""
    trace, lifetimes = evidence.trace, evidence.lifetimes
    collectives = np.flatnonzero(lifetimes.is_collective & ~lifetimes.inter_node)
    of_collectives = _collectives_on_one_host(evidence, collectives)
    alone, latency = _messages_on_one_host(evidence), np.zeros(len(lifetimes.size))
    alone[:, collectives] = of_collectives
    crossing = np.flatnonzero(lifetimes.inter_node)
    alone[:, crossing], latency[crossing] = _between_hosts(evidence, crossing)
    is_unknown = (lifetimes.is_send | lifetimes.is_receive) & (lifetimes.partner == NONE)
    if trace.complete and not trace.imported_from and len(trace.ranks) == len(trace.hosts):
        # The other end was recorded, and is absent only because it was posted long before or after.
        is_unknown &= evidence.column("peer") == NONE
    if trace.lacks_failed_polls:
        is_unknown |= was_polled(evidence)
    alone[:, np.flatnonzero(is_unknown)] = np.array([[0], [np.nan], [UNBOUNDED]])
    if trace.imported_from and not all(trace.ranks["host"]):
        # It may have crossed a network, which moves data with no call to pay for it.
        alone[HIGH, lifetimes.size >= LARGE_BYTES] = UNBOUNDED
    return alone, latency

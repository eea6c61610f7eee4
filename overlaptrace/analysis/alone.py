"""The time that each operation would take with no compute beside it. docs/metrics.md has each case."""

import numpy as np
import pandas as pd

from overlaptrace.analysis import links, wire
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.thresholds import LARGE_BYTES
from overlaptrace.analysis.unseen_polls import was_polled
from overlaptrace.arrays import flags_at, order_within
from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.intervals import NEVER, latest_in_group
from overlaptrace.trace import NONE

LOW, BEST, HIGH = range(3)
UNBOUNDED = 1e18


def _most_paid(evidence: Evidence, rows: np.ndarray) -> Columns:
    """For these collectives: by a rank that had left `before` this one's last call, and by any."""
    own, operations, paid = evidence.lifetimes, evidence.operations, evidence.movement.paid_ns[rows]
    number, complete = operations.collective[rows] + 1, operations.complete_ns[rows]
    last_call = complete - (own.complete[rows] - own.last_call[rows])
    most, first_done = np.zeros(number.max(initial=0) + 1), np.full(number.max(initial=0) + 1, NEVER)
    np.maximum.at(most, number, paid)
    np.minimum.at(first_done, number, complete)
    found = {"before": np.zeros(len(rows)), "of_all": most[number]}
    # In most, no rank leaves before the others' last calls.
    if len(at := np.flatnonzero(flags_at(number[first_done[number] <= last_call], len(most))[number])):
        number, complete, paid = number[at], complete[at], paid[at]
        order, most_so_far = order_within(number, complete), np.empty(len(at))
        most_so_far[order] = pd.Series(paid[order]).groupby(number[order]).cummax()
        done_before = latest_in_group(number, complete, last_call[at])
        found["before"][at] = np.where(done_before != NONE, most_so_far[done_before], 0)
    return found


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
    alone = evidence.run(
        "time_alone_on_one_host",
        has_progress_thread=evidence.library.has_progress_thread,
        most_paid=_most_paid(evidence, np.flatnonzero(lifetimes.is_collective & ~lifetimes.inter_node)),
    )["alone_ns"].reshape(3, -1)
    latency = np.zeros(len(lifetimes.size))
    if len(crossing := np.flatnonzero(lifetimes.inter_node)):
        alone[:, crossing], latency[crossing] = _between_hosts(evidence, crossing)
    is_unknown = (lifetimes.is_send | lifetimes.is_receive) & (lifetimes.partner == NONE)
    if trace.complete and not trace.imported_from and len(trace.ranks) == len(trace.hosts):
        # The other end was recorded, and is absent only because it was posted long before or after.
        is_unknown &= evidence.operations.peer == NONE
    if trace.lacks_failed_polls:
        is_unknown |= was_polled(evidence)
    alone[:, np.flatnonzero(is_unknown)] = np.array([[0], [np.nan], [UNBOUNDED]])
    if trace.imported_from and not all(trace.ranks["host"]):
        # It may have crossed a network, which moves data with no call to pay for it.
        alone[HIGH, lifetimes.size >= LARGE_BYTES] = UNBOUNDED
    return alone, latency

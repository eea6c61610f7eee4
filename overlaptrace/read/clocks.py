"""Puts the hosts on one clock, from the rule that nothing is received before it is sent.

A host's clock is taken to differ from the first host's by an offset and a steady drift. Each message bounds
that difference from one side. The line farthest from all bounds is the estimate, and the farthest that any
line within the bounds strays from it is the error.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.arrays import rows_by_value
from overlaptrace.arrays.columns import Columns

# Twice what NTP may slew a clock by.
MOST_DRIFT = 1e-3
MOST_REFITS = 12
# Offsets and drifts are applied in whole nanoseconds.
ROUNDING_NS = 2
# A loop over this many is quicker than thinning them with NumPy.
FEW_POINTS = 32


@dataclass(frozen=True)
class Clock:
    """This clock less the first host's, for a time t counted from this host's own first record."""

    offset_ns: float = 0.0
    drift: float = 0.0
    error_ns: float = 0.0  # NaN where the traffic does not bound it

    def correction(self, time_ns: np.ndarray | float) -> np.ndarray:
        return np.rint(self.offset_ns + self.drift * np.asarray(time_ns)).astype(np.int64)


def _lower_hull(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows of the corners that a line can touch from below, in order of x.

    It is exact, so the hull of some hulls is the hull of all their points.
    """
    rows = np.argsort(x, kind="stable")
    height = y[rows]
    rows = rows[
        (height == np.minimum.accumulate(height)) | (height == np.minimum.accumulate(height[::-1])[::-1])
    ]
    rows = rows[np.lexsort((y[rows], x[rows]))]
    rows = rows[np.r_[True, np.diff(x[rows]) > 0]]
    while len(rows) > FEW_POINTS:
        slopes = np.diff(y[rows]) / np.diff(x[rows])
        # Rounding can make two slopes equal, but never reverses them.
        kept = np.r_[True, (slopes[:-1] <= slopes[1:]) & ((slopes[:-1] != 0) | (slopes[1:] != 0)), True]
        rows = rows[kept]
        if kept.mean() > 0.98:
            break
    hull: list[tuple[int, int, int]] = []
    for point in zip(x[rows].tolist(), y[rows].tolist(), rows.tolist(), strict=True):
        while len(hull) > 1:
            (x0, y0, _), (x1, y1, _) = hull[-2:]
            if (y1 - y0) * (point[0] - x1) < (point[1] - y1) * (x1 - x0):
                break
            hull.pop()
        hull.append(point)
    return np.array([row for _, _, row in hull])


def _peak(concave: Callable[[float], float], low: float, high: float) -> float:
    for _ in range(70):
        left, right = low + (high - low) / 3, high - (high - low) / 3
        rise = concave(right) - concave(left)
        low, high = (left, high) if rise > 0 else (low, right) if rise < 0 else (left, right)
    return (low + high) / 2


def _edge(feasible: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if feasible(middle) else (inside, middle)
    return outside


def _fit(inbound: np.ndarray, outbound: np.ndarray, span_ns: float) -> Clock:
    """One host against another. Rows are (sent, received), and the host receives `inbound`."""

    # The bounds are few and are gone through a thousand times, which lists do faster than arrays.
    arrivals, departures = inbound.tolist(), outbound.tolist()

    def ceiling(drift: float) -> float:
        return min([received * (1 - drift) - sent for sent, received in arrivals])

    def floor(drift: float) -> float:
        return max([sent * (1 - drift) - received for sent, received in departures])

    def room(drift: float) -> float:
        return ceiling(drift) - floor(drift)

    drift = _peak(room, -MOST_DRIFT, MOST_DRIFT)
    if room(drift) < 0:  # the drift was not steady
        return Clock((ceiling(drift) + floor(drift)) / 2, drift, -room(drift))
    least, most = (_edge(lambda d: room(d) >= 0, drift, limit) for limit in (-MOST_DRIFT, MOST_DRIFT))
    # The widest place can lie at a limit, when the traffic says little about drift.
    if max(-least, most) > 0.99 * MOST_DRIFT:
        drift = min(max(0.0, (3 * least + most) / 4), (least + 3 * most) / 4)
    offset = (ceiling(drift) + floor(drift)) / 2

    def stray(time: float) -> float:
        def above(d: float) -> float:
            return ceiling(d) - offset + (d - drift) * time

        def below(d: float) -> float:
            return offset - floor(d) - (d - drift) * time

        return max(side(_peak(side, least, most)) for side in (above, below))

    return Clock(offset, drift, max(stray(0), stray(span_ns)))


def _hulls(bounds: Columns) -> dict[tuple[int, int], np.ndarray]:
    """For each sender and receiver, the rows of the bounds that the others do not imply."""
    pairs = bounds["sender"].astype(np.int64) << 32 | bounds["receiver"]
    sent, flight = bounds["sent_ns"], bounds["received_ns"] - bounds["sent_ns"]
    return {
        divmod(int(pairs[rows[0]]), 1 << 32): rows[_lower_hull(sent[rows], flight[rows])]
        for rows in rows_by_value(pd.factorize(pairs, sort=True)[0])
    }


def _grow_tree(
    root: int, clocks: dict[int, Clock], edges: dict[tuple[int, int], np.ndarray], spans: list[float]
) -> None:
    """Ties hosts to those already tied, the tightest links first."""
    partners = defaultdict(list)
    for sender, receiver in edges:
        if (receiver, sender) in edges:
            partners[sender].append(receiver)
    frontier = [(0.0, root, root)]
    while frontier:
        distance, host, parent = heapq.heappop(frontier)
        if host != root:
            if host in clocks:
                continue
            step, base = _fit(edges[parent, host], edges[host, parent], spans[host]), clocks[parent]
            clocks[host] = Clock(
                base.offset_ns + step.offset_ns * (1 - base.drift),
                base.drift + step.drift * (1 - base.drift),
                base.error_ns + step.error_ns,
            )
        for other in partners[host]:
            if other not in clocks:
                round_trip = sum(np.diff(edges[pair]).min() for pair in ((host, other), (other, host)))
                heapq.heappush(frontier, (distance + max(round_trip, 0), other, host))


def _refit(
    host: int, clocks: dict[int, Clock], links: dict[tuple[int, int], np.ndarray], span_ns: float
) -> Clock:
    """One host's clock against all its partners' at once. `links` are the edges that touch it."""
    sides: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for pair, points in links.items():
        far_end = int(pair[0] == host)
        aligned = points.copy()
        aligned[:, far_end] -= clocks[pair[far_end]].correction(points[:, far_end])
        sides[far_end].append(aligned)
    old = clocks[host]
    if all(sides):
        new = _fit(np.concatenate(sides[0]), np.concatenate(sides[1]), span_ns)
    else:  # bounded on one side only, so it moves just far enough
        points, own_end = np.concatenate(sides[0] or sides[1]), int(bool(sides[0]))
        flight = np.diff(points)[:, 0] + (1 - 2 * own_end) * old.correction(points[:, own_end])
        new = Clock(old.offset_ns + (1 - 2 * own_end) * max(ROUNDING_NS - flight.min(), 0), old.drift)
    moved = abs(new.correction(np.array([0, span_ns])) - old.correction(np.array([0, span_ns]))).max()
    return Clock(new.offset_ns, new.drift, old.error_ns + moved)


def _enforce_order(
    clocks: dict[int, Clock], edges: dict[tuple[int, int], np.ndarray], spans: list[float]
) -> None:
    """Links outside the tree, and one-way links, may still put a receive first. Their hosts are refitted."""
    touching: dict[int, dict[tuple[int, int], np.ndarray]] = defaultdict(dict)
    for pair, points in edges.items():
        touching[pair[0]][pair] = touching[pair[1]][pair] = points

    def is_broken(sender: int, receiver: int) -> bool:
        sent, received = edges[sender, receiver].T
        return bool(
            (sent - clocks[sender].correction(sent) > received - clocks[receiver].correction(received)).any()
        )

    for _ in range(MOST_REFITS):
        if not (broken := [pair for pair in edges if is_broken(*pair)]):
            return
        for pair in broken:
            for host in sorted(pair, reverse=True):
                if host and is_broken(*pair):
                    clocks[host] = _refit(host, clocks, touching[host], spans[host])


def align(bounds: Columns, starts: list[float], spans: list[float]) -> list[Clock]:
    """The clock of each host.

    `bounds` has sender and receiver, as host numbers, and sent_ns and received_ns, each counted from its own
    host's first record. `starts` is when MPI_Init returned on each host and `spans` when its records end.
    """
    times = np.column_stack([bounds["sent_ns"], bounds["received_ns"]]).astype(float)
    edges = {pair: times[rows] for pair, rows in _hulls(bounds).items()}
    clocks: dict[int, Clock] = {}
    for host in range(len(starts)):
        if host not in clocks:
            # With no traffic both ways, all that is left is that ranks leave MPI_Init together, roughly.
            clocks[host] = Clock(starts[host] - starts[0], 0.0, np.nan if host else 0.0)
            _grow_tree(host, clocks, edges, spans)
    _enforce_order(clocks, edges, spans)
    return [clocks[host] for host in range(len(starts))]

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

# Twice what NTP may slew a clock by.
MOST_DRIFT = 1e-3


@dataclass(frozen=True)
class Clock:
    """This clock less the first host's, for a time t counted from this host's own first record."""

    offset_ns: float = 0.0
    drift: float = 0.0
    error_ns: float = 0.0  # NaN where the traffic does not bound it

    def correction(self, time_ns: np.ndarray | float) -> np.ndarray:
        return np.rint(self.offset_ns + self.drift * np.asarray(time_ns)).astype(np.int64)


def _lower_hull(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows of the points that a line can touch from below, and perhaps a few more."""
    rows = np.lexsort((y, x))
    rows = rows[np.diff(x[rows], prepend=-np.inf) > 0]
    while len(rows) > 2:
        slopes = np.diff(y[rows]) / np.diff(x[rows])
        kept = np.r_[True, slopes[:-1] < slopes[1:], True]
        rows, shrank = rows[kept], kept.mean() < 0.98
        if not shrank:
            break
    return rows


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

    def ceiling(drift: float) -> float:
        return float((inbound[:, 1] * (1 - drift) - inbound[:, 0]).min())

    def floor(drift: float) -> float:
        return float((outbound[:, 0] * (1 - drift) - outbound[:, 1]).max())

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


def _tightest(bounds: pd.DataFrame) -> dict[tuple[int, int], np.ndarray]:
    tightest = {}
    times = bounds[["sent_ns", "received_ns"]].to_numpy(float)
    pairs = (bounds["sender"].to_numpy(np.int64) << 32) | bounds["receiver"].to_numpy(np.int64)
    for pair, rows in pd.Series(pairs).groupby(pairs).indices.items():
        points = times[rows]
        tightest[divmod(int(pair), 1 << 32)] = points[_lower_hull(points[:, 0], points[:, 1] - points[:, 0])]
    return tightest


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


def _enforce_order(clocks: dict[int, Clock], edges: dict[tuple[int, int], np.ndarray]) -> None:
    """Links outside the tree, and one-way links, may still put a receive first: such a host moves later."""
    for _ in range(min(len(clocks), 16)):
        moved = False
        for (sender, receiver), points in edges.items():
            clock = clocks[receiver]
            sent, received = points[:, 0], points[:, 1]
            early = (sent - clocks[sender].correction(sent) - received + clock.correction(received)).max()
            if early > 0:
                clocks[receiver] = Clock(clock.offset_ns - early - 1, clock.drift, clock.error_ns + early + 1)
                moved = True
        if not moved:
            return


def align(bounds: pd.DataFrame, starts: list[float], spans: list[float]) -> list[Clock]:
    """The clock of each host.

    `bounds` has sender and receiver, as host numbers, and sent_ns and received_ns, each counted from its own
    host's first record. `starts` is when MPI_Init returned on each host and `spans` when its records end.
    """
    edges = _tightest(bounds)
    clocks: dict[int, Clock] = {}
    for host in range(len(starts)):
        if host not in clocks:
            # With no traffic both ways, all that is left is that ranks leave MPI_Init together, roughly.
            clocks[host] = Clock(starts[host] - starts[0], 0.0, np.nan if host else 0.0)
            _grow_tree(host, clocks, edges, spans)
    _enforce_order(clocks, edges)
    return [clocks[host] for host in range(len(starts))]

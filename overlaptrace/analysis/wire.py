"""How many of the bytes between hosts can have crossed beside work, by what was seen of them.

Over TCP the kernel's counts tell, for all of a rank's messages together. An RDMA network writes straight into
the buffer, so each receive's landings do.
"""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.thresholds import SHORTEST_WORK_NS
from overlaptrace.arrays.columns import Columns
from overlaptrace.trace import NONE


def _beside_work(
    evidence: Evidence, rank: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray
) -> np.ndarray:
    axis = evidence.activity.axis
    return evidence.activity.work.within(axis.at(rank, start_ns), axis.at(rank, end_ns)) >= SHORTEST_WORK_NS


def landed_beside_work(evidence: Evidence) -> np.ndarray:
    """For each operation between hosts: the share of its message that landed beside its work, or NaN."""
    own, landed = evidence.lifetimes, evidence.landed
    rank, looks = evidence.operations.rank, evidence.arrays.landings
    is_direct = own.inter_node & ~evidence.movement.through_kernel
    seen_ones = np.flatnonzero((landed.observed & landed.end_to_end & is_direct)[looks.operation])
    receive, since, seen, words = (
        looks[name][seen_ones] for name in ("operation", "since_ns", "seen_ns", "words")
    )
    rows = np.r_[receive, own.partner[receive]]
    kept = rows != NONE
    rows, since, seen, words = rows[kept], *(np.tile(values, 2)[kept] for values in (since, seen, words))
    beside = np.bincount(rows, words * _beside_work(evidence, rank[rows], since, seen), len(rank))
    with np.errstate(invalid="ignore"):
        return beside / np.bincount(rows, words, len(rank))


def _crossed_beside_work(
    evidence: Evidence, start: np.ndarray, end: np.ndarray, volume: np.ndarray
) -> np.ndarray:
    """The most bytes that did, in each of these stretches of the axis. `volume` has a row for what had to
    come in, and one for what had to go out. Whatever was not seen to cross inside calls may have."""
    rank, since, seen = (evidence.arrays.wire[name] for name in ("rank", "start_ns", "end_ns"))
    axis, beside = evidence.activity.axis, _beside_work(evidence, rank, since, seen)
    first = np.searchsorted(axis.at(rank, seen), start, "right")
    last = np.maximum(np.searchsorted(axis.at(rank, since), end), first)

    def seen_there(size: np.ndarray) -> np.ndarray:
        so_far = np.r_[0, np.cumsum(size)]
        return so_far[last] - so_far[first]

    sizes = (evidence.arrays.wire[name] for name in ("bytes_received", "bytes_sent"))
    most = [
        np.clip(np.maximum(seen_there(size * beside), needed - seen_there(size * ~beside)), 0, needed)
        for size, needed in zip(sizes, volume, strict=True)
    ]
    return np.maximum(*most)


def bytes_beside_work(
    evidence: Evidence, members: Columns, episodes: Columns
) -> tuple[np.ndarray, np.ndarray]:
    """The most bytes of each episode between hosts that can have crossed beside work, and their share."""
    own, moved, rows = evidence.lifetimes, evidence.movement, members["row"]
    goes_out = evidence.operations.has("kind", "send", "put")[rows]
    directions = (~goes_out, goes_out | own.is_collective[rows])

    def by_direction(size: np.ndarray) -> np.ndarray:
        return np.array(
            [np.bincount(members["episode"], size * way, len(episodes["start"])) for way in directions]
        )

    volume, landed = by_direction(moved.volume[rows]), evidence.derived(landed_beside_work)[rows]
    beside = np.minimum(
        by_direction(moved.volume[rows] * np.nan_to_num(landed, nan=1)).max(axis=0),
        _crossed_beside_work(evidence, episodes["start"], episodes["end"], volume),
    )
    return beside, np.where(volume.any(axis=0), beside / np.maximum(volume.max(axis=0), 1), 1)

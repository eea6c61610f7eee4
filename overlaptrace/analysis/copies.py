"""Ties GPU copies to the operations whose buffers they fill or drain."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.device_activity import launched_ns
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.thresholds import LARGE_BYTES
from overlaptrace.trace import NONE, Trace

GPU_MEMORY = ["device", "managed"]
_COLUMNS = {"operation": "int64", "copy": "int64", "bytes": "int64"}


@dataclass(frozen=True)
class Copies:
    """A row ties an `operation` to a `copy` in Trace.device_work, by the `bytes` that they share."""

    # Copies that delivered a receive's bytes while it was pending, made by either end of the message.
    deliveries: pd.DataFrame
    # Copies that took an operation's bytes through host memory. `by_mpi`: the library made it, not the
    # program. `by_size`: the addresses do not link the two, but their sizes and order do.
    staging: pd.DataFrame


def _no_links() -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in _COLUMNS.items()})


@cache
def _no_copies() -> Copies:
    return Copies(_no_links(), _no_links().assign(by_mpi=False, by_size=False))


def _spans(rows: pd.DataFrame, address: str, name: str, time: np.ndarray) -> pd.DataFrame:
    low = rows[address].to_numpy().astype(np.int64)
    high = low + rows["bytes"].to_numpy()
    spans = pd.DataFrame({name: rows.index, "rank": rows["rank"].to_numpy(), "low": low, "high": high})
    return spans.assign(time=time)[(low > 0) & (high > low)]


def _by_address(copies: pd.DataFrame, address: str, operations: pd.DataFrame, when: str) -> pd.DataFrame:
    """For each copy and each buffer that it touches: the operation on it that was "pending" at the launch,
    the "next" to be posted, or the "last" to have completed."""
    time = operations["complete_ns" if when == "last" else "post_ns"].to_numpy()
    uses = _spans(operations, "address", "operation", time)
    touches = _spans(copies, address, "copy", launched_ns(copies))
    if uses.empty or touches.empty:
        return _no_links()
    # Addresses become places in one order over all ranks, so that one search serves them all.
    edges = np.unique(np.concatenate([rows[side] for rows in (uses, touches) for side in ("low", "high")]))

    def place(rows: pd.DataFrame, side: str) -> np.ndarray:
        return rows["rank"].to_numpy(np.int64) * len(edges) + np.searchsorted(edges, rows[side])

    starts, buffer = np.unique(place(uses, "low"), return_inverse=True)
    reach = np.zeros(len(starts), np.int64)
    np.maximum.at(reach, buffer, place(uses, "high"))
    first = np.searchsorted(np.maximum.accumulate(reach), place(touches, "low"), side="right")
    count = np.maximum(np.searchsorted(starts, place(touches, "high")) - first, 0)
    touches = touches.iloc[np.repeat(np.arange(len(touches)), count)]
    touches = touches.assign(
        buffer=np.arange(len(touches)) + np.repeat(first + count - np.cumsum(count), count)
    )

    pairs = pd.merge_asof(
        touches.sort_values("time", kind="stable"),
        uses.assign(buffer=buffer, use=np.arange(len(uses)))[["time", "buffer", "use"]].sort_values(
            "time", kind="stable"
        ),
        on="time",
        by="buffer",
        direction="forward" if when == "next" else "backward",
    ).dropna(subset="use")
    use = uses.iloc[pairs["use"].to_numpy(np.int64)].set_index(pairs.index)
    shared = np.minimum(pairs["high"], use["high"]) - np.maximum(pairs["low"], use["low"])
    pairs = pairs.assign(operation=use["operation"], bytes=shared)[shared > 0]
    if when == "pending":
        pairs = pairs[pairs["time"] <= operations["complete_ns"].reindex(pairs["operation"]).to_numpy()]
    else:  # a buffer may be reused for other things, so only its nearest copy counts
        pairs = pairs.drop_duplicates(["operation", "low"], keep="last" if when == "next" else "first")
    return pairs[list(_COLUMNS)].astype(_COLUMNS)


def _by_size(copies: pd.DataFrame, operations: pd.DataFrame, when: str, activity: Activity) -> pd.DataFrame:
    """Pairs off copies and large messages of one size, with no compute between the two."""
    sides = []
    edges = ("end_ns", "post_ns") if when == "next" else ("start_ns", "complete_ns")
    for name, rows, edge in zip(("copy", "operation"), (copies, operations), edges, strict=True):
        rows = rows[rows["bytes"] >= LARGE_BYTES].sort_values(edge, kind="stable")
        stretch = np.searchsorted(activity.work.start, activity.axis.at(rows["rank"], rows[edge]))
        side = rows[["rank", "bytes"]].assign(stretch=stretch, **{name: rows.index, edge: rows[edge]})
        sides.append(side.assign(place=side.groupby(["rank", "bytes", "stretch"]).cumcount()))
    pairs = sides[0].merge(sides[1], on=["rank", "bytes", "stretch", "place"])
    in_order = (
        pairs["end_ns"] <= pairs["post_ns"] if when == "next" else pairs["start_ns"] >= pairs["complete_ns"]
    )
    return pairs[in_order][list(_COLUMNS)].astype(_COLUMNS)


def _deliveries(copies: pd.DataFrame, operations: pd.DataFrame, lifetimes: Lifetimes) -> pd.DataFrame:
    pulled = _by_address(copies, "target_address", operations[lifetimes.is_receive], "pending")
    # A sender that writes to its peer's GPU sees that buffer under an address of its own.
    direct = copies[(copies["direction"] == "device-to-device") & (copies["mpi_call"] != NONE)]
    sends = operations[lifetimes.is_send & ~lifetimes.inter_node & (lifetimes.partner != NONE)]
    pushed = _by_address(direct, "source_address", sends, "pending")
    pushed = pushed.assign(operation=lifetimes.partner[pushed["operation"]].astype(np.int64))
    return pd.concat([pulled, pushed[~pushed["operation"].isin(pulled["operation"])]], ignore_index=True)


def _staging(
    copies: pd.DataFrame, operations: pd.DataFrame, lifetimes: Lifetimes, activity: Activity
) -> pd.DataFrame:
    on_gpu = operations["memory"].isin(GPU_MEMORY).to_numpy()
    # A residual or a count that is brought to the host for a reduction is needed there.
    collective = lifetimes.is_collective & (lifetimes.size >= LARGE_BYTES)
    links = []
    for direction, on_host, on_device, side, when in (
        ("device-to-host", "target_address", "source_address", lifetimes.is_send, "next"),
        ("host-to-device", "source_address", "target_address", lifetimes.is_receive, "last"),
    ):
        going = copies[copies["direction"] == direction]
        own, uses = going[going["mpi_call"] == NONE], lifetimes.communicates & (side | collective)
        inside = _by_address(going, on_device, operations[uses & on_gpu], "pending")
        hosted = operations[uses & ~on_gpu]
        linked = _by_address(own, on_host, hosted, when)
        alike = _by_size(own.drop(linked["copy"]), hosted.drop(linked["operation"]), when, activity)
        links += [
            inside.assign(by_mpi=True, by_size=False),
            linked.assign(by_mpi=False, by_size=False),
            alike.assign(by_mpi=False, by_size=True),
        ]
    return pd.concat(links, ignore_index=True)


def link_copies(trace: Trace, activity: Activity, lifetimes: Lifetimes) -> Copies:
    is_copy = trace.arrays.device_work.has("kind", "copy")
    if not is_copy.any() or trace.operations.empty:
        return _no_copies()
    copies = trace.device_work[is_copy]
    return Copies(
        _deliveries(copies, trace.operations, lifetimes),
        _staging(copies, trace.operations, lifetimes, activity),
    )

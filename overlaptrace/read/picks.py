"""What a process recorded beside its calls: its clock, regions, pauses, holds, the wire and counts."""

from functools import cached_property

import numpy as np

from overlaptrace import native
from overlaptrace.arrays import starts_run
from overlaptrace.arrays.columns import Columns
from overlaptrace.read import format as fmt
from overlaptrace.read.format import LONGEST_RUN_NS, Kind, Op
from overlaptrace.read.index import ThreadIndex
from overlaptrace.read.wire import arrivals
from overlaptrace.trace import NONE, OPERATION_KINDS
from overlaptrace.trace.window import FOREVER

_PARTITIONED: dict[int, str] = {Op.PARTITIONED_SEND: "send", Op.PARTITIONED_RECEIVE: "receive"}
_KINDS: dict[int, str] = {Op.SEND: "send", Op.RECEIVE: "receive", Op.COLLECTIVE: "collective", **_PARTITIONED}
_KIND_CODES = np.array([OPERATION_KINDS.index(_KINDS.get(code, "other")) for code in range(256)], np.int8)


class Picks:
    """The picked records of its threads, end to end. Times are on its host's CLOCK_MONOTONIC."""

    def __init__(self, threads: list[ThreadIndex]) -> None:
        self.threads = threads
        # As bytes, since NumPy would not keep overlapping fields through a concatenation.
        self.records = np.concatenate([thread.picks.view(np.uint8) for thread in threads]).view(fmt.RECORD)
        self.lane = np.arange(len(threads), dtype=np.int32).repeat([len(thread.picks) for thread in threads])
        self._kind = self.records["kind"].copy()

    def rows(self, kind: Kind) -> np.ndarray:
        return (self._kind == int(kind)).nonzero()[0]

    def field(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.records[name][rows]

    @cached_property
    def anchors(self) -> Columns:
        """tick and ns, in order. The first and the last are made up, to carry the mean slope on."""
        rows = self.rows(Kind.ANCHOR)
        rows = rows[self.field("large", rows).argsort(kind="stable")]
        tick, ns = (self.field(name, rows) if len(rows) else np.zeros(1, int) for name in ("large", "first"))
        ns = np.maximum.accumulate(np.minimum(ns, ns[0] + LONGEST_RUN_NS))
        ticks, passed_ns = int(tick[-1] - tick[0]), int(ns[-1] - ns[0])
        rate = ticks / passed_ns if passed_ns > 1e6 and ticks else self.threads[0].header.ticks_per_ns
        before, beyond = (min(max(round(span * rate), 1), 2**61) for span in (1e9, LONGEST_RUN_NS))
        return {
            "tick": np.concatenate([[tick[0] - before], tick, [tick[-1] + beyond]]),
            "ns": np.concatenate([[ns[0] - 10**9], ns, [ns[-1] + min(round(beyond / rate), LONGEST_RUN_NS)]]),
        }

    @property
    def ns_per_tick(self) -> float:
        return 1e9 / int(self.anchors["tick"][1] - self.anchors["tick"][0])

    def nanoseconds(self, ticks: np.ndarray) -> np.ndarray:
        return native.run("tick_times", anchors=self.anchors, ticks=ticks)["ns"]

    def times(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.nanoseconds(self.field(name, rows))


def _ranges(picks: Picks, rows: np.ndarray, track: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs each beginning with the next edge of its track: the beginnings' rows, starts and ends."""
    order = np.lexsort((picks.field("large", rows), track))
    rows, track = rows[order], track[order]
    time, begins = picks.times("large", rows), picks.field("flags", rows) != 0
    has_next = np.r_[track[1:] == track[:-1], False]
    return rows[begins], time[begins], np.where(has_next, np.roll(time, -1), FOREVER)[begins]


def _regions(picks: Picks, edges: np.ndarray) -> Columns:
    rows, start, end = _ranges(
        picks, edges, picks.lane[edges].astype(int) << 16 | picks.field("small", edges)
    )
    names = {number: name for thread in picks.threads for number, name in thread.definitions.names.items()}
    numbers, codes = np.unique(picks.field("medium", rows), return_inverse=True)
    return {
        "lane": picks.lane[rows],
        "name": np.array([names.get(number, "") for number in numbers.tolist()], object)[codes],
        "source": np.full(len(rows), "marked", object),
        "depth": np.minimum(picks.field("small", rows), 2**15 - 1).astype(np.int16),
        "start_ns": start,
        "end_ns": end,
    }


def _pauses(picks: Picks, edges: np.ndarray) -> Columns:
    _, start, end = _ranges(picks, edges, np.zeros(len(edges), int))
    return {"start_ns": start, "end_ns": end}


def _pings(picks: Picks, rows: np.ndarray) -> Columns:
    """A peer is a rank of the same world."""
    return {
        "peer": np.clip(picks.field("large", rows), 0, 2**30),
        "number": picks.field("medium", rows),
        "sent_ns": picks.times("first", rows),
        "received_ns": picks.times("second", rows),
    }


def _links(picks: Picks, rows: np.ndarray) -> Columns:
    fields = {"scope": "flags", "bytes": "first", "exchange_ns": "second"}
    return {name: picks.field(field, rows).astype(np.int64) for name, field in fields.items()}


def _in_order(picks: Picks, rows: np.ndarray) -> np.ndarray:
    return rows[picks.field("large", rows).argsort(kind="stable")]


def _wire(picks: Picks, rows: np.ndarray) -> Columns:
    rows = _in_order(picks, rows)
    return {
        "start_ns": np.maximum(picks.times("first", rows), picks.anchors["ns"][1]),
        "end_ns": np.maximum(picks.times("large", rows), picks.anchors["ns"][1]),
        "bytes_received": picks.field("second", rows),
        "bytes_sent": picks.field("medium", rows).astype(np.int64),
        "follows_pause": picks.field("flags", rows) != 0,
    }


def _holds(picks: Picks, rows: np.ndarray) -> Columns:
    """A row for each run of a block's holds that ended alike."""
    rows = _in_order(picks, rows)
    block, timed_out = picks.field("medium", rows), picks.field("flags", rows) != 0
    first = np.flatnonzero(starts_run(block) | starts_run(timed_out))
    return {
        "block": block[first].astype(np.int32),
        "start_ns": np.minimum.reduceat(picks.times("first", rows), first),
        "end_ns": np.maximum.reduceat(picks.times("large", rows), first),
        "count": np.diff(first, append=len(rows)),
        "timed_out": timed_out[first],
    }


def _rounds(picks: Picks, rows: np.ndarray) -> Columns:
    rows = _in_order(picks, rows)
    times = {"start_ns": picks.times("first", rows), "end_ns": picks.times("large", rows)}
    return {"round": picks.field("medium", rows).astype(np.int64), **times}


def counted_operations(picks: Picks, rows: np.ndarray, count: np.ndarray, order_ns: np.ndarray) -> Columns:
    """Rows that each stand for `count` operations of a channel. Peers and communicators are as recorded."""
    kind = picks.field("flags", rows)
    persistent = picks.field("medium", rows) * (picks.field("kind", rows) != Kind.RECOUNT)
    series = np.where(kind == Op.COLLECTIVE, persistent, np.isin(kind, list(_PARTITIONED)))
    return {
        "kind": _KIND_CODES[kind],
        **{name: picks.field(name, rows) for name in ("comm", "peer", "tag")},
        "series": series.astype(np.uint32),
        "count": count.astype(np.uint32),
        "order_ns": order_ns,
    }


def _skipped(picks: Picks, rows: np.ndarray) -> Columns:
    return counted_operations(picks, rows, picks.field("bytes", rows), picks.times("large", rows))


def picked_tables(picks: Picks) -> dict[str, Columns]:
    """Those that have rows. What never ended ends at FOREVER."""
    decoders = {
        "regions": (Kind.REGION, _regions),
        "pauses": (Kind.PAUSE, _pauses),
        "pings": (Kind.PING, _pings),
        "links": (Kind.LINK, _links),
        "wire": (Kind.WIRE, _wire),
        "holds": (Kind.HOLD, _holds),
        "rounds": (Kind.ROUND, _rounds),
        "skipped": (Kind.SKIPPED, _skipped),
    }
    tables = {
        name: decode(picks, rows)
        for name, (kind, decode) in decoders.items()
        if len(rows := picks.rows(kind))
    }
    if wire := tables.get("wire"):
        tables["arrivals"] = arrivals(wire, wire.pop("follows_pause"))
    return tables


def lifecycle_calls(picks: Picks) -> list[tuple[str, int, int]]:
    """The function, start and end of each that did not fail. The end is NONE if it never returned."""
    rows = picks.rows(Kind.CALL)
    following = np.minimum(rows + 1, len(picks.records) - 1)
    start, ticks = picks.field("large", rows), picks.field("medium", rows)
    is_long = (picks.field("kind", following) == int(Kind.SLOW)) & (picks.lane[following] == picks.lane[rows])
    end = np.where(is_long, picks.field("large", following), start + ticks)
    start, end = picks.nanoseconds(np.concatenate([start, end])).reshape(2, -1)
    sites = zip(picks.lane[rows].tolist(), picks.field("small", rows).tolist(), strict=True)
    functions = (picks.threads[lane].definitions.sites[site - 1].function for lane, site in sites)
    return list(zip(functions, start.tolist(), np.where(ticks, end, NONE).tolist(), strict=True))

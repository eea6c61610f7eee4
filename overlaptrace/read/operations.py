"""A process's operations, each with its lifetime, and the landings seen in their buffers."""

from functools import cache

import numpy as np

from overlaptrace.arrays import is_ordered
from overlaptrace.read import format as fmt
from overlaptrace.read.columns import Columns, group_numbers, select
from overlaptrace.read.format import Kind, Op
from overlaptrace.read.process import ProcessRecords, usually_without
from overlaptrace.trace import NONE, OPERATION_STATES, WATCHED_WORDS

COMPLETE, PENDING, FAILED = (OPERATION_STATES.index(name) for name in ("complete", "pending", "failed"))
# An operation that ended so takes no place in its channel.
VOID = [OPERATION_STATES.index(state) for state in ("cancelled", "failed")]
SENDS = [Op.SEND, Op.PARTITIONED_SEND]


class _Numbering:
    """Tells which operation a record holds."""

    def __init__(self, source: ProcessRecords, rows: np.ndarray) -> None:
        self.rows = rows
        # The one more is for NONE.
        self._numbers = np.full(len(source.kind) + 1, NONE, np.int32)
        self._numbers[rows] = np.arange(len(rows), dtype=np.int32)

    def at(self, rows: np.ndarray) -> np.ndarray:
        """The operation in each of these rows, or NONE."""
        return self._numbers[rows].astype(np.intp)

    def before(self, rows: np.ndarray) -> np.ndarray:
        """The last operation before each of these rows, or NONE."""
        found = self.at(rows - 1)
        further = (found == NONE).nonzero()[0]
        found[further] = self.rows.searchsorted(rows[further]) - 1
        return found


def _known(operation: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arrays without the entries whose operation is NONE."""
    known = operation != NONE
    return (operation, *others) if known.all() else tuple(values[known] for values in (operation, *others))


def _posted(source: ProcessRecords, calls: Columns, rows: np.ndarray) -> Columns:
    flags, post_call = source.field("flags", rows), source.call_of(rows)
    call, kind, tag = post_call.astype(np.intp), flags & 15, source.field("tag", rows)
    collective = (kind == int(Op.COLLECTIVE)).nonzero()[0]
    bytes_received = np.zeros(len(rows), np.int64)
    bytes_received[collective], tag[collective] = np.maximum(tag[collective], 0), NONE
    site = calls["site"][call]
    if len(further := (source.kind[rows] == int(Kind.OPERATION)).nonzero()[0]):
        named = further[source.field("small", rows[further]) != 0]
        site[named] = source.site_of(rows[named])
    lasting, failed = flags >= fmt.OUTLIVES_CALL, calls["failed"][call]
    state = np.where(lasting | calls["open"][call], np.int8(PENDING), np.int8(COMPLETE))
    state[failed] = FAILED
    return {
        "kind": kind,
        "site": site,
        "state": state,
        "post_call": post_call,
        "complete_call": np.where(lasting & ~failed, np.int32(NONE), post_call),
        "comm": source.field("comm", rows),
        "peer": source.field("peer", rows),
        "tag": tag,
        "bytes": source.field("bytes", rows).astype(np.int64),
        "bytes_received": bytes_received,
        "memory": (flags >> fmt.MEMORY_SHIFT & 7).view(np.int8),
        "address": np.zeros(len(rows), np.uint64),
        "channel": np.zeros(len(rows), np.uint32),
        "watched_words": np.zeros(len(rows), np.int8),
        # Messages of one channel match in this order: that of the posts, or of the matched probes.
        "order_ns": calls["start_ns"][call],
    }


def _add_details(source: ProcessRecords, numbering: _Numbering, operations: Columns) -> None:
    if len(details := source.rows(Kind.DETAIL)):
        owner, details = _known(numbering.before(details), details)
        fields = {"channel": "medium", "address": "large", "bytes": "first", "bytes_received": "second"}
        for name, field in fields.items():
            operations[name][owner] = source.field(field, details)
    if len(links := source.rows(Kind.PROBED_BY)):
        owner, probe = numbering.before(links), numbering.at(source.referred_to_by(links))
        known = (owner != NONE) & (probe != NONE)
        operations["order_ns"][owner[known]] = operations["order_ns"][probe[known]]


def _complete_listed(
    source: ProcessRecords, calls: Columns, numbering: _Numbering, lists: np.ndarray, operations: Columns
) -> None:
    call = source.call_of(lists).astype(np.intp)
    if (failed := calls["failed"][call]).any():
        call, lists = call[~failed], lists[~failed]
    distances = source.field("list", lists).view("<u2")
    entries = (distances != 0).nonzero()[0]
    call = call[entries // fmt.LIST_ENTRIES]
    listed, call = _known(numbering.at(source.before(source.call_rows[call], distances[entries])), call)
    operations["complete_call"][listed] = call
    operations["state"][listed] = np.where(calls["open"][call], np.int8(PENDING), np.int8(COMPLETE))


def _complete_recorded(source: ProcessRecords, numbering: _Numbering, operations: Columns) -> None:
    if not len(records := source.rows(Kind.COMPLETION)):
        return
    done, records = _known(numbering.at(source.referred_to_by(records)), records)
    flags = source.field("flags", records)
    operations["complete_call"][done] = source.call_of(records)
    operations["state"][done] = flags & 15
    operations["watched_words"][done] = source.field("small", records)
    status = (flags >= fmt.HAS_STATUS).nonzero()[0]
    done, records = done[status], records[status]
    for name, field in (("peer", "peer"), ("tag", "tag"), ("bytes", "second")):
        operations[name][done] = source.field(field, records)


def _complete_synchronised(operations: Columns, syncs: np.ndarray) -> None:
    """One-sided and split file operations end at the next sync of their window or file that covers them."""
    waiting = np.flatnonzero(
        np.isin(operations["kind"], [Op.PUT, Op.GET, Op.IO]) & (operations["state"] == PENDING)
    )
    if not len(waiting):
        return
    both, time = np.r_[syncs, waiting], operations["order_ns"]
    earliest = np.full(len(waiting), NONE)
    for target in (operations["peer"][waiting], np.full(len(waiting), NONE)):
        group = group_numbers(operations["comm"][both], np.r_[operations["peer"][syncs], target])
        order = np.lexsort((both, time[both], group))
        positions = np.where(order < len(syncs), np.arange(len(order)), len(order) - 1)
        following = np.empty(len(order), int)
        following[order] = order[np.minimum.accumulate(positions[::-1])[::-1]]
        following = following[len(syncs) :]
        found = (following < len(syncs)) & (group[following] == group[len(syncs) :])
        better = found & ((earliest == NONE) | (time[both[following]] < time[earliest]))
        earliest[better] = both[following[better]]
    waiting, earliest = waiting[earliest != NONE], earliest[earliest != NONE]
    operations["complete_call"][waiting] = operations["post_call"][earliest]
    operations["state"][waiting] = operations["state"][earliest]


@cache
def _bits() -> dict[str, np.ndarray]:
    """For each mask of changed words: how many there are, the first and the last."""
    masks = np.arange(1 << WATCHED_WORDS)
    count = np.zeros(1, np.int8)
    for _ in range(WATCHED_WORDS):
        count = np.concatenate([count, count + 1])
    first, last = ((np.frexp(bit)[1] - 1).astype(np.int8) for bit in (masks & -masks, masks))
    return {"words": count, "first_word": first, "last_word": last}


def _landings(source: ProcessRecords, numbering: _Numbering, operations: Columns) -> Columns:
    records = source.rows(Kind.LANDING)
    operation, records = _known(numbering.at(source.referred_to_by(records)), records)
    # Words beyond the received length are not the message. Of an unfinished receive, all may be.
    is_pending = operations["state"][operation] == PENDING
    counted = np.where(is_pending, WATCHED_WORDS, operations["watched_words"][operation]).astype(np.intp)
    changed = source.field("small", records) & (1 << counted) - 1
    since = source.nanoseconds(source.field("first", records))
    seen = np.maximum(source.nanoseconds(source.field("second", records)), since)
    order = changed.nonzero()[0]
    if not is_ordered(seen):
        order = order[seen[order].argsort(kind="stable")]
    order = order[operation[order].argsort(kind="stable")]
    landings = {"operation": operation.astype(np.int32), "since_ns": since, "seen_ns": seen}
    return select(landings, order) | select(_bits(), changed[order])


def decode_operations(source: ProcessRecords, calls: Columns) -> tuple[Columns, Columns]:
    """Operations, with peers as ranks of their own communicator, and landings."""
    carries = (source.kind <= int(Kind.OPERATION)) & (source.kind != int(Kind.FOLD))
    code = (source.records["flags"].copy() & 15) * carries
    is_list = code == int(Op.AWAITS)
    numbering = _Numbering(source, ((code != int(Op.NONE)) & ~is_list).nonzero()[0])
    operations = _posted(source, calls, numbering.rows)
    _add_details(source, numbering, operations)
    _complete_listed(source, calls, numbering, is_list.nonzero()[0], operations)
    _complete_recorded(source, numbering, operations)
    if (is_sync := operations["kind"] == int(Op.SYNC)).any():
        _complete_synchronised(operations, np.flatnonzero(is_sync))
        operations, numbering = select(operations, ~is_sync), _Numbering(source, numbering.rows[~is_sync])
    return operations, _landings(source, numbering, operations)


@usually_without(Kind.SKIPPED)
def decode_skipped(source: ProcessRecords) -> Columns:
    """How many operations of each channel were passed over in pauses."""
    rows = source.rows(Kind.SKIPPED)
    return {
        "kind": source.field("flags", rows),
        "comm": source.field("comm", rows),
        "peer": source.field("peer", rows),
        "tag": np.where(source.field("flags", rows) == Op.COLLECTIVE, NONE, source.field("tag", rows)).astype(
            np.int32
        ),
        "channel": source.field("medium", rows),
        "count": source.field("bytes", rows).astype(np.int64),
        "order_ns": source.nanoseconds(source.field("large", rows)),
    }

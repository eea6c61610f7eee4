"""A process's operations, each with its lifetime, and the landings seen in their buffers."""

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.columns import Columns, find_sorted, group_numbers, select
from overlaptrace.read.format import Kind, Op
from overlaptrace.read.process import ProcessRecords
from overlaptrace.trace import NONE, OPERATION_STATES, WATCHED_WORDS

COMPLETE, PENDING, FAILED = (OPERATION_STATES.index(name) for name in ("complete", "pending", "failed"))


def _posted(source: ProcessRecords, calls: Columns, rows: np.ndarray) -> Columns:
    flags, post_call = source.field("flags", rows), source.call_of(rows)
    kind, tag = flags & 15, source.field("tag", rows)
    collective = kind == Op.COLLECTIVE
    named = (source.kind[rows] == Kind.OPERATION) & (source.field("small", rows) != 0)
    lasting = flags & fmt.OUTLIVES_CALL != 0
    state = np.where(lasting | calls["open"][post_call], PENDING, COMPLETE)
    failed = calls["failed"][post_call]
    operations = {
        "kind": kind,
        "site": np.where(named, source.site_of(rows), calls["site"][post_call]),
        "state": np.where(failed, FAILED, state).astype(np.int8),
        "post_call": post_call,
        "complete_call": np.where(lasting & ~failed, NONE, post_call).astype(np.int32),
        "comm": source.field("comm", rows),
        "peer": source.field("peer", rows),
        "tag": np.where(collective, NONE, tag).astype(np.int32),
        "bytes": source.field("bytes", rows).astype(np.int64),
        "bytes_received": np.where(collective, np.maximum(tag, 0), 0).astype(np.int64),
        "memory": (flags >> fmt.MEMORY_SHIFT & 7).astype(np.int8),
        "address": np.zeros(len(rows), np.uint64),
        "channel": np.zeros(len(rows), np.uint32),
        "watched_words": np.zeros(len(rows), np.int8),
        # Messages of one channel match in this order: that of the posts, or of the matched probes.
        "order_ns": calls["start_ns"][post_call],
    }
    details = source.rows(Kind.DETAIL)
    owner = np.searchsorted(rows, details) - 1
    details, owner = details[owner >= 0], owner[owner >= 0]
    for name, field in (
        ("channel", "medium"),
        ("address", "large"),
        ("bytes", "first"),
        ("bytes_received", "second"),
    ):
        operations[name][owner] = source.field(field, details)

    links = source.rows(Kind.PROBED_BY)
    owner, probe = np.searchsorted(rows, links) - 1, find_sorted(rows, source.referred_to_by(links))
    known = (owner >= 0) & (probe != NONE)
    operations["order_ns"][owner[known]] = operations["order_ns"][probe[known]]
    return operations


def _complete_listed(
    source: ProcessRecords, calls: Columns, rows: np.ndarray, lists: np.ndarray, operations: Columns
) -> None:
    distances = source.field("awaits", lists)
    which_list, _ = np.nonzero(distances)
    call = source.call_of(lists)[which_list]
    listed = find_sorted(rows, source.call_rows[call] - distances[distances != 0])
    trusted = (listed != NONE) & ~calls["failed"][call]
    listed, call = listed[trusted], call[trusted]
    operations["complete_call"][listed] = call
    operations["state"][listed] = np.where(calls["open"][call], PENDING, COMPLETE)


def _complete_recorded(source: ProcessRecords, rows: np.ndarray, operations: Columns) -> None:
    records = source.rows(Kind.COMPLETION)
    done = find_sorted(rows, source.referred_to_by(records))
    records, done = records[done != NONE], done[done != NONE]
    flags = source.field("flags", records)
    operations["complete_call"][done] = source.call_of(records)
    operations["state"][done] = flags & 15
    operations["watched_words"][done] = source.field("small", records)
    status = flags & fmt.HAS_STATUS != 0
    for name, field in (("peer", "peer"), ("tag", "tag"), ("bytes", "second")):
        operations[name][done[status]] = source.field(field, records[status])


def _complete_synchronised(operations: Columns) -> None:
    """One-sided and split file operations end at the next sync of their window or file that covers them."""
    syncs = np.flatnonzero(operations["kind"] == Op.SYNC)
    waiting = np.flatnonzero(
        np.isin(operations["kind"], [Op.PUT, Op.GET, Op.IO]) & (operations["state"] == PENDING)
    )
    if not len(syncs) or not len(waiting):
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


def _landings(source: ProcessRecords, rows: np.ndarray, operations: Columns) -> Columns:
    records = source.rows(Kind.LANDING)
    operation = find_sorted(rows, source.referred_to_by(records))
    records, operation = records[operation != NONE], operation[operation != NONE]
    words = np.arange(WATCHED_WORDS)
    # Words beyond the received length are not the message. Of an unfinished receive, all may be.
    counted = np.where(operations["state"] == PENDING, WATCHED_WORDS, operations["watched_words"])[operation]
    changed = (source.field("small", records)[:, None] >> words & 1 != 0) & (words < counted[:, None])
    since = source.nanoseconds(source.field("first", records))
    landings = {
        "operation": operation.astype(np.int32),
        "since_ns": since,
        "seen_ns": np.maximum(source.nanoseconds(source.field("second", records)), since),
        "words": changed.sum(axis=1, dtype=np.int8),
        "first_word": changed.argmax(axis=1).astype(np.int8),
        "last_word": (WATCHED_WORDS - 1 - changed[:, ::-1].argmax(axis=1)).astype(np.int8),
    }
    order = np.lexsort((landings["seen_ns"], operation))
    return select(landings, order[landings["words"][order] > 0])


def decode_operations(source: ProcessRecords, calls: Columns) -> tuple[Columns, Columns]:
    """Operations, with peers as ranks of their own communicator, and landings."""
    carriers = np.flatnonzero((source.kind <= Kind.OPERATION) & (source.kind != Kind.FOLD))
    code = source.field("flags", carriers) & 15
    rows = carriers[(code != Op.NONE) & (code != Op.AWAITS)]
    operations = _posted(source, calls, rows)
    _complete_listed(source, calls, rows, carriers[code == Op.AWAITS], operations)
    _complete_recorded(source, rows, operations)
    _complete_synchronised(operations)
    if (real := operations["kind"] != Op.SYNC).all():
        return operations, _landings(source, rows, operations)
    operations = select(operations, real)
    return operations, _landings(source, rows[real], operations)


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

"""The two headline questions, for each large request: does Test block, and does Start begin the transfer?

Timing gives bounds. An answer is given only if both bounds agree on it.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis import links
from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.movement import cpu_ns, landed_at
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.analysis.places import Places
from overlaptrace.analysis.thresholds import (
    BULK_OF_WORK,
    ROUNDS_FOR_EACH_PEER,
    SLOWEST_COPY,
    SLOWEST_SOCKET_COPY,
    SMALLEST_BLOCKING_BYTES,
    SOCKET_CALL_NS,
)
from overlaptrace.arrays import rows_by_value, scattered
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE

# The collectives in which a rank's own data is part of its result: all of it, or one block.
_KEEPS_ALL = re.compile(r"MPI_I?(allreduce|reduce|scan)", re.IGNORECASE)
_KEEPS_A_BLOCK = re.compile(r"MPI_I?(alltoall|allgather|gather|scatter)", re.IGNORECASE)


@dataclass(frozen=True)
class Progress:
    """A value for each operation."""

    takes_in: np.ndarray  # a receive, or a collective that brings this rank data from others
    tested: np.ndarray  # large enough to tell, with a Test in its lifetime
    tested_at_receiver: np.ndarray  # it only sends, and the end that takes in its data was tested
    blocking_test: np.ndarray  # the Test that carried all of it, or NONE
    test_unsure: np.ndarray  # there is none, yet one may have carried it, or a whole round of it
    in_start: np.ndarray  # the transfer ran inside a posting call
    in_background: np.ndarray  # or while the rank was outside MPI
    deferred: np.ndarray  # or in a later call, after work that could have hidden it


class _Requests(NamedTuple):
    """The large requests. Every array has a value for each of `rows`, and times are on the axis."""

    rows: np.ndarray
    partner: np.ndarray  # its position among them, or NONE
    takes_in: np.ndarray
    peers: np.ndarray  # how many other ranks take part
    kept_bytes: np.ndarray  # of a collective: what the rank may copy from itself
    work_end: np.ndarray  # of the bulk of the work beside it; the post, if there was none
    done: np.ndarray
    share: np.ndarray  # its part of the rank's transfer time, beside others in flight


class _Paid(NamedTuple):
    """As in Movement, for the large requests, and without the copy of the rank's own data."""

    whole: np.ndarray
    in_posts: np.ndarray
    idle: np.ndarray  # the most of `whole` that may have been spent waiting for a peer to call MPI


def _requests(evidence: Evidence) -> _Requests:
    own, trace, rows = evidence.lifetimes, evidence.trace, np.flatnonzero(evidence.large_request)
    takes_in, peers, kept = own.is_receive[rows], np.ones(len(rows), np.int64), np.zeros(len(rows))
    if len(at := np.flatnonzero(own.is_collective[rows])):
        rank, root, sent, received, comm, function = (
            evidence.column(name)[rows[at]]
            for name in ("rank", "peer", "bytes", "bytes_received", "comm", "function")
        )
        names = trace.operations["function"].cat.categories
        keeps_all, keeps_a_block = (
            np.array([bool(kind.match(name)) for name in names])[function]
            for kind in (_KEEPS_ALL, _KEEPS_A_BLOCK)
        )
        ranks = np.array([*map(len, trace.communicators["members"]), 2])[comm]
        # A scatter's root receives only its own block.
        takes_in[at] = (received > 0) & ~((rank == root) & (sent > received))
        peers[at] = np.maximum(ranks - 1, 1)
        kept_share = np.where(keeps_all, 1, keeps_a_block / (peers[at] + 1))
        kept[at] = own.size[rows[at]] * kept_share * ((root < 0) | (rank == root))
    post, done = own.post[rows], landed_at(own, evidence.landed, rows)
    work_end = evidence.activity.work.end_of_bulk(post, done, BULK_OF_WORK)
    of_rank = evidence.exposure.transfer.within(post, done)
    share = np.minimum((evidence.movement.paid_ns[rows] + 1) / (of_rank + 1), 1)
    partner = scattered(rows, np.arange(len(rows)), len(own.size) + 1, NONE).take(own.partner.take(rows))
    return _Requests(rows, partner, takes_in, peers, kept, work_end, done, share)


def _greatest_member(evidence: Evidence, rows: np.ndarray, value: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Of the rows in each one's collective, the position of the greatest `value` up to `most`, or NONE."""
    number, found = evidence.column("collective")[rows], np.full(len(rows), NONE)
    if len(at := np.flatnonzero(number != NONE)):
        found[at] = np.append(at, NONE)[latest_in_group(number[at], value[at], most[at])]
    return found


def _idle_ns(evidence: Evidence, large: _Requests) -> np.ndarray:
    """Call time after its own work while a peer was at work or asleep, if it ended only once that was over.

    A poll that waits for the peer looks like one that moves a fragment without it.
    """
    own, activity, rows = evidence.lifetimes, evidence.activity, large.rows
    to_ns = evidence.column("post_ns")[rows] - own.post[rows]
    start_ns, done_ns = large.work_end + to_ns, large.done + to_ns
    member = _greatest_member(evidence, rows, start_ns, done_ns)
    peer = np.where(own.is_collective[rows], member, large.partner)
    at = np.flatnonzero((peer != NONE) & (start_ns[peer] > start_ns) & (start_ns[peer] <= done_ns))
    peer = peer[at]
    start, back = large.work_end[at], start_ns[peer] - to_ns[at]
    away = activity.work.within(
        np.maximum(start_ns[at] - to_ns[peer], own.post[rows[peer]]), large.work_end[peer]
    )
    polling, longest = (
        evidence.exposure.transfer.within(start, back),
        evidence.movement.longest_test[rows[at]],
    )
    is_inside = (
        (longest != NONE) & (activity.call_start[longest] >= start) & (activity.call_end[longest] <= back)
    )
    idle = np.minimum(np.maximum(polling - is_inside * cpu_ns(evidence.trace, longest), 0), away)
    return scattered(at, idle * large.share[at], len(rows))


def _paid(evidence: Evidence, large: _Requests) -> _Paid:
    own, moved, rows, kept = evidence.lifetimes, evidence.movement, large.rows, large.kept_bytes
    paid, in_posts, idle = moved.paid_ns[rows], moved.paid_in_posts_ns[rows], _idle_ns(evidence, large)
    # A rank's own bytes cost no more each than its peers'. A post before theirs had only its own to copy.
    by_bytes = np.maximum(paid - idle, 0) * kept / np.maximum(kept + moved.volume[rows], 1)
    came_first = (own.ready[rows] > own.posted[rows]) & (in_posts <= kept / SLOWEST_COPY)
    copying = np.where(came_first, in_posts, np.minimum(np.minimum(in_posts, by_bytes), kept / SLOWEST_COPY))
    return _Paid(paid - copying, in_posts - copying, idle)


def _shows_carrier(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """Whether landings tell if one call carried it. They do not if all landed in it or just before it."""
    landed, activity = evidence.landed, evidence.activity
    watched = landed.observed[rows] & landed.end_to_end[rows]
    at = np.flatnonzero(watched & (landed.carrier[rows] == NONE) & (landed.between_calls[rows] == 0))
    last_call = activity.call_start[activity.call_at(landed.end[rows[at]])]
    watched[at] = activity.in_calls().within(landed.start[rows[at]], last_call) > 0
    return watched


def _fastest_ns(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    return evidence.movement.volume[rows] / links.memory_ceiling(evidence.trace, rows)


def _blocking_test(evidence: Evidence, large: _Requests, paid: _Paid) -> tuple[np.ndarray, np.ndarray]:
    """The Test that surely carried each request, or NONE; and whether one may have carried it, or a round.

    Wall time would flag any Test that was descheduled, so the call must have used the CPU for the copy.
    """
    trace, landed, moved, rows = evidence.trace, evidence.landed, evidence.movement, large.rows
    watched, in_tests = _shows_carrier(evidence, rows), moved.paid_in_tests_ns[rows]
    call = np.where(watched, landed.carrier[rows], moved.longest_test[rows])
    used, took = cpu_ns(trace, call), evidence.column("longest_ns", "calls").take(call)
    is_test = evidence.has_role(call, "test")

    def carried(least: np.ndarray, idle: np.ndarray | int, rounds: np.ndarray | int) -> np.ndarray:
        by_timing = 2 * rounds * np.minimum(used, in_tests) >= paid.whole - idle
        # A Test that waits for a GPU's copy may sleep.
        long_enough = landed.on_device[rows] | (rounds * used >= least)
        # MPI may gather a message in a buffer of its own over many Tests, and only unpack it in the last.
        return is_test & (watched | by_timing) & long_enough & (4 * rounds * took >= in_tests - idle)

    least = moved.least_transfer_ns(rows)
    # On a link of unknown rate, a Test as short as a read of the socket buffer may have been either.
    least_possible = np.where(np.isnan(moved.link_ns[rows]), _fastest_ns(evidence, rows), least)
    most_rounds = np.where(evidence.lifetimes.is_collective[rows], ROUNDS_FOR_EACH_PEER * large.peers, 1)
    sure = np.where(carried(least, 0, 1), call, NONE).astype(np.int32)
    return sure, carried(least_possible, paid.idle, most_rounds)


def _unpaid_ns(evidence: Evidence, large: _Requests) -> tuple[np.ndarray, np.ndarray]:
    """Between hosts the link carries on while a rank in MPI has no core, or waits for someone else.

    How much of such time after the work the link surely needed, and how much it may have.
    """
    own, activity, transfer = evidence.lifetimes, evidence.activity, evidence.exposure.transfer
    surely, at_most = np.zeros((2, len(large.rows)))
    if not len(at := np.flatnonzero(own.inter_node[large.rows])) or not len(activity.starts):
        return surely, at_most
    rows, share, done = large.rows[at], large.share[at], large.done[at]
    free = np.maximum(np.maximum(large.work_end[at], own.ready[rows]), own.posted[rows])
    next_call = activity.starts.take(np.searchsorted(activity.ends, free, side="right"), mode="clip")
    start = np.maximum(free, next_call)
    unpaid = done - start - transfer.within(start, done) - activity.work.within(start, done)
    at_most[at] = np.maximum(unpaid, 0) * share

    # Bytes were still on their way for as long as more call time lay ahead than reading them all can take.
    reading = (evidence.movement.volume[rows] / SLOWEST_SOCKET_COPY + SOCKET_CALL_NS) / share
    if len(waited := np.flatnonzero((unpaid > 0) & (transfer.within(start, done) > reading))):
        so_far = np.cumsum(transfer.end - transfer.start)
        target = (transfer.before(done[waited]) - reading[waited]).astype(np.int64)
        piece = np.searchsorted(so_far, target)
        until = transfer.end[piece] - (so_far[piece] - target)
        surely[at[waited]] = activity.off_cpu.within(start[waited], until) * share[waited]
    return surely, at_most


def _where_it_moved(evidence: Evidence, large: _Requests, paid: _Paid) -> tuple[np.ndarray, ...]:
    """In the post, in the background, or deferred, as far as this end can tell."""
    landed, moved, rows = evidence.landed, evidence.movement, large.rows
    through_kernel, polled = moved.through_kernel[rows], moved.polled[rows]
    least, has_window = moved.least_transfer_ns(rows), moved.has_window[rows]
    unpaid, most_unpaid = _unpaid_ns(evidence, large)
    whole = paid.whole + unpaid
    later = np.where(through_kernel, moved.paid_at_end_ns[rows], paid.whole - paid.in_posts) + unpaid
    maybe_in_start = (paid.in_posts >= least) & (paid.in_posts > (whole - paid.idle) / 2)
    in_start = maybe_in_start & (paid.in_posts > whole / 2)
    # An unobserved request that was polled during the work may well have moved in those polls.
    in_later_call = (later >= least) & (later > whole / 2) & ~maybe_in_start & ~polled

    partner = evidence.lifetimes.partner[rows]
    by_partner = moved.paid_ns[partner] * ((partner != NONE) & ~through_kernel)
    rate_known = ~through_kernel | ~np.isnan(moved.link_ns[rows])
    too_cheap = np.where(through_kernel, least, _fastest_ns(evidence, rows))
    in_background = rate_known & (paid.whole + most_unpaid + by_partner < too_cheap) & ~polled & has_window
    # Where bytes pass through the kernel, only the time paid tells whether they were still on their way.
    sighted = landed.observed[rows] & ~through_kernel
    return (
        np.where(sighted, landed.in_posts[rows] > 0.5, in_start),
        np.where(sighted, landed.between_calls[rows] > 0.5, in_background),
        np.where(sighted, landed.in_later_calls[rows] > 0.5, in_later_call) & has_window,
    )


def _receiver(evidence: Evidence, large: _Requests) -> np.ndarray:
    """For one that only sends: the position of its receive, or of the member that paid most, or NONE."""
    own, rows = evidence.lifetimes, large.rows
    paid = (evidence.movement.paid_ns[rows].astype(np.int64) + 1) * large.takes_in
    member = _greatest_member(evidence, rows, paid, np.full(len(rows), paid.max(initial=0)))
    found = np.where(own.is_send[rows], large.partner, member)
    return np.where(~large.takes_in & (found != NONE) & large.takes_in[found], found, NONE)


def progress(evidence: Evidence) -> Progress:
    own, moved, large = evidence.lifetimes, evidence.movement, _requests(evidence)
    rows, paid, receiver = large.rows, _paid(evidence, large), _receiver(evidence, large)
    moves, follows = moved.volume[rows] > 0, receiver != NONE
    tested = moves & (own.size[rows] >= SMALLEST_BLOCKING_BYTES) & (moved.longest_test[rows] != NONE)
    blocking_test, may_block = _blocking_test(evidence, large, paid)

    # A send shares its receive's fate, except for what its own posting call did. A collective that held its
    # receivers up shows that only in its own calls.
    in_start, in_background, deferred = _where_it_moved(evidence, large, paid)
    in_background = np.where(follows, (in_background | in_start)[receiver], in_background)
    deferred = np.where(follows, deferred[receiver] | (deferred & own.is_collective[rows]), deferred)
    held_peer = moved.held_peer
    begins = moves & ~deferred & ~held_peer[rows]

    def spread(values: np.ndarray, otherwise: int = 0) -> np.ndarray:
        return scattered(rows, values, len(held_peer), otherwise)

    return Progress(
        takes_in=spread(large.takes_in),
        tested=spread(tested),
        tested_at_receiver=spread(follows & tested[receiver]),
        blocking_test=spread(np.where(tested, blocking_test, NONE), NONE),
        test_unsure=spread(tested & may_block & (blocking_test == NONE)),
        in_start=spread(begins & in_start),
        in_background=spread(begins & in_background),
        deferred=spread(moves & deferred) | held_peer,
    )


def tally(evidence: Evidence) -> Tally:
    """For each place, and for its receivers apart: the count, the bytes, and the bytes with each answer."""
    own, answered = evidence.lifetimes, evidence.derived(progress)
    rows = np.flatnonzero(evidence.large_request & evidence.owned)
    blocks = answered.blocking_test[rows] != NONE
    is_quick = answered.tested[rows] & ~answered.test_unsure[rows]
    keys = {
        "place": evidence.post_place[rows],
        "takes_in": answered.takes_in[rows],
        "basis": evidence.basis[rows],
        "test_blocks": np.where(blocks, 1, (is_quick & (not evidence.trace.lacks_failed_polls)) - 1),
        "begun": answered.in_start[rows] | answered.in_background[rows],
        "deferred": answered.deferred[rows],
    }
    return {"progress": Sums.by(keys, count=None, bytes=own.size[rows])}


def _majority(size: np.ndarray, yes: np.ndarray, no: np.ndarray) -> bool | None:
    """None unless a third of the bytes answer at all."""
    return bool(size[yes].sum() > size[no].sum()) if 3 * size[yes | no].sum() >= size.sum() else None


def progress_table(places: Places, votes: Sums) -> pd.DataFrame:
    """Summary.progress: a row for each place that starts large requests, the most bytes first."""
    records = []
    for rows in rows_by_value(votes["place"]):
        both, place = votes.where(rows), votes["place"][rows[0]]
        # Receives can be watched, and a sender's calls may only wait for the copy that its receiver makes.
        own = both.where(both["takes_in"] == both["takes_in"].any())
        begins = _majority(own["bytes"], own["begun"], own["deferred"])
        # Receivers with no work of their own cannot tell that a sender held them up through its work.
        if begins is None and _majority(both["bytes"], both["begun"], both["deferred"]) is False:
            begins = False
        records.append(
            {
                "site": places.labels[place],
                "user_site": places.user_labels[place],
                "test_blocks": _majority(own["bytes"], own["test_blocks"] == 1, own["test_blocks"] == 0),
                "start_transfers": begins,
                "basis": BASES[int(np.bincount(own["basis"], own["bytes"]).argmax())],
                **both.totals(),
            }
        )
    columns = ["site", "test_blocks", "start_transfers", "basis", "count", "bytes", "user_site"]
    table = pd.DataFrame(records, columns=columns, dtype=object).astype({"count": int, "bytes": int})
    return table.sort_values("bytes", ascending=False, kind="stable", ignore_index=True)

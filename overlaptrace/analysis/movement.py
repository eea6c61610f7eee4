"""Which calls paid for each operation's transfer, from landings where there are any and else from timing."""

from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.analysis import links, thresholds
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.exposure import IN_POSTS, IN_TESTS, Exposure, in_flight
from overlaptrace.analysis.landings import Landings
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.stalls import Stalls
from overlaptrace.analysis.thresholds import LARGE_BYTES
from overlaptrace.arrays import flags_at, scattered
from overlaptrace.arrays.columns import Columns
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.arrays import Arrays


@dataclass(frozen=True)
class Movement:
    """A value for each row of Trace.operations, in nanoseconds."""

    volume: np.ndarray  # bytes that must cross the link
    link_ns: np.ndarray  # their time on a link that was calibrated or learnt, or NaN
    rounds: np.ndarray  # the fewest steps in which a collective can reach all its hosts
    # Bytes between hosts wait in socket buffers, so their landing says little about when they crossed.
    through_kernel: np.ndarray
    least_transfer_ns: np.ndarray  # the least call time that can be most of it, and not only a hand-over
    # On the axis: when its last bytes were seen to land, or else its completion; and the end of the bulk of
    # the work before that, or its post if there was none.
    done: np.ndarray
    work_end: np.ndarray
    # Exposed transfer time. A receive has it to itself and other receives, since sends ride along.
    paid_ns: np.ndarray
    paid_in_posts_ns: np.ndarray
    # These four are for large operations only.
    paid_in_tests_ns: np.ndarray
    paid_at_end_ns: np.ndarray  # after the last stretch of work
    paid_after_stall_ns: np.ndarray
    longest_test: np.ndarray  # the call with the most CPU time among the Tests in its lifetime, or NONE
    polled: np.ndarray  # a Test came before the last stretch of work
    window_ns: np.ndarray  # work from when it was ready until it had landed, or completed
    has_window: np.ndarray
    offered_window: np.ndarray  # the program left work between the post and the completion
    # The other end sat in MPI through this end's work, getting nowhere. Large receives are left out: their
    # landings say more.
    held_peer: np.ndarray


def cpu_ns(calls: Arrays, rows: np.ndarray) -> np.ndarray:
    """Of these calls, or of the longest of folded ones. One too short to be measured was not descheduled."""
    measured = calls.cpu_ns.take(rows)
    return np.where(measured != NONE, measured, calls.longest_ns.take(rows))


def _longest_test(trace: Trace, rows: np.ndarray) -> np.ndarray:
    calls, operations = trace.arrays.calls, trace.arrays.operations
    rows = rows.take(np.argsort(operations.complete_call.take(rows), kind="stable"))
    return native.run("longest_tests", calls=calls, operations=operations, by_completion=rows)["longest"]


def _paid(own: Lifetimes, landed: Landings, exposure: Exposure, moving: Columns) -> Columns:
    is_large, transfer = own.size >= LARGE_BYTES, exposure.transfer
    receives = in_flight(
        own, own.is_receive & own.communicates, exposure.weight, moving["began"], moving["done"]
    )
    paid_ns = receives.shares(*exposure.paid)[IN_POSTS:]
    paid_ns += exposure.paid_ns[IN_POSTS:] * ~own.is_receive
    at_end = receives.share_after(transfer, moving["work_end"], is_large)
    at_end += exposure.in_flight.share_after(transfer, moving["work_end"], is_large & ~own.is_receive)
    return {
        "paid_ns": paid_ns.sum(axis=0),
        "paid_in_posts_ns": paid_ns[0].copy(),
        "paid_in_tests_ns": paid_ns[IN_TESTS - IN_POSTS] * is_large,
        "paid_at_end_ns": at_end,
        "paid_after_stall_ns": receives.share_after(transfer, landed.resumed, is_large),
    }


def movement(
    trace: Trace, activity: Activity, own: Lifetimes, landed: Landings, exposure: Exposure, stalls: Stalls
) -> Movement:
    through_kernel, ranks = own.inter_node, trace.arrays.ranks
    if ranks.rdma.any():
        has_rdma = flags_at(ranks.rank[ranks.rdma], ranks.rank.max() + 1)
        through_kernel = through_kernel & ~has_rdma.take(trace.arrays.operations.rank)
    hosts = links.hosts_spanned(trace, own)
    volume, is_large = links.bytes_on_link(trace, own, hosts), own.size >= LARGE_BYTES
    rounds = np.frexp(np.maximum(hosts, 2) - 1)[1].astype(np.int8)
    link = {
        "through_kernel": through_kernel,
        "volume": volume,
        "link_ns": links.link_ns(trace, own.inter_node, volume),
    }
    found = native.run(
        "windows_of_work",
        thresholds=thresholds,
        lifetimes=own,
        landed=landed,
        link=link,
        work=activity.work,
        transfer=exposure.transfer,
        in_tests=activity.in_tests,
    )
    return Movement(
        **link,
        **found["windows"],
        **{name: found["moving"][name] for name in ("least_transfer_ns", "done", "work_end")},
        **_paid(own, landed, exposure, found["moving"]),
        rounds=scattered(np.flatnonzero(own.is_collective), rounds, len(volume), 1),
        longest_test=_longest_test(trace, np.flatnonzero(is_large)),
        held_peer=flags_at(stalls.busy, len(volume)) & (own.is_send | (own.is_receive & ~is_large)),
    )

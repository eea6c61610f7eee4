"""Which calls paid for each operation's transfer, from landings where there are any and else from timing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from overlaptrace import native
from overlaptrace.analysis import links
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.exposure import IN_POSTS, IN_TESTS, Exposure, in_flight
from overlaptrace.analysis.landings import Landings
from overlaptrace.analysis.lifetimes import Lifetimes
from overlaptrace.analysis.stalls import Stalls
from overlaptrace.analysis.thresholds import (
    BULK_OF_WORK,
    LARGE_BYTES,
    QUICK_COPY,
    SLOWEST_SOCKET_COPY,
    SMALLEST_WINDOW,
    SOCKET_CALL_NS,
    SURE_WINDOW_NS,
)
from overlaptrace.arrays import flags_at, is_one_of, scattered
from overlaptrace.arrays.intervals import NEVER
from overlaptrace.trace import NONE, Trace


@dataclass(frozen=True)
class Movement:
    """A value for each row of Trace.operations, in nanoseconds."""

    volume: np.ndarray  # bytes that must cross the link
    link_ns: np.ndarray  # their time on a link that was calibrated or learnt, or NaN
    rounds: np.ndarray  # the fewest steps in which a collective can reach all its hosts
    # Bytes between hosts wait in socket buffers, so their landing says little about when they crossed.
    through_kernel: np.ndarray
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

    def least_transfer_ns(self, rows: np.ndarray) -> np.ndarray:
        """The least call time that can be most of the transfer, and not only a hand-over."""
        volume, link_ns = self.volume[rows], self.link_ns[rows]
        socket_copy = volume / SLOWEST_SOCKET_COPY + SOCKET_CALL_NS
        crossing = np.where(np.isnan(link_ns), socket_copy, link_ns / 2)
        return np.where(self.through_kernel[rows], crossing, volume / QUICK_COPY)


def cpu_ns(trace: Trace, rows: np.ndarray) -> np.ndarray:
    """Of these calls, or of the longest of folded ones. One too short to be measured was not descheduled."""
    measured = trace.calls["cpu_ns"].to_numpy().take(rows)
    return np.where(measured != NONE, measured, trace.calls["longest_ns"].to_numpy().take(rows))


def _longest_test(trace: Trace, rows: np.ndarray) -> np.ndarray:
    order = np.argsort(trace.operations["complete_call"].to_numpy().take(rows), kind="stable")
    given = {"calls": trace.calls, "operations": trace.operations, "by_completion": rows.take(order)}
    return native.run("longest_tests", **given)["longest"]


def landed_at(lifetimes: Lifetimes, landed: Landings, rows: np.ndarray) -> np.ndarray:
    """When these operations' last bytes were seen to land, or else when they completed."""
    done, whole = lifetimes.complete[rows], np.flatnonzero((landed.observed & landed.end_to_end)[rows])
    done[whole] = np.clip(landed.end[rows[whole]], lifetimes.posted[rows[whole]], done[whole])
    return done


class _Windows(NamedTuple):
    """As in Movement."""

    last_work_end: np.ndarray  # the post, if there was no work
    polled: np.ndarray
    window_ns: np.ndarray
    has_window: np.ndarray
    offered_window: np.ndarray


def _windows(
    trace: Trace, activity: Activity, lifetimes: Lifetimes, landed: Landings, exposure: Exposure
) -> _Windows:
    work, count = activity.work, len(lifetimes.post)
    offered = work.within(lifetimes.post, lifetimes.complete)
    rows = np.flatnonzero(offered > 0)
    post, ready, done = lifetimes.post[rows], lifetimes.ready[rows], landed_at(lifetimes, landed, rows)
    last_work_end = lifetimes.post.copy()
    last_work_end[rows] = over = work.end_of_bulk(post, done, BULK_OF_WORK)
    tests = activity.in_calls(is_one_of(trace.calls["role"], ["test"]))
    window = work.within(ready, done)
    least = np.clip(
        SMALLEST_WINDOW * exposure.transfer.within(post, lifetimes.complete[rows]), 1, SURE_WINDOW_NS
    )
    polled = tests.within(np.maximum(ready, lifetimes.posted[rows]), over) > 0
    found = (polled, window, window >= least, offered[rows] >= least)
    return _Windows(last_work_end, *(scattered(rows, values, count) for values in found))


def _paid(
    lifetimes: Lifetimes,
    landed: Landings,
    exposure: Exposure,
    through_kernel: np.ndarray,
    last_work_end: np.ndarray,
) -> dict[str, np.ndarray]:
    is_receive, is_large = lifetimes.is_receive, lifetimes.size >= LARGE_BYTES
    began, done = lifetimes.post, lifetimes.complete
    if len(rows := np.flatnonzero(landed.observed & landed.end_to_end)):
        began, done = began.copy(), done.copy()
        began[rows] = np.where(through_kernel[rows], began[rows], landed.start[rows])
        done[rows] = landed_at(lifetimes, landed, rows)
    receives = in_flight(lifetimes, is_receive & lifetimes.communicates, exposure.weight, began, done)
    paid_ns = receives.shares(*exposure.paid)[IN_POSTS:]
    np.copyto(paid_ns, exposure.paid_ns[IN_POSTS:], where=~is_receive)
    in_tests = at_end = after_stall = np.broadcast_to(0.0, len(is_large))
    if is_large.any():
        own_end, others_end = (
            np.where(is_large & side, last_work_end, NEVER) for side in (is_receive, ~is_receive)
        )
        at_end = receives.share_after(exposure.transfer, own_end)
        at_end += exposure.in_flight.share_after(exposure.transfer, others_end)
        in_tests = paid_ns[IN_TESTS - IN_POSTS] * is_large
        after_stall = receives.share_after(exposure.transfer, landed.resumed) * is_large
    return {
        "paid_ns": paid_ns.sum(axis=0),
        "paid_in_posts_ns": paid_ns[0],
        "paid_in_tests_ns": in_tests,
        "paid_at_end_ns": at_end,
        "paid_after_stall_ns": after_stall,
    }


def movement(
    trace: Trace,
    activity: Activity,
    lifetimes: Lifetimes,
    landed: Landings,
    exposure: Exposure,
    stalls: Stalls,
) -> Movement:
    through_kernel, ranks = lifetimes.inter_node, trace.ranks
    if (has_rdma := ranks["rdma"].to_numpy()).any():
        rdma = flags_at(ranks["rank"].to_numpy()[has_rdma], ranks["rank"].max() + 1)
        through_kernel = through_kernel & ~rdma.take(trace.operations["rank"].to_numpy())
    hosts = links.hosts_spanned(trace, lifetimes)
    volume = links.bytes_on_link(trace, lifetimes, hosts)
    rounds = np.frexp(np.maximum(hosts, 2) - 1)[1].astype(np.int8)
    windows = _windows(trace, activity, lifetimes, landed, exposure)._asdict()
    return Movement(
        volume=volume,
        link_ns=links.link_ns(trace, lifetimes, volume),
        rounds=scattered(np.flatnonzero(lifetimes.is_collective), rounds, len(volume), 1),
        through_kernel=through_kernel,
        longest_test=_longest_test(trace, np.flatnonzero(lifetimes.size >= LARGE_BYTES)),
        held_peer=flags_at(stalls.busy, len(volume))
        & (lifetimes.is_send | (lifetimes.is_receive & (lifetimes.size < LARGE_BYTES))),
        **_paid(lifetimes, landed, exposure, through_kernel, windows.pop("last_work_end")),
        **windows,
    )

"""Which calls paid for each operation's transfer, from sightings where there are any and else from timing."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis import links
from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.exposure import Exposure, in_flight
from overlaptrace.analysis.intervals import Intervals
from overlaptrace.analysis.lifetimes import LARGE_BYTES, Lifetimes
from overlaptrace.analysis.sightings import Sightings
from overlaptrace.trace import NONE, Trace

# Work shorter than this share of the exposed transfer beside it is no window, unless it is plainly meant.
SMALLEST_WINDOW, SURE_WINDOW_NS = 0.1, 2_000_000
# Interrupts in a Test loop look like scraps of work, so the work is over when this share of it is.
BULK_OF_WORK = 0.9


@dataclass(frozen=True)
class Movement:
    """A value for each row of Trace.operations, in nanoseconds."""

    volume: np.ndarray  # bytes that must cross the link
    link_ns: np.ndarray  # their calibrated time, or NaN
    rounds: np.ndarray  # the fewest steps in which a collective can reach all its hosts
    # Bytes between hosts wait in socket buffers, so their landing says little about when they crossed.
    through_kernel: np.ndarray
    # Exposed transfer time. A receive has it to itself and other receives, since sends ride along.
    paid_ns: np.ndarray
    paid_in_posts_ns: np.ndarray
    paid_in_tests_ns: np.ndarray
    paid_at_end_ns: np.ndarray  # after the last stretch of work
    paid_after_stall_ns: np.ndarray
    longest_test: np.ndarray  # the call with the most CPU time among the Tests in its lifetime, or NONE
    polled: np.ndarray  # a Test came before the last stretch of work
    window_ns: np.ndarray  # work from when it was ready until it had landed, or completed
    has_window: np.ndarray
    offered_window: np.ndarray  # the program left work between the post and the completion
    # How long the other end sat in MPI through this end's last stretch of work, getting nowhere.
    # Large receives are left out: their sightings say more. It needs both ends, so stalls.py fills it in.
    peer_stalled_ns: np.ndarray

    def is_a_transfer(self, time_ns: np.ndarray) -> np.ndarray:
        """Whether that much call time can be most of the transfer, and not only a hand-over."""
        socket_copy = self.volume / links.SLOWEST_SOCKET_COPY + links.SOCKET_CALL_NS
        crossing = np.where(np.isnan(self.link_ns), socket_copy, self.link_ns / 2)
        return time_ns >= np.where(self.through_kernel, crossing, self.volume / links.FASTEST_COPY)


def cpu_ns(trace: Trace) -> np.ndarray:
    """Of each call, or of the longest of folded ones. One too short to be measured was not descheduled."""
    measured = trace.calls["cpu_ns"].to_numpy()
    return np.where(measured != NONE, measured, trace.calls["longest_ns"].to_numpy())


def _longest_test(trace: Trace, rows: np.ndarray) -> np.ndarray:
    calls, operations = trace.calls, trace.operations
    first, last = operations["post_call"].to_numpy(), operations["complete_call"].to_numpy()
    lane = calls["lane"].to_numpy()
    rows = rows[(last[rows] > first[rows]) & (lane[last[rows]] == lane[first[rows]])]
    longest = np.full(len(operations), NONE)
    if len(rows):
        # CPU time in the upper bits and the row in the lower ones, so that the maximum names its call.
        keyed = np.minimum(cpu_ns(trace) >> 4, 2**31 - 1) << 32 | np.arange(len(calls))
        keyed = np.r_[np.where((calls["role"] == "test").to_numpy(), keyed, NONE), NONE]
        best = np.maximum.reduceat(keyed, np.column_stack([first[rows], last[rows] + 1]).ravel())[::2]
        longest[rows] = np.where(best == NONE, NONE, best & 0xFFFFFFFF)
    return longest


def landed_at(life: Lifetimes, seen: Sightings) -> np.ndarray:
    """When each operation's last bytes were seen to land, or else when it completed."""
    return np.where(
        seen.observed & seen.end_to_end, np.clip(seen.end, life.posted, life.complete), life.complete
    )


def movement(
    trace: Trace, activity: Activity, life: Lifetimes, seen: Sightings, exposure: Exposure
) -> Movement:
    role = trace.calls["role"]
    tests = activity.in_calls((role == "test").to_numpy())
    posts = activity.in_calls((role == "post").to_numpy())
    rdma = trace.ranks.set_index("rank")["rdma"].reindex(trace.operations["rank"]).to_numpy(bool)
    through_kernel = life.inter_node & ~rdma
    whole = seen.observed & seen.end_to_end
    landed = landed_at(life, seen)
    began = np.where(whole & ~through_kernel, seen.start, life.post)
    rows = np.flatnonzero(life.is_receive & life.communicates)
    receives = in_flight(life, rows, exposure.weight, began, landed)

    def paid(time: Intervals, after: np.ndarray | None = None) -> np.ndarray:
        return np.where(life.is_receive, receives.share(time, after), exposure.in_flight.share(time, after))

    hosts = links.hosts_spanned(trace)
    volume = links.bytes_on_link(trace, life, hosts)
    link_ns = links.calibrated_ns(trace, life, volume)
    last_work_end = activity.work.end_of_bulk(life.post, landed, BULK_OF_WORK)
    window = activity.work.within(life.ready, landed)
    least_window = np.clip(
        SMALLEST_WINDOW * exposure.transfer.within(life.post, life.complete), 1, SURE_WINDOW_NS
    )
    return Movement(
        volume=volume,
        link_ns=link_ns,
        rounds=np.where(life.is_collective, np.frexp(np.maximum(hosts, 2) - 1)[1], 1).astype(np.int8),
        through_kernel=through_kernel,
        paid_ns=paid(exposure.transfer),
        paid_in_posts_ns=paid(exposure.transfer & posts),
        paid_in_tests_ns=paid(exposure.transfer & tests),
        paid_at_end_ns=paid(exposure.transfer, last_work_end),
        paid_after_stall_ns=paid(exposure.transfer, seen.resumed),
        longest_test=_longest_test(trace, np.flatnonzero(life.size >= LARGE_BYTES)),
        polled=tests.within(np.maximum(life.ready, life.posted), last_work_end) > 0,
        window_ns=window,
        has_window=window >= least_window,
        offered_window=activity.work.within(life.post, life.complete) >= least_window,
        peer_stalled_ns=np.zeros(0, np.int64),
    )

"""What each rank was doing: computing, resting, or in MPI."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from overlaptrace import native
from overlaptrace.analysis.device_activity import (
    compute_kernels,
    displaced,
    kernel_steps,
    on_own_cores,
    outside_gpu_calls,
)
from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.naps import naps
from overlaptrace.analysis.threads import InMpi, Threads, ThreadStates, threads
from overlaptrace.analysis.thresholds import (
    LONGEST_SPIN_NS,
    NATIVE_SPIN_NS,
    PYTHON_SPIN_NS,
    SHORTEST_WORK_NS,
    SPIN_SHARE_OF_POLL,
)
from overlaptrace.arrays import flags_at, is_ordered
from overlaptrace.arrays.intervals import NOTHING, Axis, Intervals, count_up_to
from overlaptrace.trace import COMMUNICATION_ROLES, NONE, Trace


@dataclass(frozen=True)
class Activity:
    """All times are on `axis`."""

    axis: Axis
    # For each call. Folded polls are packed, with their spinning, at the end of the time that they span.
    call_start: np.ndarray
    call_end: np.ndarray
    recorded: Intervals  # from MPI_Init to MPI_Finalize, without pauses
    run: Intervals  # the selected part of that
    # What hides communication: compute, and the main thread's rests for reasons of its own.
    compute: Intervals
    work: Intervals  # the stretches of that which are long enough to hide something behind
    host_compute: Intervals  # the same as `compute`, but for the steps that launch kernels
    cpu_kernels: Intervals  # when kernels needed the host's own cores
    displaced: Intervals  # the part of that which is no compute, since MPI held a core that they lacked
    threads: Threads
    idle: Intervals
    off_cpu: Intervals
    # Communication calls and their naps in order of time, cut so that a rank's threads never count twice.
    calls: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    is_nap: np.ndarray
    is_test: np.ndarray
    # Other calls, in the run, with a core, and with neither compute nor communication beside them.
    file_io: InMpi
    local: InMpi

    @cached_property
    def in_calls(self) -> Intervals:
        """The time in communication calls."""
        return Intervals(self.starts, self.ends)

    @cached_property
    def in_tests(self) -> Intervals:
        rows = np.flatnonzero(self.is_test)
        return Intervals(self.starts.take(rows), self.ends.take(rows))

    @property
    def naps(self) -> Intervals:
        return Intervals(self.starts[self.is_nap], self.ends[self.is_nap])

    def call_at(self, time: np.ndarray) -> np.ndarray:
        """The last communication call that began before each time, or NONE."""
        return np.hstack((np.int32(NONE), self.calls)).take(count_up_to(self.starts, time - 1))


def python_sites(trace: Trace) -> np.ndarray:
    """For NONE, and then for each site: whether Python called MPI."""
    files, modules = trace.sites["file"], trace.sites["module"]
    is_julia = np.array([file.endswith(".jl") for file in files], bool)
    return np.r_[False, files.to_numpy(bool) & ~modules.to_numpy(bool) & ~is_julia]


def _lay_out(trace: Trace, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    spins = {"share_of_poll": SPIN_SHARE_OF_POLL, "longest_spin_ns": LONGEST_SPIN_NS}
    spin_ns = np.where(python_sites(trace), PYTHON_SPIN_NS, NATIVE_SPIN_NS)
    laid = native.run("lay_out_calls", axis=axis, calls=trace.arrays.calls, spin_ns=spin_ns, **spins)
    return laid["start"], laid["end"]


def _marked_work(trace: Trace, axis: Axis, states: ThreadStates, in_mpi: InMpi) -> Intervals:
    """Time outside MPI in a marked region of another thread than the main one."""
    regions, is_main, work = trace.regions, trace.arrays.lanes.main, NOTHING
    if regions.empty or is_main.all():
        return work
    marked = regions[(regions["source"] == "marked") & ~is_main[regions["lane"]]]
    thread = states.of_lane[trace.arrays.calls.lane[in_mpi.call]]
    for number, rows in marked.groupby(states.of_lane[marked["lane"]]):
        work |= axis.intervals(rows) - in_mpi.time(thread == number)
    return work


def _file_calls(trace: Trace) -> np.ndarray:
    """MPI-IO's calls, and the waits and polls for nothing but its requests."""
    calls, operations = trace.arrays.calls, trace.arrays.operations
    flags, is_io, call = calls.has("role", "io"), operations.has("kind", "io"), operations.complete_call
    if not is_io.any():
        return flags
    flags = flags | (flags_at(call[is_io], len(calls)) & ~flags_at(call[~is_io], len(calls)))
    polls, following = polls_and_their_ends(trace)
    flags[polls] = flags[following]
    return flags


def polls_and_their_ends(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """The polls that found nothing, and the next wait or poll of each one's thread that did, or itself."""
    found = native.run("ends_of_polls", calls=trace.arrays.calls, operations=trace.arrays.operations)
    return found["polls"], found["following"]


def _part(in_mpi: InMpi, flags: np.ndarray, inside: Intervals) -> tuple[np.ndarray, InMpi]:
    """The flagged calls' time in a set, with their rows in `in_mpi`. `flags` has one for each call."""
    if not flags.any():
        return in_mpi.call[:0], InMpi(*(values[:0] for values in in_mpi))
    order = None if is_ordered(in_mpi.start) else np.argsort(in_mpi.start, kind="stable")
    given = in_mpi if order is None else InMpi(*(values.take(order) for values in in_mpi))
    found = native.run("calls_within", set=inside, given=given, wanted=flags)
    rows = found.pop("row")
    return rows if order is None else order.take(rows), InMpi(**found)


def _with_kernels(
    trace: Trace, axis: Axis, host: Intervals, recorded: Intervals, steps: Steps, stalled: Intervals
) -> tuple[Intervals, Intervals, Intervals, Intervals]:
    """Activity.host_compute, compute and work, and the kernels."""
    if not len(trace.device_work) and not len(trace.device_calls):
        return host, host, host.at_least(SHORTEST_WORK_NS), NOTHING
    host = outside_gpu_calls(trace, axis, host)
    kernels = axis.intervals(compute_kernels(trace))
    host_only = host - kernel_steps(trace, axis, recorded, steps)
    compute = ((kernels - stalled) & recorded) | host_only
    # Short kernels in quick succession are one stretch of work.
    bursts = Intervals.union(kernels.start, kernels.end + SHORTEST_WORK_NS)
    bursts = Intervals(bursts.start, bursts.end - SHORTEST_WORK_NS).at_least(SHORTEST_WORK_NS)
    return host, compute, (compute & bursts) | host_only.at_least(SHORTEST_WORK_NS), kernels - stalled


def _until_all_came(
    trace: Trace, in_mpi: InMpi, is_file: np.ndarray, delay_ns: np.ndarray
) -> tuple[InMpi, np.ndarray]:
    """`in_mpi` with collective file calls cut at the last rank's arrival, and flags for those that waited."""
    call = trace.arrays.operations.post_call
    rows = np.flatnonzero((delay_ns > 0) & is_file[call]) if is_file.any() else call[:0]
    if len(call := call[rows]):
        in_mpi = in_mpi._replace(end=in_mpi.end.copy())
        in_mpi.end[call] = np.minimum(in_mpi.start[call] + delay_ns[rows], in_mpi.end[call])
    return in_mpi, flags_at(call, len(is_file))


def activity(trace: Trace, steps: Steps, delay_ns: np.ndarray) -> Activity:
    """`delay_ns` is Peers.delay_ns."""
    axis, calls, lanes = Axis(trace), trace.arrays.calls, trace.arrays.lanes
    start, end = _lay_out(trace, axis)
    recorded = axis.intervals(trace.arrays.ranks) - axis.intervals(trace.arrays.pauses)
    run, states = recorded - axis.intervals(trace.arrays.unselected), ThreadStates(trace, axis)
    in_mpi = InMpi(np.arange(len(calls), dtype=np.int32), start, end)
    if len((napped := naps(trace, axis, states, start, end)).call):
        in_mpi = InMpi(*map(np.concatenate, zip(in_mpi, napped, strict=True)))
    did = threads(trace, axis, states, in_mpi)

    is_main = lanes.main
    on_main = slice(None) if is_main.all() else is_main[calls.lane[in_mpi.call]]
    has_main = axis.intervals(trace.ranks[np.isin(trace.arrays.ranks.rank, lanes.rank[is_main])])
    others_work = (did.work | _marked_work(trace, axis, states, in_mpi)) & recorded
    host = ((has_main & recorded) - in_mpi.time(on_main) - did.main_held) | others_work
    cpu_kernels = on_own_cores(trace, axis, states)
    stalled = displaced(trace, axis, states, in_mpi, cpu_kernels)
    host, compute, work, kernels = _with_kernels(trace, axis, host, recorded, steps, stalled)

    is_file = _file_calls(trace)
    communicates = calls.has("role", *COMMUNICATION_ROLES) & ~is_file
    meeting, waited = _until_all_came(trace, in_mpi, is_file, delay_ns)
    rows, messages = _part(meeting, communicates | waited, recorded)
    # It takes another thread, or a GPU, to be at work or in a second call during a call.
    taken = did.queued_in_mpi
    if not is_main.all() or len(others_work.start) or len(kernels.start):
        taken = taken | compute | messages.time()
    elif waited.any():
        taken = taken | messages.time()
    _, file_io = _part(in_mpi, is_file, run - taken)
    _, local = _part(in_mpi, ~communicates & ~is_file, run - taken - file_io.time())

    resting = NOTHING
    if len(did.main_at_rest.start) or len(did.queued_in_mpi.start):
        served = in_mpi.time() - compute - did.queued_in_mpi
        resting = ((did.main_at_rest | did.queued_in_mpi) & recorded) - others_work - kernels - served
    return Activity(
        axis=axis,
        call_start=start,
        call_end=end,
        recorded=recorded,
        run=run,
        compute=compute,
        work=work,
        host_compute=host,
        cpu_kernels=cpu_kernels,
        displaced=stalled,
        threads=did,
        idle=resting - did.queued,
        off_cpu=resting & did.queued,
        calls=messages.call.astype(np.int32, copy=False),
        starts=messages.start,
        ends=messages.end,
        is_nap=rows >= len(calls),
        is_test=calls.has("role", "test").take(messages.call),
        file_io=file_io,
        local=local,
    )

"""The merged trace: the one thing that the readers hand to the analyses.

Every table has a plain RangeIndex. A column that refers to another table holds a row position in it,
or NONE. Times are int64 nanoseconds on one clock for all ranks, counted from the start of the trace.
Ranks are numbered as in MPI_COMM_WORLD; the ranks of a spawned world follow those of its parent.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.trace.arrays import TraceArrays

NONE = -1
WATCHED_WORDS = 16

ENDINGS = ("finalized", "aborted", "unfinished", "missing")
# What a call is for. Only COMMUNICATION_ROLES can be exposed time.
ROLES = ("local", "lifecycle", "io", "post", "blocking", "wait", "test", "probe")
COMMUNICATION_ROLES = ("post", "blocking", "wait", "test", "probe")
# These complete only once their receive has been posted, whatever their size.
SYNCHRONOUS_SENDS = ("MPI_Ssend", "MPI_Issend", "MPI_Ssend_init")
OPERATION_KINDS = ("send", "receive", "collective", "probe", "put", "get", "io", "other")
OPERATION_STATES = ("complete", "pending", "cancelled", "freed", "failed")
# How the call that completed an operation is known. Some profilers do not record it.
COMPLETIONS = ("recorded", "inferred", "guessed")
MEMORY_KINDS = ("unknown", "host", "pinned", "device", "managed")
# The constructor that cut a datatype into blocks, with its kin; "" for a contiguous one.
DATATYPES = ("", "vector", "indexed", "struct", "subarray", "resized")
SCOPES = ("intra-node", "inter-node")
# "absent": the rank used a GPU, or may have, and its work there was not recorded.
GPU_STATES = ("none", "recorded", "absent")
# What is known of a rank's threads. "timed": the kernel refused sampling, so only their CPU clocks were read.
THREAD_RECORDINGS = ("none", "timed", "sampled")
# "queued": able to run, with no core. "joining": asleep until another thread wakes it.
THREAD_STATES = ("running", "asleep", "queued", "joining", "maybe-joining")
DIRECTIONS = ("unknown", "host-to-device", "device-to-host", "device-to-device", "host-to-host")
# The calls that hold a thread until work on the GPU is done.
SYNC_KINDS = ("device-sync", "stream-sync", "event-sync", "blocking-copy")
DEVICE_CALL_KINDS = ("launch", "graph-launch", "copy", "memset", "event-record", "stream-wait", *SYNC_KINDS)


class Frame(NamedTuple):
    """One frame of a call stack. What is unknown is "" or 0."""

    label: str  # "halo.c:71", else the function, else module+offset
    file: str
    line: int
    function: str
    module: str  # the binary's path; "" for Python


class Job(NamedTuple):
    """One of several launches that were traced into one folder."""

    number: int  # from 1, in the order of their starts
    program: str
    ranks: int
    seconds: float


@dataclass(frozen=True)
class LeftOut:
    """The middle of a run that outgrew --max-size. The tables have it as a pause; these are its totals."""

    calls: Mapping[str, tuple[int, int]]  # function -> its count and its nanoseconds
    messages: int  # that were sent
    bytes: int
    communication_ns: int = 0  # in calls of COMMUNICATION_ROLES
    # Since MPI_Init returned.
    start_ns: int = 0
    end_ns: int = 0

    @property
    def call_count(self) -> int:
        return sum(count for count, _ in self.calls.values())


def _one_of(*names: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(names))


# table -> column -> (dtype, value where the source does not say). docs/python.md explains each column.
SCHEMA: dict[str, dict[str, tuple[Any, Any]]] = {
    # One row for each rank held, in order of rank. A rank whose files are lost is "missing".
    "ranks": {
        "rank": ("int32", NONE),
        "world": ("int32", 0),
        "host": ("object", ""),
        "pid": ("int64", NONE),
        "ended": (_one_of(*ENDINGS), "finalized"),
        "running": ("bool", False),  # its process was alive when the trace was read
        "recording_stopped": ("bool", False),  # as when the disk failed
        "start_ns": ("int64", 0),  # end of MPI_Init
        "end_ns": ("int64", 0),  # start of MPI_Finalize, or the last thing recorded
        "starved_ns": ("int64", NONE),  # between those two, its main thread was ready but had no CPU
        "overhead_ns": ("int64", NONE),  # the recorder's estimate of its own cost, over all threads
        "mpi": ("object", ""),  # the library's own version text
        "rdma": ("bool", False),  # it had a network device open that writes straight to memory
        "interface_megabits": ("int64", NONE),  # a second, as its network's interfaces report
        "round_trip_ns": ("int64", NONE),  # the shortest that the kernel timed on its busiest TCP connection
        # Hexadecimal masks, or "": the CPUs that its threads may use, and all that a binding could give.
        "cpus": ("object", ""),
        "host_cpus": ("object", ""),
        "machine": ("object", ""),  # the same for hosts that are containers on one set of CPUs
        "clock_error_ns": ("float64", 0.0),  # NaN: nothing ties this rank's clock to the others
        "clock_offset_ns": ("int64", 0),  # its host's clock less the first host's, at its first record
        "clock_drift": ("float64", 0.0),
        "threads": (_one_of(*THREAD_RECORDINGS), "none"),
        "gpu": (_one_of(*GPU_STATES), "none"),
        "gpu_problem": ("object", ""),  # why its GPU data is absent, and what to do
    },
    "lanes": {
        "rank": ("int32", NONE),
        "kind": (_one_of("thread", "stream"), "thread"),
        "name": ("object", ""),
        "main": ("bool", False),  # the thread that started MPI
        "device": ("int32", NONE),
    },
    # One row for each call stack. The first five columns are those of its innermost Frame.
    "sites": {
        "label": ("object", ""),  # "halo.c:71", else the function, else module+offset
        "file": ("object", ""),
        "line": ("int32", 0),
        "function": ("object", ""),
        "module": ("object", ""),
        "stack": ("object", ()),  # a tuple of Frames, from the MPI call outwards; empty if not recorded
        "user_frame": ("int16", NONE),  # the first position in `stack` that is the user's own code
    },
    # In order of lane, then of start. A row with count > 1 folds failed polls: it spans the first
    # entry to the last exit, and may overlap other folded rows of a round-robin loop.
    "calls": {
        "rank": ("int32", NONE),
        "lane": ("int32", NONE),
        "function": ("category", ""),
        "role": (_one_of(*ROLES), "local"),
        "site": ("int32", NONE),
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
        "count": ("int32", 1),
        "busy_ns": ("int64", 0),  # inside MPI
        "spin_ns": ("int32", 0),  # gaps before folded polls that were too short to hold work
        "longest_ns": ("int64", 0),
        "cpu_ns": ("int64", NONE),  # measured for calls over 50 µs
        "empty": ("bool", False),  # a poll that found nothing
        "open": ("bool", False),  # it never returned
    },
    # One row each time that something is posted; a persistent request gives one for each Start.
    "operations": {
        "rank": ("int32", NONE),
        "kind": (_one_of(*OPERATION_KINDS), "other"),
        "function": ("category", ""),  # for a persistent request, the call that made it
        "state": (_one_of(*OPERATION_STATES), "complete"),
        "post_call": ("int32", NONE),
        "complete_call": ("int32", NONE),  # of a pending operation: the open call that awaits it
        "completion": (_one_of(*COMPLETIONS), "recorded"),
        "post_ns": ("int64", 0),  # start of post_call
        "complete_ns": ("int64", 0),  # end of complete_call, else the end of the rank
        "comm": ("int32", NONE),
        "peer": ("int32", NONE),  # the root of a collective
        "tag": ("int32", NONE),
        # Of a finished receive: what arrived. Of a collective: what it sends. NONE if an import lacks it.
        "bytes": ("int64", 0),
        "bytes_received": ("int64", 0),  # collectives only
        "memory": (_one_of(*MEMORY_KINDS), "unknown"),
        "address": ("uint64", 0),  # of large buffers and of all buffers outside host memory
        "partner": ("int32", NONE),  # the other end of a message; for a probe, the send it found
        "collective": ("int32", NONE),  # the same number on every rank that took part
        "watched_words": ("int8", 0),  # how many of the watched words lie within the received bytes
        # Of a datatype with gaps, or of a collective's finest: its blocks' mean length and spacing.
        "datatype": (_one_of(*DATATYPES), ""),
        "block_bytes": ("int32", 0),
        "stride_bytes": ("int32", 0),
    },
    # One row for each MPI_Pready and its kin, with the partitioned send that it is for.
    "readies": {"operation": ("int32", NONE), "call": ("int32", NONE)},
    # Watched words of a receive that changed after since_ns and no later than seen_ns.
    "landings": {
        "operation": ("int32", NONE),
        "since_ns": ("int64", 0),
        "seen_ns": ("int64", 0),
        "words": ("int8", 0),
        "first_word": ("int8", 0),
        "last_word": ("int8", 0),
    },
    # Windows and files have rows too, since they have groups.
    "communicators": {
        "name": ("object", ""),
        "members": ("object", None),  # an array of ranks; both groups of an intercommunicator
        "inter": ("bool", False),
        "cross_node": ("bool", False),
    },
    "regions": {
        "rank": ("int32", NONE),
        "lane": ("int32", NONE),
        "name": ("category", ""),
        "source": (_one_of("marked", "sampled"), "marked"),  # sampled: a frame of a Python stack
        "depth": ("int16", 0),
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
    },
    # `thread` numbers a rank's threads: those with a lane by that lane's place, and then the others.
    "thread_states": {
        "rank": ("int32", NONE),
        "thread": ("int32", NONE),
        "state": (_one_of(*THREAD_STATES), "running"),
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
    },
    # Where a running thread was, in user space.
    "samples": {
        "rank": ("int32", NONE),
        "thread": ("int32", NONE),
        "time_ns": ("int64", 0),
        "cpu_ns": ("int64", 0),  # how much CPU time it stands for
        "function": ("category", ""),  # else the name of its module, in brackets
        "spinning": ("bool", False),  # in MPI or a threading runtime, and so not at work
    },
    # The CPU time of the program's threads that could not be sampled, the main one aside.
    "unsampled": {
        "rank": ("int32", NONE),
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
        "cpu_ns": ("int64", 0),
    },
    # What ran on a GPU stream.
    "device_work": {
        "rank": ("int32", NONE),
        "lane": ("int32", NONE),
        "kind": (_one_of("kernel", "copy", "memset"), "kernel"),
        "name": ("category", ""),
        "communication": ("bool", False),  # launched inside an MPI call, or by NCCL or its like
        "on_cpu": ("bool", False),  # a kernel on a device that is the host's own cores
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
        "bytes": ("int64", 0),
        "launch_lane": ("int32", NONE),
        "launch_ns": ("int64", NONE),
        "device_call": ("int32", NONE),  # the call that launched it; a graph's nodes share one
        "mpi_call": ("int32", NONE),  # the row of `calls` inside which it was launched
        # Of an imported collective's kernel: its place, and the one of its ranks' kernels that started last.
        "site": ("int32", NONE),
        "last_arrival": ("int32", NONE),
        "direction": (_one_of(*DIRECTIONS), "unknown"),
        "source_address": ("uint64", 0),  # of a copy; 0 where unknown
        "target_address": ("uint64", 0),
    },
    # Calls that a thread made to the GPU's runtime or driver, to launch work or to wait for it.
    "device_calls": {
        "rank": ("int32", NONE),
        "lane": ("int32", NONE),
        "kind": (_one_of(*DEVICE_CALL_KINDS), "launch"),
        "function": ("category", ""),
        "site": ("int32", NONE),  # of syncs only
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
        "stream_lane": ("int32", NONE),  # the stream that it syncs, holds back or records an event on
        "event_call": ("int32", NONE),  # of a wait for an event: the row that recorded the event
        "mpi_call": ("int32", NONE),
    },
    # Stretches that count neither as compute nor as communication: MPI_Pcontrol(0) was in force, or
    # the trace has left them out.
    "pauses": {"rank": ("int32", NONE), "start_ns": ("int64", 0), "end_ns": ("int64", 0)},
    # The stretches that a selection leaves out of every figure. Their calls stay, so that all still match.
    "unselected": {"rank": ("int32", NONE), "start_ns": ("int64", 0), "end_ns": ("int64", 0)},
    # The bytes that crossed a rank's TCP connections to other hosts between two looks. Of those sent, the
    # most that can have, so one may be in several rows.
    "wire": {
        "rank": ("int32", NONE),
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
        "bytes_received": ("int64", 0),
        "bytes_sent": ("int64", 0),
    },
    # Some stretches in which bytes kept arriving over those.
    "arrivals": {"rank": ("int32", NONE), "bytes": ("int64", 0), "duration_ns": ("int64", 0)},
    # From `run --experiment`: a row spans `count` holds in a row of one block, which all ended alike.
    "holds": {
        "rank": ("int32", NONE),
        "block": ("int32", 0),
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
        "count": ("int64", 1),
        "timed_out": ("bool", False),  # they reached their deadlines
    },
    # The rounds that the recorder counted for it, from 0; of very many, only some. Each is usually a step.
    "rounds": {
        "rank": ("int32", NONE),
        "round": ("int64", 0),
        "start_ns": ("int64", 0),
        "end_ns": ("int64", 0),
    },
    # From `run --calibrate`: how long two ranks took to exchange a message of this size each way.
    "links": {
        "scope": (_one_of(*SCOPES), "intra-node"),
        "bytes": ("int64", 0),
        "exchange_ns": ("int64", 0),
    },
}


def _column(values: Any, dtype: Any, index: pd.RangeIndex) -> Any:
    if isinstance(values, pd.Series):
        values = values.array
    elif isinstance(values, tuple) and not values:
        values = [values] * len(index)
    if isinstance(values, pd.Categorical) and (dtype == "category" or values.dtype is dtype):
        return values
    # A Series takes far longer to make than an array, and most columns need none.
    if isinstance(dtype, str) and dtype not in ("object", "category"):
        if isinstance(values, np.ndarray) and values.dtype == dtype:
            return values
        if isinstance(values, int | float):
            return np.full(len(index), values, dtype)
    return pd.Series(values, index=index, dtype=dtype, copy=False)


def table(name: str, /, **columns: Any) -> pd.DataFrame:
    """One of a trace's tables, with the right types, and defaults for the columns not given.

    Arrays of the right type are not copied.
    """
    schema = SCHEMA[name]
    if unknown := columns.keys() - schema.keys():
        raise KeyError(f"table {name} has no column {sorted(unknown)}")
    index = pd.RangeIndex(max((len(v) for v in columns.values() if pd.api.types.is_list_like(v)), default=0))
    data = {
        column: _column(columns.get(column, default), dtype, index)
        for column, (dtype, default) in schema.items()
    }
    return pd.DataFrame(data, index=index, copy=False)


def number_hosts(hosts: Sequence[str]) -> np.ndarray:
    """Trace.host_numbers, for a reader that has no Trace yet."""
    return pd.factorize(np.array([name or None for name in hosts], object))[0].astype(np.int32)


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """All ranks of one launch, or any subset of them. Treat the tables as read-only."""

    ranks: pd.DataFrame
    lanes: pd.DataFrame
    sites: pd.DataFrame = field(default_factory=partial(table, "sites"))
    calls: pd.DataFrame = field(default_factory=partial(table, "calls"))
    operations: pd.DataFrame = field(default_factory=partial(table, "operations"))
    landings: pd.DataFrame = field(default_factory=partial(table, "landings"))
    readies: pd.DataFrame = field(default_factory=partial(table, "readies"))
    communicators: pd.DataFrame = field(default_factory=partial(table, "communicators"))
    regions: pd.DataFrame = field(default_factory=partial(table, "regions"))
    thread_states: pd.DataFrame = field(default_factory=partial(table, "thread_states"))
    samples: pd.DataFrame = field(default_factory=partial(table, "samples"))
    unsampled: pd.DataFrame = field(default_factory=partial(table, "unsampled"))
    device_work: pd.DataFrame = field(default_factory=partial(table, "device_work"))
    device_calls: pd.DataFrame = field(default_factory=partial(table, "device_calls"))
    pauses: pd.DataFrame = field(default_factory=partial(table, "pauses"))
    unselected: pd.DataFrame = field(default_factory=partial(table, "unselected"))
    wire: pd.DataFrame = field(default_factory=partial(table, "wire"))
    arrivals: pd.DataFrame = field(default_factory=partial(table, "arrivals"))
    holds: pd.DataFrame = field(default_factory=partial(table, "holds"))
    rounds: pd.DataFrame = field(default_factory=partial(table, "rounds"))
    links: pd.DataFrame = field(default_factory=partial(table, "links"))
    # The host of every rank of the launch, held or not; "" where unknown.
    hosts: tuple[str, ...] = ()
    # One sentence for each thing that is lost or unfinished. A trace with any gives no firm verdict.
    gaps: tuple[str, ...] = ()
    # Known MPI and GPU settings from the job's environment.
    settings: Mapping[str, str] = field(default_factory=dict)
    # Open MPI's point-to-point layer, such as "ucx", or MPICH's device, such as "ch4:ofi"; "" if unknown.
    transport: str = ""
    watch: str = "off"
    # Watching grew costly, so the recorder passed over some receives.
    watch_thinned: bool = False
    has_experiment: bool = False  # it was recorded with --experiment
    experiment_limit: str = ""  # why some requests could not be held, in a word
    command: str = ""
    # The profiler that made an imported trace; "" for one that overlaptrace recorded.
    imported_from: str = ""
    import_notes: tuple[str, ...] = ()  # what the importer inferred or left out, as sentences
    # The profiler kept only the Test that succeeded, so the time before it may be work or polling.
    lacks_failed_polls: bool = False
    # The part that is selected, in words that follow "of", such as "steps 3 to 10"; "" for all of it.
    selection: str = ""
    left_out: LeftOut | None = None
    # All jobs of the folder if it has several, and the number of this one.
    jobs: tuple[Job, ...] = ()
    job: int = 1

    def __repr__(self) -> str:
        return f"<Trace of {len(self.ranks)} ranks, {int(self.calls['count'].sum()):,} calls>"

    @property
    def complete(self) -> bool:
        return not self.gaps

    @property
    def is_of_kernels_alone(self) -> bool:
        """An import with no MPI calls, in which nothing shows that a host does more than launch."""
        return bool(self.imported_from) and self.calls.empty

    @cached_property
    def arrays(self) -> TraceArrays:
        return TraceArrays({name: getattr(self, name) for name in SCHEMA})

    @cached_property
    def host_numbers(self) -> np.ndarray:
        """`hosts` as numbers from 0, in order of first appearance; NONE where unknown."""
        return number_hosts(self.hosts)

    @cached_property
    def messages(self) -> pd.DataFrame:
        """One row for each send matched to its receive."""
        operations = self.arrays.operations
        arrived = operations.has("kind", "receive") & ~operations.has("state", "pending")
        receive = np.flatnonzero(arrived & (operations.partner != NONE))
        send = operations.partner[receive]
        return pd.DataFrame(
            {
                "send": send,
                "receive": receive,
                "sender": operations.rank[send],
                "receiver": operations.rank[receive],
                "comm": operations.comm[receive],
                "tag": operations.tag[receive],
                "bytes": operations.bytes[receive],
                "sent_ns": operations.post_ns[send],
                "posted_ns": operations.post_ns[receive],
                "received_ns": operations.complete_ns[receive],
            },
            copy=False,
        )

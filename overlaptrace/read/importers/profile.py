"""What an importer gives: each process's events, as its profiler wrote them. Nothing in it is matched."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.communicators import Communicator
from overlaptrace.read.device_tables import call_kind, filled, raw
from overlaptrace.read.importers.large_tables import as_table
from overlaptrace.trace import NONE, Frame

# A receive's peer, tag or communicator that was a wildcard, or that the file leaves out.
ANY = -2
# A peer that is MPI_PROC_NULL.
NO_PEER = -3
# A row for each call, or for each request or message of a call. What the file does not say is NONE.
MPI_EVENTS: dict[str, Any] = {
    "rank": NONE,
    "thread": 0,
    "start_ns": 0,
    "end_ns": 0,
    "function": "",
    "count": 1,  # of failed polls that were folded into one call
    # As in Trace.calls, and only for polls that are known to have failed.
    "busy_ns": NONE,
    "longest_ns": NONE,
    "spin_ns": 0,
    "stack": NONE,  # a position in Profiles.stacks
    "kind": "",  # of the operation that it posts; if "", that follows from the function's name
    "made_by": "",  # of an operation that a Start posts, if the row itself describes it
    "state": "",  # if the operation was cancelled or never completed, one of OPERATION_STATES
    "comm": NONE,  # a position in Profiles.communicators
    "peer": NONE,  # a rank of the launch; the root of a collective
    "tag": NONE,
    "bytes": NONE,
    "bytes_received": 0,  # collectives only
    "probed_ns": 0,  # how long before an Mrecv its probe took the message, which is when MPI matched it
    "request": NONE,  # that it posts, starts or completes; the number may be used again afterwards
}
# What a file says of some collectives' kernels. The first three tell which row of `work` each one is.
COLLECTIVES: dict[str, Any] = {
    "device": 0,
    "stream": NONE,
    "start_ns": 0,
    "end_ns": 0,
    "operation": "",  # such as "allreduce"; "send" and "recv" may have a peer
    "group": "",  # the same on all the ranks of one communicator, and on no others
    "peer": NONE,  # a rank of the launch
    "sequence": NONE,  # the collective's number in its group
    "step": NONE,  # the profiler's number for the step that launched it
}
TABLES = ("work", "calls", "ranges", "mpi")
# At an import's peak. By benchmarks/imports.py, an MPI call with a message takes 470, and a kernel 250.
EVENT_BYTES = 500
MOST_EVENTS = 8 * 10**9 // EVENT_BYTES  # of all files together
_BATCH_ROWS = 1 << 15

mpi_events = partial(filled, MPI_EVENTS)


@dataclass
class Profile:
    """One process. `work`, `calls` and `ranges` are device_tables.RAW. Times count from `epoch_ns`."""

    path: Path
    epoch_ns: int
    pid: int = NONE
    work: pd.DataFrame = field(default_factory=partial(raw, "work"))
    calls: pd.DataFrame = field(default_factory=partial(raw, "calls"))
    ranges: pd.DataFrame = field(default_factory=partial(raw, "ranges"))
    mpi: pd.DataFrame = field(default_factory=mpi_events)
    collectives: pd.DataFrame = field(default_factory=partial(filled, COLLECTIVES))
    rank: int | None = None
    world_size: int = 0
    host: str = ""
    # Processes with the same one count their times alike, exactly. By default, those of a host or a file do.
    clock: Hashable = None
    untimed_work: int = 0  # kernels and copies that were left out for want of a valid time
    untimed_calls: int = 0
    uses_gpu: bool = False  # even if the file has neither launches nor kernels
    # When a thread that never called MPI was inside the program's code, and so may have computed.
    other_threads: list[tuple[int, int]] = field(default_factory=list)
    pauses: list[tuple[int, int]] = field(default_factory=list)  # when the profiler was off, or itself busy

    def __post_init__(self) -> None:
        self.clock = (self.host or self.path) if self.clock is None else self.clock
        for name in TABLES:
            rows = getattr(self, name)
            valid = (
                (rows["end_ns"] >= rows["start_ns"])
                & (rows["start_ns"] > -(2**61))
                & (rows["end_ns"] < 2**61)
            )
            if lost := int((~valid).sum()):
                self.untimed_work += lost * (name == "work")
                self.untimed_calls += lost * (name in ("calls", "mpi"))
                setattr(self, name, rows[valid])

    @property
    def is_empty(self) -> bool:
        return self.work.empty and self.mpi.empty

    def span(self) -> tuple[int, int]:
        tables = [rows for name in TABLES if len(rows := getattr(self, name))]
        first, last = min(t["start_ns"].min() for t in tables), max(t["end_ns"].max() for t in tables)
        return self.epoch_ns + int(first), self.epoch_ns + int(last)

    @property
    def main_thread(self) -> int:
        """The one that started MPI, else the process's first, else the one that launched most."""
        if len(self.mpi):
            return int(self.mpi["thread"].iat[self.mpi["start_ns"].argmin()])
        threads = self.calls["thread"]
        return self.pid if threads.empty or (threads == self.pid).any() else int(threads.mode().iat[0])

    @property
    def gpu(self) -> str:
        if len(self.work):
            return "recorded"
        launches = any(call_kind(name) == "launch" for name in self.calls["function"].unique())
        return "absent" if launches or self.untimed_work or self.uses_gpu else "none"


@dataclass
class Profiles:
    """One run."""

    profiler: str
    processes: list[Profile] = field(default_factory=list)
    communicators: list[Communicator] = field(default_factory=list)
    stacks: list[tuple[Frame, ...]] = field(default_factory=list)  # each from its innermost frame outwards
    # Stack -> the position of the user's own frame. By default, that is the first outside MPI.
    user_frames: dict[int, int] = field(default_factory=dict)
    sets_clocks: bool = False  # the profiler has set the clocks to agree, though only roughly
    lacks_failed_polls: bool = False  # the profiler keeps only the Test that succeeds
    gaps: list[str] = field(default_factory=list)  # as in Trace
    notes: list[str] = field(default_factory=list)  # what a reader of the figures should know of these files

    def cut_short(self, path: Path) -> None:
        self.gaps.append(f"{path.name} is cut short; the events that it holds were read.")


class Reading:
    """Keeps an import within its limit of events, and tells how far it has come."""

    def __init__(
        self, paths: Sequence[Path], on_progress: Callable[[str, float], None] | None = None
    ) -> None:
        self._numbers = {path: number for number, path in enumerate(paths)}
        self._on_progress, self._events = on_progress, 0

    def advance(self, path: Path, share: float) -> None:
        if self._on_progress:
            self._on_progress("Reading files", (self._numbers.get(path, 0) + share) / len(self._numbers))

    def keep(self, path: Path, events: int) -> None:
        self._events += events
        if self._events > MOST_EVENTS:
            raise TraceError(
                f"{path} brings the import to over {MOST_EVENTS:,} kernels, calls and ranges, the most that "
                "import reads; give fewer ranks, or profile fewer steps"
            )


class Rows:
    """Collects tuples into columns, a batch at a time. Equal texts share their memory."""

    def __init__(self, reading: Reading, path: Path, **types: type) -> None:
        self._reading, self._path, self._types = reading, path, types
        self._batch: list[tuple] = []
        self._parts: dict[str, list[np.ndarray]] = {name: [] for name in types}
        self._texts: dict[str, str] = {}

    def add(self, row: tuple) -> None:
        self._batch.append(row)
        if len(self._batch) >= _BATCH_ROWS:
            self._flush()

    def _flush(self) -> None:
        self._reading.keep(self._path, len(self._batch))
        for number, (name, kind) in enumerate(self._types.items()):
            values = [row[number] for row in self._batch]
            if kind is str:
                values = [self._texts.setdefault(value, value) for value in values]
            self._parts[name].append(np.array(values, object if kind is str else kind))
        self._batch.clear()

    def table(self) -> pd.DataFrame:
        """It can be asked for once."""
        self._flush()
        return as_table({name: np.concatenate(self._parts.pop(name)) for name in self._types})

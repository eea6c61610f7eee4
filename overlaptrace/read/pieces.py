"""A piece of a recorded trace: which records to read, with all that it takes to decode them anywhere."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.arrays import is_ordered
from overlaptrace.arrays.columns import Columns, group_numbers, select
from overlaptrace.arrays.intervals import Axis, Intervals
from overlaptrace.errors import TraceError
from overlaptrace.read import format as fmt
from overlaptrace.read.gpu import with_gpu
from overlaptrace.read.left_out import without_operations, without_stretch
from overlaptrace.read.matching import match
from overlaptrace.read.spool import Stream, read_into
from overlaptrace.trace import NONE, OPERATION_KINDS, OPERATION_STATES, SCHEMA, Trace, table
from overlaptrace.trace.window import FOREVER, Window

_SYNC = len(OPERATION_KINDS)
_SYNCHRONISED = [OPERATION_KINDS.index(kind) for kind in ("put", "get", "io")]


@dataclass(frozen=True)
class Piece:
    outline: Trace  # its ranks and their lanes, and what is said of the whole job
    functions: pd.CategoricalDtype
    streams: list[Stream]  # of the lanes
    layout: dict[str, Columns | np.ndarray | int]  # the arguments of decode.c, but for the records
    tables: dict[str, Columns]  # those that do not come from these records
    lane_of_thread: dict[tuple[int, int], int]
    times: Intervals  # its stretch with the margins, and the other times in which some of its records lie
    start_ns: int
    end_ns: int
    horizon_ns: int
    operations: tuple[np.ndarray, ...]  # the first and the end of each run's, among those of the whole trace
    stretches: Columns | None  # that a long run has left out, by rank
    places: np.ndarray | None  # of its operations, once they are numbered
    # Operations after the stretch were numbered from the end of their channels, which not all ranks reached.
    is_unsure_after_stretch: bool

    def holds(self, time_ns: np.ndarray) -> np.ndarray:
        return (time_ns >= self.start_ns) & (time_ns < self.end_ns)

    def _records(self) -> np.ndarray:
        runs = self.layout["runs"]
        assert isinstance(runs, dict)
        data = np.empty(runs["count"].sum() * fmt.RECORD_BYTES, np.uint8)
        target = data.data
        follows = (np.diff(runs["lane"], prepend=NONE) == 0) & (
            runs["row"] == np.roll(runs["row"] + runs["count"], 1)
        )
        firsts = np.flatnonzero(~follows)
        sizes = np.add.reduceat(runs["count"], firsts) * fmt.RECORD_BYTES
        offsets = fmt.HEADER.size + runs["row"][firsts] * fmt.RECORD_BYTES
        try:
            for lane, offset, size in zip(
                runs["lane"][firsts].tolist(), offsets.tolist(), sizes.tolist(), strict=True
            ):
                read_into(self.streams[lane], target[:size], offset)
                target = target[size:]
        except OSError as error:
            raise TraceError(
                f"{error.filename} can no longer be read ({error.strerror}). "
                "A running job drops old parts of its trace; try again."
            ) from error
        return data

    def decode(self) -> dict[str, Columns]:
        """Calls, operations, landings and readies. The operations are all in the records, in order."""
        tables = native.run("decode_records", data=self._records(), **self.layout)
        landings = tables["landings"]
        operation, seen_ns = landings["operation"], landings["seen_ns"]
        if (
            not is_ordered(operation)
            or ((seen_ns[1:] < seen_ns[:-1]) & (operation[1:] == operation[:-1])).any()
        ):
            landings = select(landings, np.lexsort((seen_ns, operation)))
        if (syncs := tables["operations"]["kind"] == _SYNC).any():
            _complete_synchronised(tables["operations"], np.flatnonzero(syncs))
        return tables | {"landings": landings}

    def window(self, decoded: dict[str, Columns] | None = None) -> Window:
        """Nothing in it is matched unless the operations are numbered."""
        tables = self.tables | (decoded or self.decode())
        if self.places is not None:
            tables["operations"]["place"] = self.places
        if (syncs := tables["operations"]["kind"] == _SYNC).any():
            tables = without_operations(tables, syncs)
        if self.stretches:
            tables = without_stretch(tables, self.stretches)
        operations, places = tables["operations"], None
        if self.places is not None:
            places = operations["place"].astype(np.int64) | operations["series"].astype(np.int64) << 32
            if self.is_unsure_after_stretch and self.stretches:
                later = operations["order_ns"] > self.stretches["own_start_ns"][operations["rank"]]
                places[later & (operations["kind"] != OPERATION_KINDS.index("collective"))] = NONE
            operations |= match(operations, places != NONE)
        frames = {name: self._frame(name, tables[name]) for name in SCHEMA.keys() & tables.keys()}
        trace = dataclasses.replace(self.outline, **frames)
        if self.stretches or self.horizon_ns < FOREVER or self.start_ns > -FOREVER:
            axis = Axis(dataclasses.replace(self.outline, pauses=trace.pauses))
            paused = axis.intervals(trace.arrays.pauses)
            trace = dataclasses.replace(trace, pauses=table("pauses", **axis.table(paused.start, paused.end)))
        trace = with_gpu(trace, tables, self.lane_of_thread)
        return Window(trace, self.start_ns, self.end_ns, self.horizon_ns, places)

    def _frame(self, name: str, columns: Columns) -> pd.DataFrame:
        kept: dict[str, object] = {column: columns[column] for column in SCHEMA[name] if column in columns}
        for column, values in kept.items():
            dtype = self.functions if column == "function" else SCHEMA[name][column][0]
            if isinstance(dtype, pd.CategoricalDtype) and columns[column].dtype.kind == "i":
                kept[column] = pd.Categorical.from_codes(values, dtype=dtype, validate=False)
        return table(name, **kept)


def _complete_synchronised(operations: Columns, syncs: np.ndarray) -> None:
    """One-sided and split file operations end at the next sync of their window or file that covers them."""
    is_pending = operations["state"] == OPERATION_STATES.index("pending")
    if not len(waiting := np.flatnonzero(np.isin(operations["kind"], _SYNCHRONISED) & is_pending)):
        return
    both, time = np.r_[syncs, waiting], operations["order_ns"]
    earliest = np.full(len(waiting), NONE)
    for target in (operations["peer"][waiting], np.full(len(waiting), NONE)):
        peer = np.r_[operations["peer"][syncs], target]
        group = group_numbers(operations["rank"][both], operations["comm"][both], peer)
        order = np.lexsort((both, time[both], group))
        positions = np.where(order < len(syncs), np.arange(len(order)), len(order) - 1)
        following = np.empty(len(order), int)
        following[order] = order[np.minimum.accumulate(positions[::-1])[::-1]]
        following = following[len(syncs) :]
        found = (following < len(syncs)) & (group[following] == group[len(syncs) :])
        better = found & ((earliest == NONE) | (time[both[following]] < time[earliest]))
        earliest[better] = both[following[better]]
    waiting, earliest = waiting[earliest != NONE], earliest[earliest != NONE]
    for name in ("complete_call", "complete_ns", "state"):
        operations[name][waiting] = operations[name][earliest]

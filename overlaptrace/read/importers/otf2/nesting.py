"""Pairs a location's Enters with its Leaves, a batch at a time, and keeps what an import needs of them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.arrays.columns import Columns, concatenate
from overlaptrace.errors import TraceError
from overlaptrace.read.importers.otf2.definitions import Definitions, Location
from overlaptrace.read.importers.otf2.library import EVENT, Failed, Kind
from overlaptrace.read.importers.otf2.polls import folded
from overlaptrace.read.importers.otf2.regions import Regions
from overlaptrace.read.importers.profile import Profiles, Reading
from overlaptrace.trace import NONE, Frame

MOST_DEPTH = 10_000
# Past so many, as in a recursive program, a new stack keeps only the call and its caller.
MOST_STACKS = 100_000
# A corrected clock may step back a little. More than this is damage.
_LONGEST_STEP_BACK_NS = 1_000_000
_OFF = 2
_OF_POLLS = {"count": "polls", **{name: f"polls_{name}" for name in ("busy_ns", "longest_ns", "spin_ns")}}
_OF_GPU = ("bytes", "correlation", "awaited", "stream", "call_kind")


@dataclass
class Track:
    """What one location holds. A `subject` is here a position in Definitions.subjects."""

    location: Location
    # A thread other than its process's first. It keeps no regions: on such a thread they would count as
    # compute, and a profiler's also hold idling, as at an OpenMP barrier.
    is_aside: bool
    # calls: a row for each MPI call, and for each of its events but the first. gpu: its calls or its work.
    # loose: EVENTs of copies and pauses. outermost: the regions of a thread aside that no other holds.
    parts: dict[str, list[Columns]] = field(default_factory=lambda: defaultdict(list))
    last_ns: int | None = None
    uses_gpu: bool = False
    problem: str = ""

    def table(self, name: str) -> pd.DataFrame:
        """It can be asked for once."""
        return pd.DataFrame(concatenate(parts) if (parts := self.parts.pop(name, [])) else {}, copy=False)

    def pauses(self, loose: pd.DataFrame) -> Iterator[tuple[int, int]]:
        off_ns, last_ns = None, self.last_ns or 0
        for event in loose[loose["kind"] >= Kind.FLUSH].itertuples() if len(loose) else ():
            if event.kind == Kind.FLUSH:
                yield event.time, min(event.time + max(event.bytes, 0), last_ns)
            elif event.subject == _OFF:
                off_ns = event.time if off_ns is None else off_ns
            elif off_ns is not None:
                yield off_ns, event.time
                off_ns = None
        if off_ns is not None:
            yield off_ns, last_ns


class Nesting:
    """For all locations of an archive, since they share their stacks and their allowance of regions."""

    def __init__(self, anchor: Path, definitions: Definitions, run: Profiles, reading: Reading) -> None:
        self._anchor, self._definitions, self._run, self._reading = anchor, definitions, run, reading
        self.regions = Regions(definitions.subjects["name"])
        subjects = definitions.subjects
        self._is = {use: (subjects["use"] == use).to_numpy() for use in ("mpi", "region", "gpu call", "none")}
        self._is |= {name: subjects[name].to_numpy() for name in ("communicates", "uses_gpu")}
        self._numbers: dict[tuple[Frame, ...], int] = {(): NONE}
        self._first = {process.locations[0].number for process in definitions.processes}
        self._of_path: dict[int, int] = {}

    def track(self, location: Location, batches: Iterator[np.ndarray]) -> Track:
        is_aside = not (location.is_stream or self._definitions.is_own or location.number in self._first)
        track, still_open = Track(location, is_aside), np.empty(0, EVENT)
        try:
            for batch in batches:
                sound = self._timed(batch, track)
                still_open = self._take(np.concatenate([still_open, sound]), track)
                if len(sound) < len(batch):
                    raise Failed
        except Failed:
            track.problem = "is cut short or damaged; the events before that were read"
        # Regions that were never left end with the location. A call that never returned is left out.
        subject = self._subjects(still_open)
        is_entered = still_open["kind"] == Kind.ENTER
        rows = is_entered & self._is["region"][subject] & (not (location.is_stream or is_aside))
        start_ns = still_open["time"][rows]
        self.regions.add(location.number, subject[rows], start_ns, np.full_like(start_ns, track.last_ns or 0))
        if not track.problem and (is_entered & self._is["communicates"][subject]).any():
            track.problem = "ends inside an MPI call"
        return track

    def _timed(self, batch: np.ndarray, track: Track) -> np.ndarray:
        """In nanoseconds, and up to the first time that cannot be right."""
        tick_ns = 1e9 / self._definitions.ticks_a_second
        time_ns = (batch["time"] - np.uint64(self._definitions.first_tick).astype(np.int64)) * tick_ns
        before_ns = np.r_[-np.inf if track.last_ns is None else track.last_ns, time_ns]
        latest_ns = np.maximum.accumulate(before_ns)[1:]
        is_wrong = (time_ns < latest_ns - _LONGEST_STEP_BACK_NS) | (np.abs(time_ns) > 2**53)
        # Of two times out of order, either may be the wrong one.
        count = np.searchsorted(latest_ns, latest_ns[is_wrong.argmax()]) if is_wrong.any() else len(batch)
        batch = batch[:count].copy()
        batch["time"] = np.rint(latest_ns[:count])
        is_flush = batch["kind"] == Kind.FLUSH
        batch["bytes"][is_flush] = (batch["bytes"][is_flush] * tick_ns).clip(0, 2**53)
        track.last_ns = int(batch["time"][-1]) if count else track.last_ns
        return batch

    def _subjects(self, events: np.ndarray) -> np.ndarray:
        return self._definitions.subjects.index.get_indexer(events["subject"])

    def _take(self, events: np.ndarray, track: Track) -> np.ndarray:
        """Returns the events of what is still open, which must come again before the next batch."""
        kind, time_ns, is_stream = events["kind"], events["time"], track.location.is_stream
        nested = native.run("nest_otf2_events", kind=kind, subject=events["subject"], most_depth=MOST_DEPTH)
        if nested["depth"][0] > MOST_DEPTH:
            raise TraceError(
                f"{self._anchor} nests regions over {MOST_DEPTH:,} deep, the most that import reads; "
                "filter out recursive functions, or record MPI calls alone"
            )
        parent, leave, subject = nested["parent"], nested["leave"], self._subjects(events)
        is_entered = kind == Kind.ENTER
        is_closed = is_entered & (leave != NONE)
        if (is_entered & (subject == NONE)).any():
            track.problem = "names regions that are not defined; they were left out"
        track.uses_gpu |= bool((is_entered & self._is["uses_gpu"][subject]).any())

        def of_parent(flags: np.ndarray) -> np.ndarray:
            return np.hstack((flags, False))[parent]

        def spans(rows: np.ndarray) -> Columns:
            return {"subject": subject[rows], "start_ns": time_ns[rows], "end_ns": time_ns[leave[rows]]}

        def attribute(name: str) -> np.ndarray:
            values = np.full(len(events), NONE)
            if self._definitions.is_own and name in self._definitions.attributes:
                rows = (kind == Kind.ATTRIBUTE) & (events["subject"] == self._definitions.attributes[name])
                given = events["bytes"][rows]
                values[parent[rows]] = given & 0xFFFFFFFF if name == "stack" else given
            return values

        # What the MPI library calls inside a call is part of that one.
        is_call = is_entered & self._is["mpi"][subject] & (not is_stream)
        is_call &= ~of_parent(is_call & self._is["communicates"][subject])
        is_message = (kind >= Kind.SEND) & (kind <= Kind.COLLECTIVE_COMPLETE) & of_parent(is_call)
        if len(rows := np.flatnonzero(is_call & is_closed)):
            calls = spans(rows) | {name: attribute(given)[rows] for name, given in _OF_POLLS.items()}
            calls["end_ns"] = np.maximum(
                calls["end_ns"], calls["start_ns"] + attribute("polls_span_ns")[rows]
            )
            calls["probed_ns"] = attribute("probed_ns")[rows].clip(0)
            calls["stack"] = self._stacks(events, nested, rows, attribute("stack")[rows])
            messages = np.flatnonzero(is_message & of_parent(is_closed))
            self._keep_calls(track, calls, events[messages], np.searchsorted(rows, parent[messages]))

        is_gpu = is_entered & (~self._is["none"][subject] if is_stream else self._is["gpu call"][subject])
        if len(rows := np.flatnonzero(is_gpu & is_closed & (subject != NONE))):
            self._keep(track, "gpu", spans(rows) | {name: attribute(name)[rows] for name in _OF_GPU})
        if not (is_stream or track.is_aside):
            self.regions.add(track.location.number, **spans(is_closed & self._is["region"][subject]))
        if (
            track.is_aside
            and (is_outermost := is_closed & (parent == NONE) & self._is["region"][subject]).any()
        ):
            self._keep(track, "outermost", spans(is_outermost))
        if (is_loose := kind >= (Kind.COPY if is_stream else Kind.FLUSH)).any():
            self._keep(track, "loose", {n: events[n][is_loose] for n in ("kind", "time", "subject", "bytes")})
        is_open = is_entered & ~is_closed
        return events[is_open | of_parent(is_open) & (is_message | (kind == Kind.ATTRIBUTE))]

    def _keep(self, track: Track, name: str, rows: Columns) -> None:
        self._reading.keep(self._anchor, len(rows["subject"]))
        track.parts[name].append(rows)

    def _keep_calls(self, track: Track, calls: Columns, messages: np.ndarray, call: np.ndarray) -> None:
        is_bare = np.bincount(call, minlength=len(calls["subject"])) == 0
        calls["count"] = calls["count"].clip(1, 2**31 - 1)
        is_kept = np.ones_like(is_bare)
        if not self._definitions.is_own:
            calls, is_kept = folded(calls, is_bare, self._definitions.subjects["name"].to_numpy())
        bare = np.zeros(np.count_nonzero(is_bare & is_kept), EVENT)
        bare["kind"] = NONE
        call = np.r_[call, np.flatnonzero(is_bare & is_kept)]
        order = np.argsort(call, kind="stable")
        messages = np.concatenate([messages, bare])[order]
        rows = {name: values[call[order]] for name, values in calls.items()}
        rows |= {
            name: messages[name].copy() for name in ("peer", "comm", "tag", "bytes", "received", "request")
        }
        rows |= {"event": messages["kind"].astype(np.int8), "operation": messages["subject"].astype(np.int8)}
        self._keep(track, "calls", rows)

    def _stacks(
        self, events: np.ndarray, nested: Columns, rows: np.ndarray, context: np.ndarray
    ) -> np.ndarray:
        keys = np.where(context == NONE, nested["path"][rows].view(np.int64), context)
        distinct, first, which = np.unique(keys, return_index=True, return_inverse=True)
        if len(self._of_path) > MOST_STACKS:
            self._of_path.clear()
        for key, at in zip(distinct.tolist(), first.tolist(), strict=True):
            if key in self._of_path:
                continue
            if context[at] != NONE:
                stack, own = self._definitions.stack_of_context(key)
            else:
                stack, own = self._definitions.stack_of_regions(_outwards(events, nested["parent"], rows[at]))
            if stack not in self._numbers and len(self._numbers) > MOST_STACKS:
                stack, own = stack[:2], None
            if stack not in self._numbers:
                self._numbers[stack] = len(self._run.stacks)
                self._run.stacks.append(stack)
                self._run.user_frames |= {} if own is None else {self._numbers[stack]: own}
            self._of_path[key] = self._numbers[stack]
        return np.array([self._of_path[key] for key in distinct.tolist()])[which]


def _outwards(events: np.ndarray, parent: np.ndarray, row: int) -> Iterator[int]:
    while row != NONE:
        yield int(events["subject"][row])
        row = parent[row]

"""The second phase: goes through each rank's operations in order, to number them and to find clock bounds."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from overlaptrace.arrays import in_ranges
from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.read import sizes
from overlaptrace.read.causality import CAUSAL_COLUMNS, causal_pairs, may_bound_clocks
from overlaptrace.read.left_out import add_up, in_stretch, totals_of
from overlaptrace.read.matching import Numbering
from overlaptrace.read.pieces import Piece
from overlaptrace.read.recording import Recording, Span
from overlaptrace.read.store import Rows
from overlaptrace.trace import OPERATION_KINDS, OPERATION_STATES, LeftOut
from overlaptrace.trace.window import FOREVER, Window
from overlaptrace.workers import Workers

# Looks at some ranks beside the survey. It gets one window, or several in a row of one long rank. They are
# made when they are called, with nothing matched, and each host's times count from its own first record.
Visitor = Callable[[Sequence[Callable[[], Window]]], Any]
# Of each rank, for the account of where it hangs.
MOST_PENDING = 256
_END_OF_A_CHANNEL = 2**31
_SEND, _RECEIVE, _COLLECTIVE, _OTHER = map(OPERATION_KINDS.index, ("send", "receive", "collective", "other"))
_PENDING = OPERATION_STATES.index("pending")


@dataclass(frozen=True)
class _Task:
    pieces: list[Piece]
    operations: range
    counted: Columns | None
    host: np.ndarray  # by rank
    clock_stride: int
    from_the_end: bool
    visitor: Visitor | None


@dataclass
class _Survey:
    places: np.ndarray
    causal: list[Columns]
    left_out: list[LeftOut]
    pending: np.ndarray  # the latest operations that never ended, among those of the whole trace
    visited: Any = None


def _count_from_the_end(places: np.ndarray, parts: list[Columns]) -> None:
    """A long run may have dropped more channels than the recorder could count. What follows the gap is then
    numbered back from the end of each channel, where every message has arrived."""
    later = concatenate(parts)
    lengths = np.zeros(later["queue"].max(initial=0) + 1, np.uint32)
    np.maximum.at(lengths, later["queue"], (places[later["row"]] + 1) * later["arrived"])
    places[later["row"]] += np.uint32(_END_OF_A_CHANNEL) - lengths[later["queue"]]


class _Surveyor:
    """Takes a task's pieces in order."""

    def __init__(self, task: _Task) -> None:
        self._task, self._numbering, self._next = task, Numbering(), 0
        self._later: list[Columns] = []
        self._found = _Survey(np.zeros(len(task.operations), np.uint32), [], [], np.zeros(0, int))

    def decode(self, number: int) -> dict[str, Columns]:
        """Surveys the piece too if it is next, so that a visitor's pass over a long rank serves for both."""
        tables = (piece := self._task.pieces[number]).decode()
        if number == self._next:
            self._take(piece, tables)
            self._next += 1
        return tables

    def finish(self) -> _Survey:
        while self._next < len(self._task.pieces):
            self.decode(self._next)
        if self._later:
            _count_from_the_end(self._found.places, self._later)
        return self._found

    def _take(self, piece: Piece, tables: dict[str, Columns]) -> None:
        task, found, rows = self._task, self._found, in_ranges(*piece.operations)
        calls, operations = tables["calls"], tables["operations"]
        if piece.stretches:
            goes, passed = in_stretch(tables, piece.stretches)
            gone = select(calls, goes & piece.holds(calls["start_ns"]))
            passed &= piece.holds(operations["post_ns"])
            found.left_out.append(totals_of(gone, select(operations, passed), piece.functions.categories))
        if task.host.any() and len(landed := tables["landings"]["operation"]):
            # For the clocks, a message has arrived once any of it has.
            operations = operations | {"complete_ns": operations["complete_ns"].copy()}
            np.minimum.at(operations["complete_ns"], landed, tables["landings"]["seen_ns"])
        if len(task.pieces) > 1:
            held = np.flatnonzero(piece.holds(operations["post_ns"]))
            # With one thread they lie in a row, and a slice copies nothing.
            own = slice(held[0], held[-1] + 1) if len(held) and held[-1] - held[0] < len(held) else held
            operations, rows = select(operations, own), rows[own]
        pending = rows[operations["state"] == _PENDING]
        found.pending = np.hstack((found.pending, pending))[-MOST_PENDING * len(piece.outline.ranks) :]
        rows -= task.operations.start
        counted = task.counted and select(task.counted, piece.holds(task.counted["order_ns"]))
        place, queue = self._numbering.places(operations, counted)
        found.places[rows] = place
        if task.from_the_end and piece.stretches:
            is_later = operations["order_ns"] > piece.stretches["own_start_ns"][operations["rank"]]
            is_later &= operations["kind"] != _COLLECTIVE
            is_there = (operations["kind"] == _RECEIVE) & (operations["state"] != _PENDING)
            arrived = (operations["kind"] == _SEND) | is_there
            self._later.append(select({"row": rows, "queue": queue, "arrived": arrived}, is_later))
            queue = queue * ~is_later
        if task.host.any():
            kept = may_bound_clocks(operations, place, queue, task.host, task.clock_stride)
            found.causal.append(
                {name: operations[name][kept] for name in CAUSAL_COLUMNS} | {"place": place[kept]}
            )


def _survey(task: _Task) -> _Survey:
    surveyor = _Surveyor(task)

    def window(number: int) -> Window:
        return task.pieces[number].window(surveyor.decode(number))

    visited = task.visitor and task.visitor([partial(window, number) for number in range(len(task.pieces))])
    return dataclasses.replace(surveyor.finish(), visited=visited)


def pieces_of(recording: Recording, owners: range) -> list[Piece]:
    """One for all these ranks, or several in a row for a long one."""
    records = int(np.diff(recording.of_ranks("records_before")[[owners.start, owners.stop]])[0])
    if len(owners) > 1 or records <= sizes.SURVEY_RECORDS:
        return [recording.piece(owners=owners)]
    load, count = recording.load(owners), -(-records // sizes.SURVEY_RECORDS)
    edges = sorted({-FOREVER, FOREVER, *(load.time_after(records * n / count) for n in range(count))})
    return [recording.piece([Span(start, start, end, end)], owners) for start, end in pairwise(edges)]


def survey(
    recording: Recording, tables: dict[str, Columns], workers: Workers, visitor: Visitor | None
) -> tuple[Recording, list[Any]]:
    """The recording with its operations numbered and its clocks fitted, and what the visitor returned."""
    records, operations = (recording.of_ranks(f"{name}_before") for name in ("records", "operations"))
    parts, counted = (
        sizes.groups(np.diff(records), sizes.SURVEY_RECORDS, sizes.TASK_RANKS),
        tables.get("skipped"),
    )
    # The recorder marks what it could not count by a count with no kind.
    from_the_end = bool(counted and (counted["kind"] == _OTHER).any())

    def tasks() -> Iterator[_Task]:
        for owners in parts:
            lowest, highest = recording.ranks["rank"][[owners[0], owners[-1]]]
            yield _Task(
                pieces_of(recording, owners),
                range(operations[owners.start], operations[owners.stop]),
                counted and select(counted, slice(*np.searchsorted(counted["rank"], [lowest, highest + 1]))),
                recording.timebase.host,
                max(int(records[-1]) // sizes.CLOCK_RECORDS, 1),
                from_the_end,
                visitor,
            )

    places, whole, visited = Rows(np.uint32), _Survey(np.zeros(0), [], [], np.zeros(0, int)), []
    for found in workers.map("Matching messages", _survey, tasks(), len(parts)):
        places.append(found.places)
        whole.causal += found.causal
        whole.left_out += found.left_out
        whole.pending = np.hstack((whole.pending, found.pending))
        visited.append(found.visited)

    facts, timebase = recording.facts, recording.timebase
    if dropped := facts.left_out:
        totals = add_up([dropped, *whole.left_out])
        totals = dataclasses.replace(totals, start_ns=dropped.start_ns, end_ns=dropped.end_ns)
        facts = dataclasses.replace(facts, left_out=totals)
    if whole.causal:
        workers.announce("Aligning clocks")
        inter = np.hstack((facts.communicators["inter"].to_numpy(), True))
        functions = recording.catalogue.functions.categories
        pairs = causal_pairs(concatenate(whole.causal), tables.get("pings"), functions, inter, timebase.host)
        timebase = timebase.fitted(pairs)
    surveyed = dataclasses.replace(
        recording,
        facts=facts,
        timebase=timebase,
        places=places,
        is_numbered_from_the_end=from_the_end,
        pending_blocks=np.searchsorted(recording.blocks["operations_before"], whole.pending, "right") - 1,
    )
    return surveyed, visited

"""A rank's communication as a sequence of places, which is all that finding its loops needs."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from overlaptrace import native
from overlaptrace.arrays import (
    firsts_of,
    is_ordered,
    order_by,
    rows_by_value,
    running_maximum,
    starts_run,
)
from overlaptrace.arrays.columns import groups, select
from overlaptrace.arrays.intervals import NOTHING, Intervals
from overlaptrace.trace import ROLES, Trace
from overlaptrace.trace.arrays import Arrays
from overlaptrace.trace.functions import short_name
from overlaptrace.trace.window import Window

# What a place does, as bits.
SENDS, RECEIVES, REDUCES, WRITES, BARRIER, WAITS, POSTS, BROADCASTS = (1 << bit for bit in range(8))
EXCHANGES = SENDS | RECEIVES

_FUNCTIONS = {
    r"i?sendrecv.*|i?alltoall.*|i?neighbor_.*|start(all)?|r?(put|get|accumulate|get_accumulate)": EXCHANGES,
    r"i?[bsr]?send": SENDS,
    r"i?m?recv": RECEIVES,
    r"i?allreduce": REDUCES,
    r"i?gatherv?|file_.*": WRITES,
    r"i?barrier": BARRIER,
    r"bcast": BROADCASTS,
}
_SOLVER = re.compile(
    r"solve(?!r)|gmres|minres|krylov|precond|(?<![a-z])(p|pp|bi|f|pipe)?cg(s|stab)?(?![a-z])", re.IGNORECASE
)
_SET_UP = re.compile(r"(?<![a-z])(set_?up|(?<!__)init(iali[sz]e)?|(make|create)_?plan|plan(?=_))(?![a-z])")
_POST, _WAIT = map(ROLES.index, ("post", "wait"))


@dataclass(frozen=True, eq=False)
class Calls:
    """A value for each call, in order of time. Polls are left out, since their number is chance."""

    rank: int
    place: np.ndarray  # a function and a call stack, numbered from 0 as they first appear
    start_ns: np.ndarray
    end_ns: np.ndarray
    settled_ns: np.ndarray  # its end, or that of a later poll that succeeds before the next call
    peer: np.ndarray
    size: np.ndarray
    # For each place.
    does: np.ndarray
    key: np.ndarray  # the same on all ranks
    stacks: list[tuple[str, ...]]  # for each of key // functions: the functions of its stack, outermost first
    functions: int
    # For the rank.
    span_ns: tuple[int, int]
    pauses: Intervals
    queued: Intervals  # when its main thread lacked a core
    is_paused: bool  # by the program or the recorder

    def __len__(self) -> int:
        return len(self.place)

    def stack(self, place: int) -> tuple[str, ...]:
        return self.stacks[self.key[place] // self.functions]

    @cached_property
    def has_stacks(self) -> bool:
        """Without them, set-up and the inner loops of a step can share their places."""
        return any(len(self.stack(place)) > 1 for place in range(len(self.key)))

    @cached_property
    def counts(self) -> np.ndarray:
        """Of each place's calls."""
        return np.bincount(self.place, minlength=len(self.does))

    @cached_property
    def by_place(self) -> np.ndarray:
        """The calls in order of place, then of time."""
        return order_by(self.place)

    @cached_property
    def firsts(self) -> np.ndarray:
        """Where each place begins in `by_place`."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def first_call(self) -> np.ndarray:
        return self.by_place[self.firsts]

    @cached_property
    def last_call(self) -> np.ndarray:
        return self.by_place[self.firsts + self.counts - 1]

    def calls_of(self, place: int) -> np.ndarray:
        return self.by_place[self.firsts[place] : self.firsts[place] + self.counts[place]]

    def unpaused(self, time_ns: np.ndarray) -> np.ndarray:
        """On a clock that stands still during pauses."""
        return time_ns - self.pauses.before(time_ns) if len(self.pauses.start) else time_ns

    @cached_property
    def clock_ns(self) -> np.ndarray:
        return self.unpaused(self.start_ns)

    @cached_property
    def worked_ns(self) -> np.ndarray:
        """The time outside these calls and with a core, from the first to each."""
        gaps = self.clock_ns[1:] - self.unpaused(self.end_ns[:-1])
        gaps -= self.queued.within(self.end_ns[:-1], self.start_ns[1:])
        return np.hstack((0, np.cumsum(np.maximum(gaps, 0))))


@dataclass(frozen=True)
class Sites:
    """What is the same for all ranks. Each has an entry for each row of Trace.sites, and then for NONE."""

    same_as: np.ndarray  # the first site with the same lines: a compiler copies calls as it unrolls loops
    stacks: list[tuple[str, ...]]

    @staticmethod
    def of(trace: Trace) -> "Sites":
        first: dict[object, int] = {}
        same_as, stacks = [], []
        for row, stack in enumerate([*trace.sites["stack"], ()]):
            is_known = stack and all(frame.line for frame in stack if frame.module == stack[0].module)
            same_as.append(first.setdefault(stack, row) if is_known else row)
            stacks.append(tuple(frame.function for frame in reversed(stack)))
        return Sites(np.array(same_as), stacks)


def is_solver(function: str) -> bool:
    return bool(_SOLVER.search(function))


def is_set_up(function: str) -> bool:
    words = re.sub(r"(?<=[a-zA-Z])(?=[A-Z][a-z])", "_", short_name(function).rpartition("::")[2])
    return bool(_SET_UP.search(words.lower()))


def _does(function: str) -> int:
    name = function.lower().removeprefix("mpi_").removesuffix("_c")
    return next((bits for pattern, bits in _FUNCTIONS.items() if re.fullmatch(pattern, name)), 0)


def _with_object_reductions(does: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """mpi4py reduces a Python object by sends and receives and then a broadcast, all from the one line."""
    reduces = np.isin(stack, stack[does == BROADCASTS]) & np.isin(stack, stack[does & EXCHANGES > 0])
    return np.where(reduces, REDUCES * (does == BROADCASTS), does)


def _without_twins(lane: np.ndarray, start_ns: np.ndarray) -> np.ndarray:
    """Threads that make as many calls at the same time run the same loop, so the first stands for all."""
    first = np.flatnonzero(starts_run(lane))
    count = np.diff(first, append=len(lane))
    began, ended = start_ns[first], start_ns[first + count - 1]
    _, earliest, which = np.unique(count, return_index=True, return_inverse=True)
    model = earliest[which]
    is_twin = (model != np.arange(len(first))) & (began < ended[model]) & (ended > began[model])
    return np.flatnonzero(np.repeat(~is_twin, count))


def _by_rank(rank: np.ndarray, wanted: np.ndarray) -> dict[int, np.ndarray]:
    rows = np.flatnonzero(wanted)
    return {int(rank[rows[own[0]]]): rows[own] for own in rows_by_value(rank[rows])}


def _intervals_by_rank(table: Arrays, wanted: np.ndarray) -> dict[int, Intervals]:
    return {
        rank: Intervals(np.sort(table.start_ns[rows]), np.sort(table.end_ns[rows]))
        for rank, rows in _by_rank(table.rank, wanted).items()
    }


def sequences(window: Window, sites: Sites, only: set[int] | None = None) -> Iterator[Calls]:
    """Of each rank that communicates in the window's own time, or of `only` these."""
    trace, calls, states = window.trace, window.trace.arrays.calls, window.trace.arrays.thread_states
    does = np.array([_does(name) for name in calls.names("function")], np.int64)
    given = {"operations": trace.arrays.operations, "start_ns": window.start_ns, "end_ns": window.end_ns}
    given |= {"calls": calls, "same_as": np.roll(sites.same_as, 1), "functions": len(does)}
    kept = native.run("communicating_calls", **given)["kept"]
    kept = kept if is_ordered(kept["rank"]) else select(kept, order_by(kept["rank"]))
    start, end, pauses, ranks = calls.start_ns, calls.end_ns, trace.arrays.pauses, trace.arrays.ranks
    successes = _by_rank(calls.rank, calls.has("role", "test") & ~calls.empty & (start < window.end_ns))
    paused = _intervals_by_rank(pauses, (pauses.end_ns > window.start_ns) & (pauses.start_ns < window.end_ns))
    queued = _intervals_by_rank(states, (states.thread == 0) & states.has("state", "queued"))
    spans = dict(zip(ranks.rank.tolist(), np.c_[ranks.start_ns, ranks.end_ns].tolist(), strict=True))

    for first, last in pairwise([*np.flatnonzero(starts_run(kept["rank"])).tolist(), len(kept["rank"])]):
        own, rank = select(kept, slice(first, last)), int(kept["rank"][first])
        if only is not None and rank not in only:
            continue
        if own["lane"][0] != own["lane"][-1]:
            rows = _without_twins(own["lane"], own["start_ns"])
            own = select(own, rows[np.argsort(own["start_ns"][rows], kind="stable")])
        place, firsts, *_ = groups([own["key"]])
        key, role, began, settled = own["key"][firsts], own["role"][firsts], own["start_ns"], own["end_ns"]
        if (tests := successes.get(rank)) is not None:
            tests, settled = tests[start[tests] >= began[0]], settled.copy()
            np.maximum.at(settled, np.searchsorted(began, start[tests], side="right") - 1, end[tests])
        yield Calls(
            rank=rank,
            place=place.astype(np.intp),
            **{name: own[name] for name in ("start_ns", "end_ns", "peer", "size")},
            settled_ns=running_maximum(settled),
            does=_with_object_reductions(does[key % len(does)], key // len(does))
            | WAITS * (role == _WAIT)
            | POSTS * (role == _POST),
            key=key,
            stacks=sites.stacks,
            functions=len(does),
            span_ns=tuple(spans[rank]),
            pauses=paused.get(rank, NOTHING),
            queued=queued.get(rank, NOTHING),
            is_paused=rank in paused,
        )


def joined(parts: list[Calls], gap_start_ns: int, gap_end_ns: int) -> Iterator[Calls]:
    """The calls of one rank's two windows as one sequence, with the time between them as a pause."""
    if not parts:
        return
    place_of_key, firsts, *_ = groups([key := np.concatenate([part.key for part in parts])])
    offsets = firsts_of([len(part.key) for part in parts])
    names = ("start_ns", "end_ns", "settled_ns", "peer", "size")
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in names
    }
    gap = Intervals.union(np.array([gap_start_ns]), np.array([gap_end_ns]))
    yield dataclasses.replace(
        parts[0],
        place=np.concatenate(
            [place_of_key[first + own.place] for first, own in zip(offsets, parts, strict=False)]
        ).astype(np.intp),
        **columns,
        does=np.concatenate([part.does for part in parts])[firsts],
        key=key[firsts],
        pauses=parts[0].pauses | gap | parts[-1].pauses,
        queued=parts[0].queued | parts[-1].queued,
        is_paused=any(part.is_paused for part in parts),
    )

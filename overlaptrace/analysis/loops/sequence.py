"""A rank's communication as a sequence of places, which is all that finding its loops needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from overlaptrace.analysis.intervals import Intervals
from overlaptrace.arrays import is_among, is_ordered, order_by, running_maximum, scattered, starts_run
from overlaptrace.trace import NONE, ROLES, Trace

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
_SOLVER = re.compile(r"solve(?!r)|gmres|krylov|(?<![a-z])(p|bi)?cg(?![a-z])", re.IGNORECASE)
_POST, _BLOCKING, _WAIT, _IO, _TEST = map(ROLES.index, ("post", "blocking", "wait", "io", "test"))


@dataclass(frozen=True, eq=False)
class Sequence:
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
        return np.append(0, np.cumsum(np.maximum(gaps, 0)))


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


def _does(function: str) -> int:
    name = function.lower().removeprefix("mpi_").removesuffix("_c")
    return next((bits for pattern, bits in _FUNCTIONS.items() if re.fullmatch(pattern, name)), 0)


def _with_object_reductions(does: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """mpi4py reduces a Python object by sends and receives and then a broadcast, all from the one line."""
    reduces = np.isin(stack, stack[does == BROADCASTS]) & np.isin(stack, stack[does & EXCHANGES > 0])
    return np.where(reduces, REDUCES * (does == BROADCASTS), does)


def _without_twins(rows: np.ndarray, lane: np.ndarray, start_ns: np.ndarray) -> np.ndarray:
    """Threads that make as many calls at the same time run the same loop, so the first stands for all."""
    first = np.flatnonzero(starts_run(lane[rows]))
    count = np.diff(first, append=len(rows))
    began, ended = start_ns[rows[first]], start_ns[rows[first + count - 1]]
    _, earliest, which = np.unique(count, return_index=True, return_inverse=True)
    model = earliest[which]
    is_twin = (model != np.arange(len(first))) & (began < ended[model]) & (ended > began[model])
    return rows[np.repeat(~is_twin, count)]


def _by_rank(rank: np.ndarray, rows: np.ndarray) -> dict[int, np.ndarray]:
    if not is_ordered(rank[rows]):
        rows = rows[order_by(rank[rows])]
    edges = [*np.flatnonzero(starts_run(rank[rows])).tolist(), len(rows)]
    return {int(rank[rows[first]]): rows[first:last] for first, last in pairwise(edges)}


def sequences(trace: Trace, sites: Sites, only: set[int] | None = None) -> Iterator[Sequence]:
    """Of each rank that communicates, or of `only` these."""
    calls, operations = trace.calls, trace.operations
    rank, lane, site, start, end = (
        calls[name].to_numpy() for name in ("rank", "lane", "site", "start_ns", "end_ns")
    )
    function, role = calls["function"].array, calls["role"].array.codes
    does = np.array([_does(name) for name in function.categories], np.int64)
    posted = operations["post_call"].to_numpy()
    peer, size = (
        scattered(posted, operations[name].to_numpy(), len(calls) + 1, NONE) for name in ("peer", "bytes")
    )
    successes = _by_rank(rank, np.flatnonzero((role == _TEST) & ~calls["empty"].to_numpy()))
    paused = _by_rank(trace.pauses["rank"].to_numpy(), np.arange(len(trace.pauses)))
    pauses = trace.pauses[["start_ns", "end_ns"]].to_numpy().T
    states = trace.thread_states
    starved = _by_rank(
        states["rank"].to_numpy(), np.flatnonzero((states["thread"] == 0) & (states["state"] == "queued"))
    )
    state_spans = states[["start_ns", "end_ns"]].to_numpy().T
    spans = dict(
        zip(trace.ranks["rank"], trace.ranks[["start_ns", "end_ns"]].to_numpy().tolist(), strict=True)
    )

    for number, rows in _by_rank(
        rank, np.flatnonzero(is_among(role, (_POST, _BLOCKING, _WAIT, _IO)))
    ).items():
        if only is not None and number not in only:
            continue
        if lane[rows[0]] != lane[rows[-1]]:
            rows = _without_twins(rows, lane, start)
            rows = rows[np.argsort(start[rows], kind="stable")]
        place, key = pd.factorize(sites.same_as.take(site[rows]) * len(does) + function.codes[rows])
        roles = scattered(place, role[rows], len(key))
        began, settled = start[rows], end[rows]
        if (tests := successes.get(number)) is not None:
            tests = tests[start[tests] >= began[0]]
            np.maximum.at(settled, np.searchsorted(began, start[tests], side="right") - 1, end[tests])
        yield Sequence(
            rank=number,
            place=place,
            start_ns=began,
            end_ns=end[rows],
            settled_ns=running_maximum(settled),
            peer=peer[rows],
            size=size[rows],
            does=_with_object_reductions(does[key % len(does)], key // len(does))
            | WAITS * (roles == _WAIT)
            | POSTS * (roles == _POST),
            key=key,
            stacks=sites.stacks,
            functions=len(does),
            span_ns=tuple(spans[number]),
            pauses=Intervals(*np.sort(pauses[:, paused.get(number, slice(0))])),
            queued=Intervals(*np.sort(state_spans[:, starved.get(number, slice(0))])),
        )

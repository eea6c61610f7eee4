"""One loop of a rank, and what its rounds hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from overlaptrace.analysis.loops.sequence import POSTS, REDUCES, WAITS, Calls
from overlaptrace.analysis.loops.thresholds import MOST_PLACES, MOST_STAGES
from overlaptrace.arrays import starts_run


def commonest(values: np.ndarray) -> tuple[int, float]:
    """Of small whole numbers: the value, the least among equals, and its share of them."""
    tally = np.bincount(values)
    return int(tally.argmax()), float(tally.max() / len(values))


def is_krylov(reductions: float | np.ndarray) -> np.ndarray:
    """From the reductions in a round: CG has two or three, and BiCGStab four."""
    return np.logical_and(reductions > 1.5, reductions < 4.5)


def one_of_each(places: np.ndarray, count: np.ndarray) -> list[int]:
    """Places with the same count are nearly always in the same loop. From the highest count down."""
    return places[np.unique(count[places], return_index=True)[1]][::-1][:MOST_PLACES].tolist()


@dataclass(frozen=True, eq=False)
class Loop:
    """A round reaches from one mark to the next, so it may begin in the middle of the loop's body."""

    calls: Calls
    marks: np.ndarray  # for each round, a position in `calls`
    phase: np.ndarray  # for each place, whether it is in the same part of the run as this loop
    holds_solver: bool = False

    def __len__(self) -> int:
        return len(self.marks)

    def grouped(self, firsts: np.ndarray | slice) -> "Loop":
        """The loop round this one, each of whose rounds begins with one of these."""
        marks = self.marks[firsts]
        is_solver = len(self) > MOST_STAGES * len(marks) and self.reductions > 0
        return Loop(self.calls, marks, self.phase, self.holds_solver or is_solver)

    @property
    def marked_place(self) -> int:
        return int(self.calls.place[self.marks[0]])

    @cached_property
    def begun(self) -> np.ndarray:
        """For each call, how many rounds have begun."""
        lengths = np.diff(np.concatenate([[0], self.marks, [len(self.calls)]]))
        return np.repeat(np.arange(len(self) + 1, dtype=np.int32), lengths)

    @cached_property
    def visits(self) -> np.ndarray:
        """For each place, in how many rounds it occurs. What precedes the first mark counts as one."""
        is_new = starts_run(self.begun[self.calls.by_place])
        is_new[self.calls.firsts] = True
        return np.add.reduceat(is_new, self.calls.firsts, dtype=np.int64) * self.phase

    @cached_property
    def in_body(self) -> np.ndarray:
        """For each place, whether most rounds have it."""
        return 2 * self.visits > len(self)

    @cached_property
    def does(self) -> int:
        return int(np.bitwise_or.reduce(self.calls.does[self.in_body]))

    @cached_property
    def reductions(self) -> float:
        """In the mean round that has them: a solver may change its method on the way."""
        places = self.in_body & (self.calls.does & REDUCES > 0)
        return float(np.sum(self.calls.counts[places] / self.visits[places].clip(max=len(self))))

    @cached_property
    def only_posts(self) -> bool:
        """Whether a usual round completes nothing."""
        calls = self.calls
        if not (calls.does[self.in_body] & POSTS).all():
            return False
        tested = self.begun[calls.settled_ns > calls.end_ns]
        return 2 * int(starts_run(tested).sum()) <= len(self)

    @cached_property
    def lengths_ns(self) -> np.ndarray:
        """Of all rounds but the last."""
        return np.diff(self.calls.clock_ns[self.marks])

    @cached_property
    def work_ns(self) -> np.ndarray:
        """Of all rounds but the last."""
        return np.diff(self.calls.worked_ns[self.marks])

    @cached_property
    def per_round(self) -> dict[int, np.ndarray]:
        """How often some of the body's places occur in each round. Waits may be split by chance."""
        calls = self.calls
        places = np.flatnonzero(self.in_body & (calls.does & WAITS == 0) & (calls.counts != len(self)))
        return {
            place: np.bincount(self.begun[calls.calls_of(place)], minlength=len(self) + 1)[1:]
            for place in one_of_each(places, calls.counts)
        }

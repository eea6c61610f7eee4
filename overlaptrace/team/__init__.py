"""Work that is shared out by blocks of ranks.

Each block runs the same code on a Trace of its own ranks, and meets the other blocks only through its Team.
As with MPI's collectives, all blocks must make the same calls in the same order, so none may depend on what
one block happens to hold. A whole trace is the one block of `ALONE`.

While a block waits in such a call, so do all the others of its process, each with its local variables. Large
ones should be gone by then, or parked.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")
Parcel = dict[str, np.ndarray]


class Team:
    """A team of one. See turns.py for a larger one."""

    index = 0  # of this block; blocks are in order of rank
    size = 1

    def combine(self, value: T, reduce: Callable[[list[T]], U]) -> U:
        """Calls `reduce` once, on all blocks' values in order. The blocks share its result, read-only."""
        return reduce([value])

    def once(self, work: Callable[[], U]) -> U:
        """For work that would come out the same in every block."""
        return self.combine(None, lambda _: work())

    def exchange(self, parcels: dict[int, Parcel]) -> dict[int, Parcel]:
        """Takes parcels by the block that they are for, and returns them by the block that they came from."""
        return parcels

    def park(self, value: T) -> T:
        """An equal value, read-only, whose arrays may take no memory while other blocks work. Local."""
        return value

    def reached(self, share: float, stage: str) -> None:
        """Notes, for the progress bar, how much of its work this block has done and what is next. Local."""


ALONE = Team()

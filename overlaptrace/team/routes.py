"""Moves rows between blocks, and reads values at rows that other blocks hold."""

import numpy as np

from overlaptrace.team import Parcel, Team
from overlaptrace.trace import NONE


def _joined(parcels: dict[int, Parcel]) -> Parcel:
    parts = [parcels[block] for block in sorted(parcels)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _split(columns: Parcel, counts: dict[int, int]) -> dict[int, Parcel]:
    parcels, start = {}, 0
    for block, count in counts.items():
        parcels[block] = {name: values[start : start + count] for name, values in columns.items()}
        start += count
    return parcels


class Route:
    """Takes each row to the block that `owner` names, and that block's answers back."""

    def __init__(self, team: Team, owner: np.ndarray) -> None:
        self._team = team
        if team.size > 1:
            # NumPy sorts narrow integers by radix.
            order = np.argsort(owner.astype(np.min_scalar_type(team.size)), kind="stable")
            self._order = order.astype(np.int32)
            counts = np.bincount(owner, minlength=team.size)
            # A parcel to itself, even an empty one, tells a block the columns' types.
            self._sent = {
                int(block): int(counts[block]) for block in np.union1d(counts.nonzero(), team.index)
            }

    def send(self, **columns: np.ndarray) -> Parcel:
        """The rows that this block owns, in the order that they have in the whole trace."""
        if self._team.size == 1:
            return columns
        columns = self._team.park({name: values[self._order] for name, values in columns.items()})
        parcels = self._team.exchange(_split(columns, self._sent))
        self._received = {block: len(next(iter(parcels[block].values()))) for block in sorted(parcels)}
        return _joined(parcels)

    def reply(self, values: np.ndarray) -> np.ndarray:
        """From a value for each row that `send` returned, to one for each row that it was given."""
        if self._team.size == 1:
            return values
        answers = _joined(self._team.exchange(_split({"": values}, self._received)))[""]
        in_order = np.empty_like(answers)
        in_order[self._order] = answers
        return in_order


class Numbering:
    """Numbers the rows that the blocks hold as those of one table."""

    def __init__(self, team: Team, count: int) -> None:
        self.team, self.count = team, count
        self._starts = team.combine(count, lambda counts: np.cumsum([0, *counts]))
        self.first = int(self._starts[team.index])
        self.dtype = np.int32 if self._starts[-1] < 2**31 else np.int64

    def of(self, own_rows: np.ndarray) -> np.ndarray:
        return own_rows.astype(self.dtype) + self.first

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return (rows >= self.first) & (rows < self.first + self.count)

    def route_to(self, rows: np.ndarray) -> Route:
        return Route(self.team, np.searchsorted(self._starts, rows, side="right") - 1)


class Lookup:
    """Reads columns at the given rows of a Numbering, any of which may be NONE."""

    def __init__(self, numbering: Numbering, rows: np.ndarray) -> None:
        held, self._absent = numbering.holds(rows), rows == NONE
        self._own = np.where(held, rows - numbering.first, 0).astype(np.int32)
        self._away = np.flatnonzero(~held & ~self._absent).astype(np.int32)
        self._route = numbering.route_to(rows[self._away])
        self._asked = (self._route.send(row=rows[self._away])["row"] - numbering.first).astype(np.int32)

    def __call__(self, values: np.ndarray, otherwise: float | bool = 0) -> np.ndarray:
        """`values` has one for each of this block's own rows."""
        fetched = self._route.reply(values[self._asked])
        found = values.take(self._own)
        found[self._away] = fetched
        np.copyto(found, otherwise, casting="unsafe", where=self._absent)
        return found

"""Keeps a bounded number of regions. A compiler's instrumentation gives one for each call of a function."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.read.device_tables import raw
from overlaptrace.units import counted

MOST_REGIONS = 1_000_000
_MAY_BE_A_STEP = r"(?i)(?:step|iter|iteration)[ _#:=-]*\d*$"


class Regions:
    """A name is kept on all ranks or on none. The commonest go first, and those of steps last."""

    def __init__(self, names: pd.Series) -> None:
        self._name_of, names = pd.factorize(names)
        self._names = np.asarray(names, object)
        self._is_step = np.asarray(names.str.contains(_MAY_BE_A_STEP), bool)
        self._counts, self._is_kept = np.zeros(len(names), np.int64), np.ones(len(names), bool)
        self._parts: dict[int, list[np.ndarray]] = defaultdict(list)

    def add(self, location: int, subject: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray) -> None:
        name = self._name_of[subject]
        self._counts += np.bincount(name, minlength=len(self._counts))
        if (is_kept := self._is_kept[name]).any():
            self._parts[location].append(np.array([name, start_ns, end_ns])[:, is_kept])
        if (held := self._counts * self._is_kept).sum() > MOST_REGIONS:
            order = np.lexsort((held, ~self._is_step))
            self._is_kept[order[(np.cumsum(held[order]) > MOST_REGIONS) & (held[order] > 0)]] = False
            for parts in self._parts.values():
                parts[:] = [own[:, self._is_kept[own[0]]] for own in parts]

    def ranges(self, location: int, thread: int, source: str) -> pd.DataFrame:
        name, start_ns, end_ns = np.hstack([np.empty((3, 0), np.int64), *self._parts.pop(location, [])])
        return raw(
            "ranges", name=self._names[name], start_ns=start_ns, end_ns=end_ns, thread=thread, source=source
        )

    def notes(self) -> Iterator[str]:
        if not self._is_kept.all():
            lost = self._counts * ~self._is_kept
            others = int(np.count_nonzero(lost)) - 1
            rest = f" and {counted(others, 'other name')}" * bool(others)
            yield (
                f"The archive has over {MOST_REGIONS:,} regions, so the {lost.sum():,} of "
                f"{self._names[lost.argmax()]}{rest} show only in call stacks."
            )

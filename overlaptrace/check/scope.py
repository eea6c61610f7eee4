"""Picks out the operations, and the findings, that a rule is about."""

import fnmatch
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import BASES
from overlaptrace.analysis.overlap import overlap_of
from overlaptrace.analysis.results import Finding, Overlap
from overlaptrace.analysis.selection import names_meant
from overlaptrace.analysis.thresholds import SMALLEST_FINDING
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.check.rules import EVERYTHING, Scope, nearest
from overlaptrace.diff.measure import user_frames
from overlaptrace.diff.operations import Batched
from overlaptrace.diff.reading import Reading
from overlaptrace.trace import NONE
from overlaptrace.uncertainty import Measure
from overlaptrace.units import format_bytes

# A finding that is spread over several scopes belongs to each that has this much of its cost.
SHARE_OF_FINDING = 0.25


class NoMatchError(Exception):
    """Says what the trace has instead."""


@dataclass(frozen=True)
class _Filter:
    """A scope, in the terms of one trace."""

    scope: Scope
    regions: list[str]
    sites: np.ndarray | None  # a flag for each, and then for NONE


def _regions_matching(names: list[str], name: str) -> list[str]:
    if not names:
        raise NoMatchError('the trace has no regions. Mark one with overlaptrace.region("name").')
    if not (alike := names_meant(name, names)):
        raise NoMatchError(f"the trace has no region {name}; did you mean {nearest(name, names)}?")
    return alike


def _files_matching(files: list[str], pattern: str) -> np.ndarray:
    """The pattern is the end of a path, and may hold wildcards. Letter case counts only if it has to."""
    pattern = os.path.normpath(pattern.replace("\\", "/")).lstrip("/")
    for fold in (str, str.casefold):
        paths = [fold(f"/{os.path.normpath(file)}") if file else "" for file in files]
        ending = fold(f"/{pattern}")
        found = np.array(
            [path.endswith(ending) or fnmatch.fnmatchcase(path, f"*{ending}") for path in paths], bool
        )
        if found.any():
            return found
    if not (names := {os.path.basename(file) for file in files if file}):
        raise NoMatchError("the trace names no source files. Build with -g.")
    raise NoMatchError(f"no MPI call comes from {pattern}; did you mean {nearest(pattern, names)}?")


def _filter(reading: Reading, scope: Scope) -> _Filter:
    regions = _regions_matching(reading.regions["name"].tolist(), scope.region) if scope.region else []
    if not scope.file:
        return _Filter(scope, regions, None)
    files = [*reading.trace.sites["file"], ""]
    files += [frame.file if frame else "" for frame in user_frames(reading.trace)]
    return _Filter(scope, regions, np.logical_or(*_files_matching(files, scope.file).reshape(2, -1)))


def _tables(wanted: _Filter, batched: Batched) -> Tally:
    operations, scope = batched.operations, wanted.scope
    # File operations are no communication, but they have a finding.
    rows = (operations.communicates | operations.is_io) & operations.owned
    if wanted.regions:
        rows &= np.logical_or.reduce([operations.in_region(name) for name in wanted.regions])
    if wanted.sites is not None:
        rows &= wanted.sites[operations.post_site] | wanted.sites[operations.complete_site]
    sizes = operations.size[rows]
    rows &= operations.size >= (scope.min_bytes or 0)
    if scope.max_bytes is not None:
        rows &= operations.size <= scope.max_bytes
    own, costs = rows & operations.communicates, dict(operations.costs)
    findings = np.arange(0 if scope == EVERYTHING else len(batched.findings))
    return {
        "sizes": {"bytes": np.array([sizes.min(), sizes.max()]) if len(sizes) else sizes},
        "counts": Sums.total(
            count=own,
            mpi=own & operations.is_mpi,
            matched=own & operations.is_matched_kernel,
            io=rows & operations.is_io,
        ),
        "exposed": batched.total(operations.exposed_ns, scope == EVERYTHING or own),
        "costs": Sums.by({"basis": costs.pop("basis")}, own, **costs),
        "places": Sums.by(
            {"place": operations.post_place},
            own & (operations.post_site != NONE),
            paid_ns=operations.paid_ns,
            exposed_ns=operations.exposed_ns,
        ),
        "findings": Sums(
            {"finding": findings},
            {"ns": np.array([batched.costs_of(n)[rows].sum() for n in findings.tolist()], float)},
        ),
    }


def _tally(filters: Sequence[_Filter], batched: Batched) -> Tally:
    return {
        f"{own.scope!r} {name}": table for own in filters for name, table in _tables(own, batched).items()
    }


class Scopes:
    """All that a check has. They share one pass over the trace, which is made only if a rule needs it."""

    def __init__(self, reading: Reading, scopes: Sequence[Scope]) -> None:
        self.reading, self._filters, self._errors = reading, [], {}
        for scope in dict.fromkeys(scopes):
            try:
                self._filters.append(_filter(reading, scope))
            except NoMatchError as error:
                self._errors[scope] = error

    @cached_property
    def tables(self) -> Tally:
        return self.reading.tally(partial(_tally, self._filters))

    def __getitem__(self, scope: Scope) -> "Scoped":
        if scope in self._errors:
            raise self._errors[scope]
        return Scoped(self, scope)


class Scoped:
    """The figures of the operations in one scope."""

    def __init__(self, scopes: Scopes, scope: Scope) -> None:
        self._scopes, self._scope, self._reading = scopes, scope, scopes.reading
        self._is_whole = scope == EVERYTHING
        # As Reading.operations.
        self.counts = self._reading.operations if self._is_whole else self._sums("counts").totals()
        if not self._is_whole and not any(self.counts.values()):
            if not len(sizes := self._sums("sizes")["bytes"]):
                raise NoMatchError("no communication is posted or completed there.")
            raise NoMatchError(
                f"no operation has that size. They run from {format_bytes(sizes.min())} to "
                f"{format_bytes(sizes.max())} ({sizes.max():,} bytes)."
            )

    def _sums(self, name: str) -> Sums:
        return self._scopes.tables[f"{self._scope!r} {name}"]

    @property
    def overlap(self) -> Overlap:
        if self._is_whole:
            return self._reading.summary.overlap
        costs = self._sums("costs").frame()
        return overlap_of(
            costs.assign(basis=pd.Categorical.from_codes(costs["basis"], pd.Index(BASES))), True
        )

    @property
    def exposed(self) -> Measure:
        seconds = self._reading.summary.overlap.exposed_seconds if self._is_whole else None
        return self._reading.total(self._sums("exposed"), seconds)

    @property
    def findings(self) -> list[tuple[Finding, float]]:
        """Each with its seconds in the scope, summed over ranks. The costliest first."""
        summary = self._reading.summary
        if self._is_whole:
            return [(finding, finding.seconds) for finding in summary.findings]
        inside = [
            (finding, float(seconds))
            for finding, seconds in zip(summary.findings, self._sums("findings")["ns"] * 1e-9, strict=True)
            if seconds >= min(SMALLEST_FINDING * summary.run_seconds, SHARE_OF_FINDING * finding.seconds)
        ]
        return sorted(inside, key=lambda pair: -round(pair[1], 9))

    def costliest_place(self, waiting_counts: bool) -> int | None:
        places = self._sums("places").over("place")
        time_ns = places["exposed_ns" if waiting_counts else "paid_ns"]
        return int(places["place"][time_ns.round().argmax()]) if len(places) else None

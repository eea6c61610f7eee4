"""Picks out the operations, and the findings, that a rule is about."""

import fnmatch
import os
from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.results import Finding
from overlaptrace.analysis.selection import names_meant
from overlaptrace.analysis.thresholds import SMALLEST_FINDING
from overlaptrace.check.rules import EVERYTHING, Scope, nearest
from overlaptrace.diff.operations import Operations
from overlaptrace.units import format_bytes

# A finding that is spread over several scopes belongs to each that has this much of its cost.
SHARE_OF_FINDING = 0.25


class NoMatchError(Exception):
    """Says what the trace has instead."""


@dataclass(frozen=True)
class Scoped:
    whole: bool
    rows: np.ndarray  # a flag for each operation; only those that communicate
    has_io: bool
    # With its seconds in the scope, summed over ranks. The costliest first.
    findings: list[tuple[Finding, float]]


def _in_region(operations: Operations, name: str) -> np.ndarray:
    names = operations.region_names
    if not names:
        raise NoMatchError('the trace has no regions. Mark one with overlaptrace.region("name").')
    if not (alike := names_meant(name, names)):
        raise NoMatchError(f"the trace has no region {name}; did you mean {nearest(name, names)}?")
    return np.logical_or.reduce([operations.in_region(other) for other in alike])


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


def in_scope(operations: Operations, scope: Scope) -> Scoped:
    findings = operations.analysis.findings
    if scope == EVERYTHING:
        return Scoped(
            True,
            operations.communicates,
            bool(operations.is_io.any()),
            [(finding, finding.seconds) for finding in findings],
        )
    # File operations are no communication, but they have a finding.
    rows = operations.communicates | operations.is_io
    if scope.region:
        rows &= _in_region(operations, scope.region)
    if scope.file:
        files = [*operations.trace.sites["file"], ""]
        files += [frame.file if frame else "" for frame in operations.user_frames]
        matching = np.logical_or(*_files_matching(files, scope.file).reshape(2, -1))
        rows &= matching[operations.post_site] | matching[operations.complete_site]
    if not rows.any():
        raise NoMatchError("no communication is posted or completed there.")
    sizes = operations.size[rows]
    rows &= operations.size >= (scope.min_bytes or 0)
    if scope.max_bytes is not None:
        rows &= operations.size <= scope.max_bytes
    if not rows.any():
        raise NoMatchError(
            f"no operation has that size. They run from {format_bytes(sizes.min())} to "
            f"{format_bytes(sizes.max())} ({sizes.max():,} bytes)."
        )

    inside = []
    for finding in findings:
        seconds = float(operations.costs_of(finding)[rows].sum()) * 1e-9
        if seconds >= min(
            SMALLEST_FINDING * operations.analysis.run_seconds, SHARE_OF_FINDING * finding.seconds
        ):
            inside.append((finding, seconds))
    return Scoped(
        False,
        rows & operations.communicates,
        bool((rows & operations.is_io).any()),
        sorted(inside, key=lambda pair: -pair[1]),
    )

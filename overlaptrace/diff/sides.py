"""Finds and reads one side of a comparison: a baseline file, or one or several traces."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from overlaptrace.analysis import Summary
from overlaptrace.analysis.selection import EmptySelection
from overlaptrace.diff.baseline import read_baseline
from overlaptrace.diff.measure import measure
from overlaptrace.diff.merge import merge
from overlaptrace.diff.profile import Profile, setup_differences
from overlaptrace.diff.reading import Reading
from overlaptrace.errors import Inconclusive, OverlaptraceError
from overlaptrace.record.folder import rank_files
from overlaptrace.trace.selection import WHOLE_RUN, Selection
from overlaptrace.workers import ALONE, Workers


@dataclass(frozen=True)
class Side:
    name: str
    profile: Profile
    # The run with the median exposed time. None for a baseline file.
    typical: tuple[Path, Summary] | None


def _expand(name: str) -> list[Path]:
    path = Path(name)
    if not name:
        raise OverlaptraceError("a path is empty; give a trace folder or a baseline file")
    if path.is_dir():
        inner = [child for child in sorted(path.iterdir()) if child.is_dir() and _holds_trace(child)]
        return [path] if _holds_trace(path) or not inner else inner
    if path.exists():
        return [path]
    if "," in name:
        return [found for part in name.split(",") if part for found in _expand(part.strip())]
    if matches := sorted(glob.glob(name)):
        return [found for match in matches for found in _expand(match)]
    raise OverlaptraceError(
        f"there is no trace or baseline at {name}; record a trace with `overlaptrace run -o DIR`, "
        "and write a baseline with `overlaptrace baseline DIR -o FILE`"
    )


def _holds_trace(folder: Path) -> bool:
    return bool(rank_files(folder)) or any(folder.glob("launch.*"))


def fit_profile(reading: Reading) -> Profile:
    """The profile of a single run, for `merge`."""
    if reason := reading.unfit:
        remedy = (
            "Select another part." if reading.selection and reading.trace.complete else "Record it again."
        )
        raise Inconclusive(f"cannot compare with {reading.folder}: {reason} {remedy}")
    return measure(reading)


def _read_run(path: Path, selection: Selection, workers: Workers) -> tuple[Profile, Summary]:
    try:
        reading = Reading(path, selection, workers)
    except EmptySelection as error:
        raise EmptySelection(f"{path}: {error}") from error
    return fit_profile(reading), reading.summary


def _paths(names: Sequence[str]) -> list[Path]:
    # A run that is named twice is still one run.
    paths = list({path.resolve(): path for name in names for path in _expand(name)}.values())
    if not paths:
        raise OverlaptraceError(
            f"{', '.join(names)!r} names no trace; give a trace folder or a baseline file"
        )
    if len(paths) > 1 and (files := [path for path in paths if not path.is_dir()]):
        raise OverlaptraceError(f"{files[0]} is a file; give either one baseline file, or trace folders")
    return paths


def read_side(names: Sequence[str], selection: Selection = WHOLE_RUN, workers: Workers = ALONE) -> Side:
    """Each name is a baseline file, a trace, a folder of traces, a pattern, or several joined by commas.

    A file keeps its own selection, which must meet every condition of `selection`.
    """
    paths, title = _paths(names), ", ".join(names)
    if not paths[0].is_dir():
        profile = read_baseline(paths[0])
        if not profile.selection.repeats(selection):
            raise OverlaptraceError(
                f"{paths[0]} is a baseline of {profile.selection}, and cannot be compared with {selection}; "
                "leave the selection out, or write a baseline with it"
            )
        return Side(title, profile, None)
    runs, summaries = zip(*(_read_run(path, selection, workers) for path in paths), strict=True)
    for path, run in zip(paths, runs, strict=True):
        if differences := setup_differences(runs[0].setup, run.setup):
            raise OverlaptraceError(
                f"{paths[0]} and {path} are not repeats of one job: {'; '.join(differences)}. "
                "Keep like runs together."
            )
    order = sorted(range(len(runs)), key=lambda number: runs[number].totals["exposed"].mean)
    median = order[len(order) // 2]
    return Side(title, merge(runs), (paths[median], summaries[median]))


def read_sides(
    before: str, after: str, selection: Selection = WHOLE_RUN, workers: Workers = ALONE
) -> tuple[Side, Side]:
    """Of the same part of the run: a baseline file's selection holds for the other side too."""
    sides: dict[str, Side] = {}
    for name in sorted({before: None, after: None}, key=lambda name: _paths([name])[0].is_dir()):
        sides[name] = read_side([name], selection, workers)
        stored = sides[name].profile.selection
        selection = replace(stored, job=selection.job or stored.job)
    old, new = sides[before], sides[after]
    if old.profile.selection != new.profile.selection:
        raise OverlaptraceError(
            f"{before} is a baseline of {old.profile.selection}, and {after} of {new.profile.selection}; "
            "write both with the same selection"
        )
    return old, new

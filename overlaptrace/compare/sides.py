"""Finds and reads one side of a comparison: a baseline file, or one or several traces."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from overlaptrace.analysis import Analysis, analyse
from overlaptrace.compare.baseline import read_baseline
from overlaptrace.compare.measure import measure
from overlaptrace.compare.merge import merge
from overlaptrace.compare.operations import unfit
from overlaptrace.compare.profile import Profile, setup_differences
from overlaptrace.errors import Inconclusive, OverlaptraceError
from overlaptrace.read import load
from overlaptrace.record.folder import rank_files


@dataclass(frozen=True)
class Side:
    name: str
    profile: Profile
    # The run with the median exposed time. None for a baseline file.
    typical: Path | None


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


def fit_profile(analysis: Analysis, name: object) -> Profile:
    """The profile of a single run, for `merge`."""
    if reason := unfit(analysis):
        raise Inconclusive(f"cannot compare with {name}: {reason} Record it again.")
    return measure(analysis)


def read_side(names: Sequence[str]) -> Side:
    """Each name is a baseline file, a trace, a folder of traces, a pattern, or several joined by commas."""
    # A run that is named twice is still one run.
    paths = list({path.resolve(): path for name in names for path in _expand(name)}.values())
    title = ", ".join(names)
    if not paths:
        raise OverlaptraceError(f"{title!r} names no trace; give a trace folder or a baseline file")
    if files := [path for path in paths if not path.is_dir()]:
        if len(paths) > 1:
            raise OverlaptraceError(f"{files[0]} is a file; give either one baseline file, or trace folders")
        return Side(title, read_baseline(files[0]), None)
    runs = [fit_profile(analyse(load(path)), path) for path in paths]
    for path, run in zip(paths, runs, strict=True):
        if differences := setup_differences(runs[0].setup, run.setup):
            raise OverlaptraceError(
                f"{paths[0]} and {path} are not repeats of one job: {'; '.join(differences)}. "
                "Keep like runs together."
            )
    order = sorted(range(len(runs)), key=lambda number: runs[number].totals["exposed"].mean)
    return Side(title, merge(runs), paths[order[len(order) // 2]])

"""Marks the part of a trace that a selection leaves out. docs/report.md describes the selections."""

import dataclasses
import difflib

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops import Steps, find_steps
from overlaptrace.arrays.intervals import Axis, Intervals
from overlaptrace.errors import OverlaptraceError
from overlaptrace.trace import Trace, table
from overlaptrace.trace.selection import Selection
from overlaptrace.units import format_seconds

MOST_NAMES_LISTED = 12


class EmptySelection(OverlaptraceError):
    """Says what the trace has instead."""


def names_meant(name: str, names: list[str]) -> list[str]:
    """Letter case counts only if it has to."""
    return [name] if name in names else [other for other in names if other.casefold() == name.casefold()]


def _regions(trace: Trace, name: str) -> pd.DataFrame:
    marked = trace.regions[trace.regions["source"] == "marked"]
    names = sorted(marked["name"].unique())
    if not names:
        raise EmptySelection(
            'the trace has no regions. Mark one with overlaptrace.region("name"), or in C, C++ and Fortran '
            "with the files of `overlaptrace include`."
        )
    if not (meant := names_meant(name, names)):
        listed = difflib.get_close_matches(name, names, MOST_NAMES_LISTED, cutoff=0)
        more = f" and {len(names) - len(listed):,} more" * (len(names) > len(listed))
        more += ". It outgrew --max-size, and others may have lain in its middle" * bool(trace.left_out)
        raise EmptySelection(f"the trace has no region {name!r}; it has {', '.join(map(repr, listed))}{more}")
    return marked[marked["name"].isin(meant)]


def _steps(steps: Steps, selection: Selection) -> tuple[pd.DataFrame, Selection]:
    """Each rank's stretch from the first step to the last, and the selection with both ends as they are."""
    if not steps.count:
        raise EmptySelection(
            'no steps were found in the trace. Mark them with a region named "step", or select by time.'
        )
    first, last = selection.first_step or 1, min(selection.last_step or steps.count, steps.count)
    if first > last:
        raise EmptySelection(f"there is no step {first}; the trace has steps 1 to {steps.count}")
    rows = steps.table[steps.table["step"].between(first - 1, last - 1)]
    stretches = rows.groupby("rank", as_index=False).agg({"start_ns": "min", "end_ns": "max"})
    return stretches, dataclasses.replace(selection, first_step=first, last_step=last)


def _nothing_left(trace: Trace, named: Selection, parts: dict[str, pd.DataFrame]) -> EmptySelection:
    spans = {"the run": trace.ranks[trace.ranks["ended"] != "missing"], **parts, "the pauses": trace.pauses}
    facts = [
        f"{name}: {format_seconds(rows['start_ns'].min() / 1e9)} to "
        f"{format_seconds(rows['end_ns'].max() / 1e9)}"
        for name, rows in spans.items()
        if len(rows)
    ]
    return EmptySelection(f"nothing was recorded in {named}. The times of {'; of '.join(facts)}.")


def select(trace: Trace, selection: Selection, steps: Steps | None = None) -> Trace:
    """The trace with `unselected` and `selection` filled anew."""
    if trace.selection:
        trace = dataclasses.replace(trace, unselected=table("unselected"), selection="")
    if not selection:
        return trace
    parts: dict[str, pd.DataFrame] = {}
    if selection.has_steps:
        stretches, selection = _steps(steps or find_steps(trace), selection)
        parts[str(Selection(first_step=selection.first_step, last_step=selection.last_step))] = stretches
    if selection.region is not None:
        parts[f"region {selection.region}"] = _regions(trace, selection.region)

    axis, ranks = Axis(trace), trace.ranks
    latest = int(ranks["end_ns"].to_numpy().max(initial=0))
    window = ranks.assign(
        start_ns=ranks["start_ns"].clip(lower=selection.start_ns and min(selection.start_ns, latest)),
        end_ns=ranks["end_ns"].clip(upper=selection.end_ns and min(selection.end_ns, latest)),
    )
    kept = axis.intervals(window)
    for rows in parts.values():
        kept &= axis.intervals(rows)
    if not (kept - axis.intervals(trace.arrays.pauses)).total:
        raise _nothing_left(trace, selection, parts)
    left_out = axis.intervals(ranks) - kept
    unselected = table("unselected", **axis.table(left_out.start, left_out.end))
    return dataclasses.replace(trace, unselected=unselected, selection=str(selection))


class Selected:
    """What is left of a trace's run after its selection."""

    def __init__(self, trace: Trace) -> None:
        self._is_whole, self._axis = not trace.selection, Axis(trace)
        self._kept: Intervals = self._axis.intervals(trace.arrays.ranks) - self._axis.intervals(
            trace.arrays.unselected
        )
        stretches = self._axis.table(self._kept.start, self._kept.end)
        # By rank: from its first selected moment to its last.
        self._spans = stretches.groupby("rank").agg({"start_ns": "min", "end_ns": "max"})

    @property
    def span(self) -> tuple[int | None, int | None]:
        """Over all ranks; open at both ends for a whole run."""
        if self._is_whole:
            return None, None
        return int(self._spans["start_ns"].min()), int(self._spans["end_ns"].max())

    def touches(self, rows: pd.DataFrame, start: str = "start_ns", end: str = "end_ns") -> np.ndarray:
        """Whether each row lies at least partly in it."""
        if self._is_whole:
            return np.ones(len(rows), bool)
        first, last = (self._axis.at(rows["rank"], rows[edge]) for edge in (start, end))
        return self._kept.within(first, np.maximum(last, first + 1)) > 0

    def shortened(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows that touch it, cut off before their rank's first selected moment and after its last."""
        if self._is_whole:
            return rows
        first, last = self._spans.reindex(rows["rank"]).to_numpy(np.int64).T
        return rows.assign(
            start_ns=rows["start_ns"].clip(first, last), end_ns=rows["end_ns"].clip(first, last)
        )

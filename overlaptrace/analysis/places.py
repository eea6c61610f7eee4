"""The places that findings and breakdowns name. Stacks are one place if they agree in the MPI call's line
and in the user's own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.trace import NONE, Frame, Trace
from overlaptrace.trace.functions import short_name

UNKNOWN_PLACE = "unknown place"


@dataclass(frozen=True)
class Places:
    of_site: np.ndarray  # for each row of Trace.sites, and then for NONE
    # The rest have a value for each place.
    labels: np.ndarray
    user_labels: np.ndarray  # None where no frame is the user's
    callers: np.ndarray  # the user's frame, or else the innermost, with its function

    def leading(self, place: int) -> str:
        return self.user_labels[place] or self.labels[place]


def stack_of(trace: Trace, site: int) -> tuple[Frame, ...]:
    if site == NONE:
        return ()
    row = trace.sites.iloc[site]
    alone = Frame(row["label"], row["file"], int(row["line"]), row["function"], row["module"])
    return row["stack"] or (alone,)


def _with_line(function: str, label: str) -> str:
    return f"{function} ({label})" if function and function != short_name(label) else function or label


def places(trace: Trace) -> Places:
    keys = []
    for label, function, stack, own in trace.sites[["label", "function", "stack", "user_frame"]].to_numpy():
        user_label, function = (stack[own].label, stack[own].function) if own != NONE else ("", function)
        keys.append((label, user_label, short_name(function)))
    keys.append((UNKNOWN_PLACE, "", ""))
    # One line can be in several functions, as in a template. The first by name stands for all.
    functions = {key[:2]: key[2] for key in sorted(keys, reverse=True)}
    number = {key: place for place, key in enumerate(sorted(functions))}
    return Places(
        np.array([number[key[:2]] for key in keys], np.int32),
        np.array([label for label, _ in number], object),
        np.array([user_label or None for _, user_label in number], object),
        np.array([_with_line(functions[key], key[1] or key[0]) for key in number], object),
    )


def costliest_caller(trace: Trace, of_place: np.ndarray, cost_ns: pd.Series) -> str:
    """A sentence to follow others if the user's line has several callers, as a wrapper's does; else "".

    `of_place` flags the sites of that line, and `cost_ns` is by site.
    """
    sites = trace.sites[of_place[:-1] & (trace.sites["user_frame"] != NONE)]
    # A runtime's frames, as OpenMP's, have no line and are no callers.
    callers = {
        row: [frame for frame in stack[own + 1 :] if frame.line or frame.module == stack[own].module]
        for row, stack, own in sites[["stack", "user_frame"]].itertuples()
    }
    # A stack that was cut short says nothing of its callers.
    callers = {row: own for row, own in callers.items() if own}
    for frames in zip(*callers.values(), strict=False):
        if len(named := {frame.label: frame for frame in frames}) > 1:
            labels = pd.Series([frame.label for frame in frames], list(callers))
            if (by_label := cost_ns.groupby(labels).sum()).empty:
                break
            frame, share = named[str(by_label.idxmax())], by_label.max() / cost_ns.sum()
            where = _with_line(short_name(frame.function), frame.label)
            return f" Of the line's {len(named)} callers, {where} has {share:.0%} of this."
    return ""

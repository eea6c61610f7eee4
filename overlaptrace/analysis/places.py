"""The places that findings and breakdowns name. Stacks are one place if they agree in the MPI call's line
and in the user's own."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.trace import NONE, Frame, Trace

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


def places(trace: Trace) -> Places:
    keys = []
    for label, function, stack, own in trace.sites[["label", "function", "stack", "user_frame"]].to_numpy():
        user_label, function = (stack[own].label, stack[own].function) if own != NONE else ("", function)
        keys.append((label, user_label, function.replace("(anonymous namespace)::", "").split("(")[0]))
    keys.append((UNKNOWN_PLACE, "", ""))
    # One line can be in several functions, as in a template. The first by name stands for all.
    functions = {key[:2]: key[2] for key in sorted(keys, reverse=True)}
    number = {key: place for place, key in enumerate(sorted(functions))}

    def caller(key: tuple[str, str]) -> str:
        line, function = key[1] or key[0], functions[key]
        return f"{function} ({line})" if function and function != line else line

    return Places(
        np.array([number[key[:2]] for key in keys], np.int32),
        np.array([label for label, _ in number], object),
        np.array([user_label or None for _, user_label in number], object),
        np.array([*map(caller, number)], object),
    )

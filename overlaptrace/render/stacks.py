"""Call stacks in words, for the terminal and the page."""

import itertools
from pathlib import PurePath

from overlaptrace.analysis.results import Finding
from overlaptrace.trace import Frame
from overlaptrace.trace.functions import short_name


def place_text(finding: Finding) -> str:
    """The user's own line, and the library's function that it called."""
    inner = list(itertools.takewhile(lambda frame: frame.label != finding.user_site, finding.stack))
    if not finding.user_site or not inner:
        return finding.leading_site
    entry = inner[-1]
    name = short_name(entry.function) or PurePath(entry.module).name or entry.label
    return f"{finding.user_site} via {name}"


def stack_text(stack: tuple[Frame, ...]) -> str:
    """From the MPI call outwards. Empty if the stack says no more than its site."""
    names = (
        f"{short_name(frame.function)} ({frame.label})"
        if frame.function not in ("", frame.label)
        else frame.label
        for frame in stack
    )
    return " < ".join(names) if len(stack) > 1 else ""

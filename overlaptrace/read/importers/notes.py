"""What a reader of an import's figures should know of its files, whatever their format."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.read.importers.one_run import MOST_USUAL_OFFSET_NS
from overlaptrace.read.importers.profile import Profile, Profiles
from overlaptrace.units import counted, format_seconds

# Up to this share of a rank's kernels and copies may lack a time, and the rest still give a verdict.
MOST_UNTIMED = 0.01


def notes_on_posts(posts: pd.DataFrame) -> Iterator[str]:
    if inferred := int(posts["is_inferred"].sum()):
        yield (
            f"The file does not say who sent to {counted(inferred, 'receive')}. That is inferred from the "
            "order of sending."
        )
    if unnamed := int((posts["is_end_guessed"] & ~posts["kind"].isin(["put", "get"])).sum()):
        guessed = int((posts["completion"] == "guessed").sum())
        yield (
            f"The file does not say which call completed {counted(unnamed, 'request')}. Each is taken to end "
            "in the next series of Waits and Tests, and none of their time is claimed as hidden."
            + f" For {guessed:,} of them that is only a guess, so they give no findings."
            * bool(guessed)
        )


def notes_on_ranks(run: Profiles, offset_ns: np.ndarray) -> Iterator[str]:
    if len(run.processes) > 1 and any(own.rank is None for own in run.processes):
        yield "Processes that the files give no rank are numbered in the order given."
    if not run.sets_clocks and (apart_ns := np.ptp(offset_ns)) > MOST_USUAL_OFFSET_NS:
        yield (
            f"The files' clocks are {format_seconds(apart_ns * 1e-9)} apart, and were lined up by the "
            "traffic. If the hosts keep good time, these are different runs, and the matches are false."
        )


def untimed(held: list[Profile]) -> tuple[list[str], list[str]]:
    """Gaps and notes."""
    gaps, few = [], 0
    for profile in held:
        is_few = profile.untimed_work <= MOST_UNTIMED * len(profile.work)
        few += profile.untimed_work * is_few
        lost = {
            "kernels or copies": profile.untimed_work * (not is_few),
            "other events": profile.untimed_calls,
        }
        if what := " and ".join(f"{count:,} {name}" for name, count in lost.items() if count):
            gaps.append(f"{profile.path.name} has {what} with no valid time; they were left out.")
    note = f"The figures lack {few:,} of the kernels and copies, which have no valid time."
    return gaps, [note] * bool(few)

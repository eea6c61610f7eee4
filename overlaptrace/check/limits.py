"""The rules that need no baseline."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.overlap import overlap_of
from overlaptrace.check.results import FAILED, INCONCLUSIVE, PASSED, Blame, Outcome
from overlaptrace.check.rules import Forbid, MaxExposed, MinHidden
from overlaptrace.check.scope import Scoped
from overlaptrace.diff.measure import user_site_of
from overlaptrace.diff.operations import Operations
from overlaptrace.diff.profile import place
from overlaptrace.diff.statistics import interval
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks, format_seconds

# Shares are sums of floats, and a figure that sits on its limit meets it.
ROUNDING = 1e-9
# The most of a transfer's exposed time that is put down to the lack of a CPU.
MOST_EXCUSED = 0.75
NO_GPU_DATA = "The work on the GPU was not recorded, so this cannot be told. `overlaptrace report` says why."
# The one finding whose time is not exposed communication.
FILE_IO = "file-io"
_NEED_GPU_DATA = ("no-overlap-window", "host-staging", "early-sync")


def share_text(share: float) -> str:
    """With a decimal, so that a figure just beyond a round limit does not read as equal to it."""
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def is_waiting(kind: str) -> bool:
    return kind.startswith("late-")


def _busy_machine(operations: Operations) -> str:
    worst = int(operations.starved_by_rank.argmax())
    share = operations.starved_by_rank[worst] / operations.run_seconds
    rank = operations.trace.ranks["rank"].iat[worst]
    return f"Rank {rank} had no CPU for {share:.0%} of the run, which can explain that. Run it again."


def _blame(operations: Operations, scoped: Scoped, time_ns: np.ndarray, waiting_counts: bool) -> Blame:
    """The costliest finding, or else the line whose operations cost most."""
    for finding, _ in scoped.findings:
        if finding.kind != FILE_IO and (waiting_counts or not is_waiting(finding.kind)):
            return Blame.on(finding)
    if not (rows := scoped.rows & (operations.post_site != NONE)).any():
        return Blame()
    lines = [labels[operations.post_site[rows]] for labels in (operations.labels, operations.user_labels)]
    site, user_site = pd.Series(time_ns[rows]).groupby(lines).sum().idxmax()
    return Blame(site, None, user_site or None)


def min_hidden(rule: MinHidden, operations: Operations, scoped: Scoped) -> Outcome:
    analysis = operations.analysis
    overlap = analysis.overlap if scoped.whole else overlap_of(operations.costs[scoped.rows], True)
    low, high = overlap.hidden_low, overlap.hidden_high
    if operations.lacks_gpu_data:
        return Outcome(str(rule), INCONCLUSIVE, NO_GPU_DATA)
    if low is None or high is None:
        return Outcome(str(rule), INCONCLUSIVE, "The trace does not show how much is hidden.")
    bounds = (
        share_text(high)
        if share_text(low) == share_text(high)
        else f"{share_text(low)} to {share_text(high)}"
    )
    figure = f"Hidden: {bounds} ({overlap.basis})."
    if low >= rule.share - ROUNDING:
        return Outcome(str(rule), PASSED, figure)
    blame = _blame(operations, scoped, operations.paid_ns, waiting_counts=False)
    if high >= rule.share - ROUNDING:
        advice = (
            "Record with `run --calibrate` to narrow them."
            if analysis.trace.links.empty and not analysis.trace.imported_from
            else ""
        )
        return Outcome(
            str(rule), INCONCLUSIVE, f"{figure} The limit lies between these bounds. {advice}".strip(), *blame
        )
    excused = min(operations.starved_seconds / operations.run_seconds, MOST_EXCUSED)
    if high / (high + (1 - high) * (1 - excused)) >= rule.share:
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {_busy_machine(operations)}", *blame)
    return Outcome(str(rule), FAILED, f"{figure} At least {share_text(rule.share)} is required.", *blame)


def max_exposed(rule: MaxExposed, operations: Operations, scoped: Scoped) -> Outcome:
    if scoped.whole:
        exposed = operations.whole(operations.exposed_ns, operations.analysis.overlap.exposed_seconds)
    else:
        exposed = operations.total(operations.exposed_ns, scoped.rows)
    run = operations.run_seconds
    figure = f"Exposed: {share_text(exposed.mean / run)} of the run, {format_seconds(exposed.mean)} a rank."
    if exposed.mean / run <= rule.share + ROUNDING:
        return Outcome(str(rule), PASSED, figure)
    blame = _blame(operations, scoped, operations.exposed_ns, waiting_counts=True)
    if operations.lacks_gpu_data:
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {NO_GPU_DATA}", *blame)
    low = interval(exposed).low
    if low / run <= rule.share:
        doubt = f"The steps are too few or too uneven to be sure: it may be {share_text(max(low, 0) / run)}."
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {doubt} Run more steps.", *blame)
    if low - operations.starved_seconds <= rule.share * max(run - operations.starved_seconds, 0):
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {_busy_machine(operations)}", *blame)
    return Outcome(str(rule), FAILED, f"{figure} At most {share_text(rule.share)} is allowed.", *blame)


def forbid(rule: Forbid, operations: Operations, scoped: Scoped) -> Outcome:
    found = [(finding, seconds) for finding, seconds in scoped.findings if finding.kind == rule.kind]
    if not (scoped.rows & operations.is_mpi).any() and not (scoped.has_io and rule.kind == FILE_IO):
        return Outcome(
            str(rule), INCONCLUSIVE, "The rule matches nothing: findings are about MPI operations."
        )
    if not found and operations.lacks_gpu_data and rule.kind in _NEED_GPU_DATA:
        return Outcome(str(rule), INCONCLUSIVE, NO_GPU_DATA)
    if not found:
        return Outcome(str(rule), PASSED, "Not found.")
    (worst, _), seconds = found[0], sum(seconds for _, seconds in found) / operations.ranks
    places = ", ".join(place(finding.site, user_site_of(finding)) for finding, _ in found)
    ranks = format_ranks([rank for finding, _ in found for rank in finding.ranks])
    figure = (
        f"Found at {places}, on {ranks}: {share_text(seconds / operations.run_seconds)} of the run, "
        f"{format_seconds(seconds)} a rank."
    )
    if is_waiting(rule.kind) and seconds <= operations.starved_seconds:
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {_busy_machine(operations)}", *Blame.on(worst))
    return Outcome(str(rule), FAILED, figure, *Blame.on(worst))

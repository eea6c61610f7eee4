"""The rules that need no baseline."""

from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.findings.collective_kernels import EXPOSED, LATE_ARRIVAL
from overlaptrace.analysis.notes import narrowing_command
from overlaptrace.analysis.thresholds import STEPS_OF_AN_EXPERIMENT
from overlaptrace.check.results import FAILED, INCONCLUSIVE, PASSED, Blame, Outcome
from overlaptrace.check.rules import EVERYTHING, Forbid, MaxExposed, MinHidden
from overlaptrace.check.scope import Scoped
from overlaptrace.diff.measure import user_site_of
from overlaptrace.diff.profile import place
from overlaptrace.diff.reading import Reading
from overlaptrace.uncertainty import interval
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


def _busy_machine(reading: Reading) -> str:
    worst = int(reading.starved_by_rank.argmax())
    share = reading.starved_by_rank[worst] / reading.run_seconds
    rank = reading.trace.ranks["rank"].iat[worst]
    return f"Rank {rank} had no CPU for {share:.0%} of the run, which can explain that. Run it again."


def _blame(reading: Reading, scoped: Scoped, waiting_counts: bool) -> Blame:
    """The costliest finding, or else the line whose operations cost most."""
    for finding, _ in scoped.findings:
        if finding.kind != FILE_IO and (waiting_counts or not is_waiting(finding.kind)):
            return Blame.on(finding)
    if (at := scoped.costliest_place(waiting_counts)) is None:
        return Blame()
    site, user_site = reading.places.labels[at], reading.places.user_labels[at]
    return Blame(site, None, None if user_site == site else user_site)


def min_hidden(rule: MinHidden, reading: Reading, scoped: Scoped) -> Outcome:
    overlap, summary = scoped.overlap, reading.summary
    # An experiment measures all communication together.
    measured = summary.measured if rule.scope == EVERYTHING else None
    low, high = (measured or overlap).hidden_low, (measured or overlap).hidden_high
    if lacks_gpu_data(reading.trace):
        return Outcome(str(rule), INCONCLUSIVE, NO_GPU_DATA)
    if low is None or high is None:
        return Outcome(str(rule), INCONCLUSIVE, "The trace does not show how much is hidden.")
    bounds = (
        share_text(high)
        if share_text(low) == share_text(high)
        else f"{share_text(low)} to {share_text(high)}"
    )
    figure = f"Hidden: {bounds} ({'experiment' if measured else overlap.basis})."
    if low >= rule.share - ROUNDING:
        return Outcome(str(rule), PASSED, figure)
    blame = _blame(reading, scoped, waiting_counts=False)
    if high >= rule.share - ROUNDING:
        has_many_steps = (
            reading.run.context.steps.count >= STEPS_OF_AN_EXPERIMENT and rule.scope == EVERYTHING
        )
        advice = "Run more steps." if measured else narrowing_command(reading.trace, has_many_steps)
        return Outcome(
            str(rule), INCONCLUSIVE, f"{figure} The limit lies between these bounds. {advice}".strip(), *blame
        )
    excused = min(reading.starved_seconds / reading.run_seconds, MOST_EXCUSED)
    if high / (high + (1 - high) * (1 - excused)) >= rule.share:
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {_busy_machine(reading)}", *blame)
    return Outcome(str(rule), FAILED, f"{figure} At least {share_text(rule.share)} is required.", *blame)


def max_exposed(rule: MaxExposed, reading: Reading, scoped: Scoped) -> Outcome:
    exposed, run = scoped.exposed, reading.run_seconds
    figure = f"Exposed: {share_text(exposed.mean / run)} of the run, {format_seconds(exposed.mean)} a rank."
    if exposed.mean / run <= rule.share + ROUNDING:
        return Outcome(str(rule), PASSED, figure)
    blame = _blame(reading, scoped, waiting_counts=True)
    if lacks_gpu_data(reading.trace):
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {NO_GPU_DATA}", *blame)
    low = interval(exposed).low
    if low / run <= rule.share:
        doubt = f"The steps are too few or too uneven to be sure: it may be {share_text(max(low, 0) / run)}."
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {doubt} Run more steps.", *blame)
    if low - reading.starved_seconds <= rule.share * max(run - reading.starved_seconds, 0):
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {_busy_machine(reading)}", *blame)
    return Outcome(str(rule), FAILED, f"{figure} At most {share_text(rule.share)} is allowed.", *blame)


def forbid(rule: Forbid, reading: Reading, scoped: Scoped) -> Outcome:
    found = [(finding, seconds) for finding, seconds in scoped.findings if finding.kind == rule.kind]
    # A kernel's waiting shows only where it is matched.
    of_kernels = rule.kind == EXPOSED.kind or (rule.kind == LATE_ARRIVAL.kind and scoped.counts["matched"])
    applies = scoped.counts["mpi"] or (scoped.counts["count"] and of_kernels)
    if not applies and not (scoped.counts["io"] and rule.kind == FILE_IO):
        return Outcome(
            str(rule), INCONCLUSIVE, "The rule matches nothing: findings are about MPI operations."
        )
    if not found and lacks_gpu_data(reading.trace) and rule.kind in _NEED_GPU_DATA:
        return Outcome(str(rule), INCONCLUSIVE, NO_GPU_DATA)
    if not found:
        return Outcome(str(rule), PASSED, "Not found.")
    (worst, _), seconds = found[0], sum(seconds for _, seconds in found) / reading.ranks
    places = ", ".join(place(finding.site, user_site_of(finding)) for finding, _ in found)
    ranks = format_ranks([rank for finding, _ in found for rank in finding.ranks])
    figure = (
        f"Found at {places}, on {ranks}: {share_text(seconds / reading.run_seconds)} of the run, "
        f"{format_seconds(seconds)} a rank."
    )
    if is_waiting(rule.kind) and seconds <= reading.starved_seconds:
        return Outcome(str(rule), INCONCLUSIVE, f"{figure} {_busy_machine(reading)}", *Blame.on(worst))
    return Outcome(str(rule), FAILED, figure, *Blame.on(worst))

"""A run against its baseline: structure first, then timing."""

import dataclasses

from overlaptrace.analysis.results import Finding, Summary
from overlaptrace.check.limits import FILE_IO, is_waiting, share_text
from overlaptrace.check.results import FAILED, INCONCLUSIVE, PASSED, Blame, Outcome
from overlaptrace.check.rules import Baseline
from overlaptrace.diff.comparison import step_row, unlike_steps
from overlaptrace.diff.measure import measure, user_site_of
from overlaptrace.diff.merge import merge
from overlaptrace.diff.profile import Cost, Profile, excess_starvation, setup_differences
from overlaptrace.diff.reading import Reading
from overlaptrace.diff.sites import match_findings, match_sites
from overlaptrace.diff.statistics import ZERO
from overlaptrace.diff.structure import Change, structural_changes
from overlaptrace.uncertainty import change
from overlaptrace.units import format_seconds

# Growth that is not proven is inconclusive, rather than passed, from this many times the tolerance.
SUSPICIOUS = 2
# A cause has to account for this much of the growth.
SHARE_OF_GROWTH = 0.25


def _scale(before: Profile, after: Profile) -> float:
    """How much more exposed time a slower machine or a longer job would bring by itself."""

    def ratio(name: str) -> float:
        return getattr(after, name) / getattr(before, name) if getattr(before, name) else 0.0

    # A late rank adds to the mean compute, so the imbalance is taken out of that.
    balanced = after.compute_seconds - max(after.imbalance_seconds - before.imbalance_seconds, 0)
    compute = balanced / before.compute_seconds if before.compute_seconds else 0.0
    # Where there is next to no compute, its time says nothing about the machine.
    if before.compute_seconds < before.totals["run"].mean / 4 and before.operations:
        compute = 0.0
    return max(compute, min(ratio("operations"), ratio("bytes") or ratio("operations"))) or 1.0


def _finding(cost: Cost, summary: Summary) -> Finding:
    """The costliest at its site, if `cost` stands for several callers."""
    alike = [f for f in summary.findings if (f.kind, f.site) == (cost.kind, cost.site)]
    return max(alike, key=lambda finding: (user_site_of(finding) == cost.user_site, finding.seconds))


def _structural(name: str, found: Change, summary: Summary) -> Outcome:
    cause = _finding(found.finding, summary)
    figure = f"{found.sentence} It costs {share_text(cause.seconds / summary.run_seconds)} of the run."
    if not found.certain:
        figure += " The machine was busy, which can explain that."
    return Outcome(name, FAILED if found.certain else INCONCLUSIVE, figure, *Blame.on(cause))


def _blame(before: Profile, after: Profile, matched: dict[str, str], scale: float, summary: Summary) -> Blame:
    """The finding that grew most, among those for waiting or those for transfer, whichever grew more."""
    grew = {name: after.totals[name].mean - before.totals[name].mean * scale for name in after.totals}
    suspects = [
        (growth, new)
        for old, new in match_findings(before, after, matched)
        if new
        and new.kind != FILE_IO
        and is_waiting(new.kind) == (grew["waiting"] > grew["transfer"])
        and (growth := new.seconds.mean - (old.seconds.mean * scale if old else 0))
        >= SHARE_OF_GROWTH * max(grew["waiting"], grew["transfer"])
    ]
    if suspects:
        return Blame.on(_finding(max(suspects, key=lambda suspect: suspect[0])[1], summary))
    lines = {matched.get(site.label): (site.exposed or ZERO).mean * scale for site in before.sites}
    posting = [site for site in after.sites if site.exposed]
    worst = max(
        posting, key=lambda site: (site.exposed or ZERO).mean - lines.get(site.label, 0), default=None
    )
    return Blame(worst.label, None, worst.user_site) if worst else Blame()


def _timing(
    name: str, tolerance: float, before: Profile, after: Profile, matched: dict[str, str], reading: Reading
) -> Outcome:
    scale = _scale(before, after)
    expected, exposed = before.totals["exposed"].times(scale), after.totals["exposed"]
    run = before.totals["run"].mean * scale
    growth = change(expected, exposed)
    excuse = excess_starvation(after.starved_seconds, before.starved_seconds * scale)
    allowed = tolerance * run
    figure = (
        f"Exposed: {format_seconds(exposed.mean)} a rank, against {format_seconds(expected.mean)} expected. "
        f"That is {growth.estimate / run:+.0%} of the baseline's run ({growth.low / run:+.0%} to "
        f"{growth.high / run:+.0%}), with {share_text(tolerance)} allowed."
    )
    blame = _blame(before, after, matched, scale, reading.summary)
    imbalance = after.imbalance_seconds - before.imbalance_seconds * scale
    if growth.estimate > allowed and imbalance > growth.estimate / 2:
        busiest = reading.trace.ranks["rank"].iat[int(reading.work_by_rank.argmax())]
        figure += (
            f" Rank {busiest} is late: it computes for {format_seconds(after.imbalance_seconds)} longer "
            "than the mean rank."
        )
        # Its peers' transfers stall meanwhile, but no remedy for that would help.
        if blame.cause and not is_waiting(blame.cause.kind):
            blame = blame._replace(cause=None)
    if growth.low - excuse > allowed:
        return Outcome(name, FAILED, figure, *blame)

    warnings: tuple[str, ...] = ()
    if excuse > allowed:
        warnings = (
            f"The machine was busy: ranks without a CPU can account for growth of {excuse / run:.0%} of the "
            "baseline's run, so no smaller slowdown could show.",
        )
    # The imbalance is net of starvation already.
    if max(growth.estimate - excuse, min(growth.estimate, imbalance)) > SUSPICIOUS * allowed:
        doubt = "The timing is too uneven to be sure. Run it again."
        return Outcome(name, INCONCLUSIVE, f"{figure} {doubt}", *blame, warnings)
    if growth.estimate > allowed:
        figure += " The excess is within the noise."
    return Outcome(name, PASSED, figure, warnings=warnings)


def _with_step(
    name: str, tolerance: float, before: Profile, after: Profile, timing: Outcome
) -> list[Outcome]:
    """The exposed time's outcome, which also gives the step's time; and that apart, if it alone fails."""
    if (before.setup.ranks, before.setup.hosts) != (after.setup.ranks, after.setup.hosts):
        return [timing]
    row = step_row(before, after)
    if not (row and row.change and before.step and after.step):
        unlike = unlike_steps(before, after)
        return [dataclasses.replace(timing, warnings=(*timing.warnings, unlike)) if unlike else timing]
    old, new, growth = before.step.seconds.mean, after.step.seconds.mean, row.change
    figure = (
        f"A step takes {format_seconds(new)}, against {format_seconds(old)} in the baseline: "
        f"{growth.estimate / old:+.0%} ({growth.low / old:+.0%} to {growth.high / old:+.0%})."
    )
    # Whole runs shift by themselves, so growth that is not proven is no reason to hold up a change.
    if growth.low <= tolerance * old or timing.status == FAILED:
        return [dataclasses.replace(timing, figure=f"{timing.figure} {figure}")]
    figure += f" At most {share_text(tolerance)} more is allowed."
    if after.step.exposed_seconds - before.step.exposed_seconds < growth.estimate / 2:
        figure += " Most of the growth is outside communication: more work, or a slower machine."
    return [timing, Outcome(name, FAILED, figure)]


def against_baseline(rule: Baseline, before: Profile, reading: Reading) -> list[Outcome]:
    after = merge([measure(reading)])
    matched = match_sites(before.sites, after.sites)
    name = f"{rule}, of {before.selection}" if before.selection else str(rule)
    structure = [
        _structural(f"{name}: structure", found, reading.summary)
        for found in structural_changes(before, after, matched)
    ]
    first, *rest = structure or [
        Outcome(f"{name}: structure", PASSED, "No new finding comes from a change of behaviour.")
    ]
    warnings = [f"The baseline differs: {phrase}." for phrase in setup_differences(before.setup, after.setup)]
    if before.sites and after.sites and not matched:
        warnings.append("No call site of the baseline is in this trace. Is it of the same program?")
    if (reading.trace.ranks["gpu"] == "absent").any():
        warnings.append("The work on the GPU was not recorded, so only the time in MPI is compared.")
    first = dataclasses.replace(first, warnings=tuple(warnings))
    if rule.tolerance is None:
        return [first, *rest]
    timing = _timing(f"{name}: exposed time", rule.tolerance, before, after, matched, reading)
    return [first, *rest, *_with_step(f"{name}: time of a step", rule.tolerance, before, after, timing)]

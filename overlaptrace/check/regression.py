"""A run against its baseline: structure first, then timing."""

import dataclasses

from overlaptrace.analysis.results import Analysis, Finding
from overlaptrace.check.limits import is_waiting, share_text
from overlaptrace.check.results import FAILED, INCONCLUSIVE, PASSED, Outcome
from overlaptrace.check.rules import Baseline
from overlaptrace.compare.measure import measure
from overlaptrace.compare.merge import merge
from overlaptrace.compare.operations import Operations
from overlaptrace.compare.profile import Profile, excess_starvation, setup_differences
from overlaptrace.compare.sites import match_sites
from overlaptrace.compare.statistics import ZERO, change
from overlaptrace.compare.structure import Change, structural_changes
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


def _structural(rule: Baseline, found: Change, analysis: Analysis) -> Outcome:
    cause = next(f for f in analysis.findings if (f.kind, f.site) == (found.finding.kind, found.finding.site))
    figure = f"{found.sentence} It costs {share_text(cause.seconds / analysis.run_seconds)} of the run."
    if not found.certain:
        figure += " The machine was busy, which can explain that."
    return Outcome(f"{rule}: structure", FAILED if found.certain else INCONCLUSIVE, figure, cause.site, cause)


def _blame(
    before: Profile, after: Profile, matched: dict[str, str], scale: float, analysis: Analysis
) -> tuple[str | None, Finding | None]:
    """The finding that grew most, among those for waiting or those for transfer, whichever grew more."""
    grew = {name: after.totals[name].mean - before.totals[name].mean * scale for name in after.totals}
    old = {(cost.kind, matched.get(cost.site)): cost.seconds.mean * scale for cost in before.findings}

    def growth(finding: Finding) -> float:
        return finding.seconds / after.setup.ranks - old.get((finding.kind, finding.site), 0)

    suspects = [
        finding
        for finding in analysis.findings
        if is_waiting(finding.kind) == (grew["waiting"] > grew["transfer"])
        and growth(finding) >= SHARE_OF_GROWTH * max(grew["waiting"], grew["transfer"])
    ]
    if cause := max(suspects, key=growth, default=None):
        return cause.site, cause
    lines = {matched.get(site.label): (site.exposed or ZERO).mean * scale for site in before.sites}
    posting = [site for site in after.sites if site.exposed]
    worst = max(
        posting, key=lambda site: (site.exposed or ZERO).mean - lines.get(site.label, 0), default=None
    )
    return (worst.label if worst else None), None


def _timing(
    name: str, tolerance: float, before: Profile, after: Profile, matched: dict[str, str], analysis: Analysis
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
    blame = _blame(before, after, matched, scale, analysis)
    imbalance = after.imbalance_seconds - before.imbalance_seconds * scale
    if growth.estimate > allowed and imbalance > growth.estimate / 2:
        busiest = analysis.trace.ranks["rank"].iat[int(Operations(analysis).work_by_rank.argmax())]
        figure += (
            f" Rank {busiest} is late: it computes for {format_seconds(after.imbalance_seconds)} longer "
            "than the mean rank."
        )
        # Its peers' transfers stall meanwhile, but no remedy for that would help.
        if blame[1] and not is_waiting(blame[1].kind):
            blame = blame[0], None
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


def against_baseline(rule: Baseline, before: Profile, analysis: Analysis) -> list[Outcome]:
    after = merge([measure(analysis)])
    matched = match_sites(before.sites, after.sites)
    structure = [_structural(rule, found, analysis) for found in structural_changes(before, after, matched)]
    first, *rest = structure or [
        Outcome(f"{rule}: structure", PASSED, "No new finding comes from a change of behaviour.")
    ]
    warnings = [f"The baseline differs: {phrase}." for phrase in setup_differences(before.setup, after.setup)]
    if before.sites and after.sites and not matched:
        warnings.append("No call site of the baseline is in this trace. Is it of the same program?")
    if (analysis.trace.ranks["gpu"] == "absent").any():
        warnings.append("The work on the GPU was not recorded, so only the time in MPI is compared.")
    first = dataclasses.replace(first, warnings=tuple(warnings))
    if rule.tolerance is None:
        return [first, *rest]
    return [first, *rest, _timing(f"{rule}: exposed time", rule.tolerance, before, after, matched, analysis)]

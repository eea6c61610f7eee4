"""Rank settings by surveys that did the same work as a baseline's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean, median

from overlaptrace.mpi_settings import Setting
from overlaptrace.probe.ranks.thresholds import SMALLEST_CHANGE
from overlaptrace.probe.results import FAILURES, CellKey, Probe, Trial
from overlaptrace.units import format_bytes


@dataclass
class Candidate:
    setting: Setting
    surveys: list[Probe] = field(default_factory=list)
    failure: str = ""


def cell_times(probe: Probe) -> dict[CellKey, float]:
    """Nonblocking operations count with their work, so a thread that slows the work gains nothing."""
    return {
        **{(row.scope, row.operation, row.bytes): row.both_seconds for row in probe.progress},
        **{(row.scope, row.operation, row.bytes): row.seconds for row in probe.collectives},
        **{(row.scope, "send", row.bytes): row.one_way_seconds for row in probe.links},
    }


def regression(baseline: Probe, survey: Probe) -> str:
    """What worked in the baseline and fails in this survey, or ''."""
    worked = {(row.operation, row.memory) for row in baseline.support if row.result == "ok"}
    for row in survey.support:
        if row.result in FAILURES and (row.operation, row.memory) in worked:
            return f"{row.operation} on {row.memory} memory: {row.result} ({row.detail})"
    if lost := sorted(cell_times(baseline).keys() - cell_times(survey).keys()):
        return f"{_name(lost[0])} did not finish"
    return ""


def rank(baseline: Candidate, others: Sequence[Candidate]) -> list[Trial]:
    """Best first, and failed settings last."""
    usual = _median_times(baseline.surveys)
    spread = _scores(baseline.surveys, usual)
    middle = median(spread)
    spread = [score / middle for score in spread]
    trials = [Trial({}, "", "baseline", 1.0, spread, _mean_hidden(baseline.surveys))]
    for candidate in others:
        variables, purpose = dict(candidate.setting.variables), candidate.setting.purpose
        if candidate.failure:
            trials.append(Trial(variables, purpose, "failed", None, [], None, candidate.failure))
            continue
        scores = [score / middle for score in _scores(candidate.surveys, usual)]
        times = _median_times(candidate.surveys)
        ratios = {key: times[key] / usual[key] for key in usual.keys() & times.keys()}
        best, worst = min(ratios, key=ratios.__getitem__), max(ratios, key=ratios.__getitem__)
        detail = f"from {ratios[best]:.2f} ({_name(best)}) to {ratios[worst]:.2f} ({_name(worst)})"
        hidden = _mean_hidden(candidate.surveys)
        trials.append(
            Trial(variables, purpose, _verdict(scores, spread), median(scores), scores, hidden, detail)
        )
    return sorted(trials, key=lambda trial: (trial.relative_time is None, trial.relative_time or 0))


def _median_times(surveys: Sequence[Probe]) -> dict[CellKey, float]:
    runs = [cell_times(survey) for survey in surveys]
    return {key: median(run[key] for run in runs if key in run) for key in runs[0]}


def _scores(surveys: Sequence[Probe], usual: dict[CellKey, float]) -> list[float]:
    shared = ([(run[key], usual[key]) for key in usual if key in run] for run in map(cell_times, surveys))
    return [geometric_mean(time / base for time, base in pairs) for pairs in shared if pairs]


def _verdict(scores: list[float], baseline: list[float]) -> str:
    if min(len(scores), len(baseline)) < 2:
        return "unrepeated"
    if abs(median(scores) - 1) < SMALLEST_CHANGE:
        return "same"
    if max(scores) < min(baseline):
        return "faster"
    return "slower" if min(scores) > max(baseline) else "unclear"


def _mean_hidden(surveys: Sequence[Probe]) -> float | None:
    shares = [row.hidden for survey in surveys for row in survey.progress if row.hidden is not None]
    return fmean(shares) if shares else None


def _name(key: CellKey) -> str:
    scope, operation, size = key
    return f"{scope} {operation} of {format_bytes(size)}"

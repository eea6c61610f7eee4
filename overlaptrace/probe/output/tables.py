"""A probe's results as tables of plain text, which the terminal, Markdown and HTML forms all show."""

import collections
from collections.abc import Mapping
from dataclasses import dataclass

from overlaptrace.probe.ranks.catalog import POINT_TO_POINT
from overlaptrace.probe.results import FAILURES, SCOPES, Probe, Trial
from overlaptrace.units import format_bytes, format_seconds

UNKNOWN = "?"
NOT_APPLICABLE = "-"


@dataclass(frozen=True)
class Table:
    topic: str  # "system", "progress", "links", "collectives", "support", "ranking" or "details"
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    caption: str = ""
    scope: str = ""


def tables(probe: Probe) -> list[Table]:
    found = [_system(probe)]
    for scope in SCOPES:
        found += [_progress(probe, scope), _links(probe, scope), _collectives(probe, scope)]
    found += [_support(probe), _failures(probe), _ranking(probe), _trial_details(probe)]
    return [table for table in found if table.rows]


def describe_settings(settings: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items()) or "as launched"


def name_of_trial(trial: Trial) -> str:
    """The first variable names a setting. Any others only support it."""
    return describe_settings(dict(list(trial.settings.items())[:1]))


def _answer(answer: bool | None) -> str:
    return {True: "yes", False: "no", None: UNKNOWN}[answer]


def _percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def _system(probe: Probe) -> Table:
    system = probe.system
    hosts = len(set(system.hosts))
    rows: list[tuple[str, ...]] = [
        ("MPI", f"{system.mpi} (standard {system.standard})"),
        ("Library", system.library),
        ("Job", f"{len(system.hosts)} ranks on {hosts} host{'s' * (hosts != 1)}"),
        ("Machine", ", ".join(filter(None, (system.cpu, system.gpu, system.system)))),
        ("Versions", ", ".join(f"{name} {version}" for name, version in system.versions.items())),
        ("Settings", describe_settings(probe.settings) if probe.settings else "none in the environment"),
    ]
    return Table("system", "System", ("", ""), [row for row in rows if row[1]])


def _progress(probe: Probe, scope: str) -> Table:
    header = (
        "Operation",
        "Size",
        "Test blocks",
        "Start transfers",
        "Move together",
        "Alone",
        "Hidden",
        "Hidden, polling",
    )
    rows: list[tuple[str, ...]] = [
        (
            row.operation,
            format_bytes(row.bytes),
            _answer(row.test_blocks),
            _answer(row.start_transfers),
            _answer(row.messages_together) if row.operation in POINT_TO_POINT else NOT_APPLICABLE,
            format_seconds(row.alone_seconds),
            _percent(row.hidden),
            _percent(row.hidden_polling),
        )
        for row in probe.progress
        if row.scope == scope
    ]
    caption = (
        "Test blocks: one Test call carried a whole message, or half of a collective. "
        "Start transfers: most of the data moved before the first Test. "
        "Move together: four messages advanced side by side. "
        f"Hidden: the share of the time alone that work beside it absorbed. {UNKNOWN}: could not be told."
    )
    return Table("progress", f"Progress, {scope}", header, rows, caption, scope)


def _links(probe: Probe, scope: str) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            format_bytes(row.bytes),
            format_seconds(row.one_way_seconds),
            format_seconds(row.exchange_seconds),
            f"{format_bytes(row.bytes / row.one_way_seconds)}/s" if row.one_way_seconds else UNKNOWN,
        )
        for row in probe.links
        if row.scope == scope
    ]
    caption = " ".join(
        f"Eager limit: none up to {format_bytes(limit.bytes)}; every send finished with no receive posted."
        if limit.at_least
        else f"Eager limit: {limit.bytes:,} bytes; a larger send waits for its receive."
        for limit in probe.eager_limits
        if limit.scope == scope
    )
    header = ("Size", "One way", "Both ways at once", "Rate")
    return Table("links", f"Message times, {scope}", header, rows, caption, scope)


def _collectives(probe: Probe, scope: str) -> Table:
    timed = [row for row in probe.collectives if row.scope == scope]
    sizes = sorted({row.bytes for row in timed})
    seconds = {(row.operation, row.bytes): format_seconds(row.seconds) for row in timed}
    rows = [
        (operation, *(seconds.get((operation, size), UNKNOWN) for size in sizes))
        for operation in dict.fromkeys(row.operation for row in timed)
    ]
    title = f"Blocking collectives on {timed[0].ranks if timed else 0} ranks, {scope}"
    return Table("collectives", title, ("Operation", *map(format_bytes, sizes)), rows, scope=scope)


def _support(probe: Probe) -> Table:
    """Operations with the same results share a row, so that the exceptions stand out."""
    kinds = tuple(dict.fromkeys(row.memory for row in probe.support))
    results = {(row.operation, row.memory): row.result for row in probe.support}
    alike = collections.defaultdict(list)
    for operation in dict.fromkeys(row.operation for row in probe.support):
        pattern = tuple(results.get((operation, kind), UNKNOWN) for kind in kinds)
        alike[pattern].append(operation)
    rows = [(", ".join(operations), *pattern) for pattern, operations in alike.items()]
    reasons = dict.fromkeys(row.detail for row in probe.support if row.result == "unavailable")
    caption = f"Unavailable: {'; '.join(reasons)}." if reasons else ""
    return Table("support", "Support", ("Operations", *kinds), rows, caption)


def _failures(probe: Probe) -> Table:
    alike = collections.defaultdict(list)
    for row in probe.support:
        if row.result in FAILURES:
            alike[row.memory, row.result, row.detail].append(row.operation)
    rows: list[tuple[str, ...]] = [(", ".join(operations), *what) for what, operations in alike.items()]
    return Table("details", "Failures", ("Operations", "Memory", "Result", "Detail"), rows)


def _ranking(probe: Probe) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            describe_settings(trial.settings) + (f" ({trial.purpose})" if trial.purpose else ""),
            NOT_APPLICABLE if trial.relative_time is None else f"{trial.relative_time:.2f}",
            f"{min(trial.repeats):.2f}-{max(trial.repeats):.2f}" if trial.repeats else NOT_APPLICABLE,
            _percent(trial.hidden) if trial.repeats else NOT_APPLICABLE,
            trial.verdict,
        )
        for trial in probe.ranking
    ]
    caption = (
        "Time: the geometric mean over all timed cells, against the job as launched and beside the same "
        "work. Spread: the lowest and highest repeat. Unclear: its spread overlaps that of the baseline."
    )
    header = ("Setting", "Time", "Spread", "Hidden", "Verdict")
    return Table("ranking", "Settings, best first", header, rows, caption)


def _trial_details(probe: Probe) -> Table:
    rows: list[tuple[str, ...]] = [
        (name_of_trial(trial), trial.detail) for trial in probe.ranking if trial.detail
    ]
    return Table(
        "details", "Settings, cell by cell", ("Setting", "Time in single cells, or the failure"), rows
    )

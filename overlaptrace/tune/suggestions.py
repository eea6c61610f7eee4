"""The few settings that a job's findings give a reason to try."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from overlaptrace.analysis.library import library
from overlaptrace.analysis.results import Summary
from overlaptrace.analysis.thresholds import LARGE_BYTES, SMALL_BYTES, SMALLEST_FINDING
from overlaptrace.mpi_settings import COPY, EAGER, THREAD, Setting, binding
from overlaptrace.record.launch_line import find_launcher

MOST_SUGGESTIONS = 4
_LACK_OF_PROGRESS = (
    "busy-peer",
    "deferred-start",
    "stalled-transfer",
    "blocking-test",
    "blocking-start",
    "serialized-messages",
)
_SUGGESTED_BY = {
    THREAD: _LACK_OF_PROGRESS,
    EAGER: (*_LACK_OF_PROGRESS, "no-overlap-window", "late-receiver"),
    COPY: (*_LACK_OF_PROGRESS, "no-overlap-window"),
}


def _costly(summary: Summary, breakdown: str) -> list[tuple[str, float]]:
    """The name and the mean bytes of each row with exposed time to speak of."""
    rows = summary.breakdowns[breakdown]
    rows = rows[rows["exposed_seconds"] >= SMALLEST_FINDING * summary.run_seconds]
    return list(zip(rows["name"], rows["bytes"] / rows["count"].clip(lower=1), strict=True))


def _can_matter(summary: Summary, setting: Setting) -> bool:
    if setting.scope and setting.scope not in dict(_costly(summary, "scope")):
        return False
    sizes = [size for _, size in _costly(summary, "size")]
    if setting.purpose == EAGER:
        limit = int(next(iter(setting.variables.values())))
        return any(SMALL_BYTES <= size <= limit for size in sizes)
    return setting.purpose != COPY or any(size >= LARGE_BYTES for size in sizes)


def _candidates(summary: Summary, under_slurm: bool) -> Iterator[tuple[Setting, str]]:
    """In the order of the findings, each with the kind that suggests it."""
    mpi, cores, ranks = library(summary.trace), summary.cores, summary.trace.ranks
    bound, unbound = (binding(mpi.version, to_cores, under_slurm) for to_cores in (True, False))
    is_unbound = (ranks["cpus"] == ranks["host_cpus"]).all()
    one_core_each = round(cores.needed) <= cores.ranks <= cores.count
    for kind in dict.fromkeys(finding.kind for finding in summary.findings if not finding.follows):
        for setting in mpi.settings:
            name = next(iter(setting.variables))
            if setting.purpose == THREAD and mpi.has_progress_thread:
                if kind == "shared-core":
                    yield Setting({name: "0"}, f"no {THREAD}"), kind
            elif kind in _SUGGESTED_BY.get(setting.purpose, ()) and _can_matter(summary, setting):
                widens = setting.purpose == THREAD and cores.spare_is_out_of_reach and not is_unbound
                yield (
                    replace(
                        setting, variables={**setting.variables, **(unbound.variables if widens else {})}
                    ),
                    kind,
                )
        if kind == "shared-core" and not is_unbound:
            yield unbound, kind
        if one_core_each and (kind == "shared-core" or (kind.startswith("late-") and is_unbound)):
            yield bound, kind


def suggestions(summary: Summary, command: Sequence[str]) -> list[Setting]:
    launcher = find_launcher(command)
    under_slurm = launcher is not None and os.path.basename(command[launcher]) == "srun"
    found: list[Setting] = []
    for setting, kind in _candidates(summary, under_slurm):
        is_in_force = setting.variables.items() <= os.environ.items()
        if not is_in_force and all(setting.variables != other.variables for other in found):
            found.append(replace(setting, purpose=f"{setting.purpose}, for {kind}"))
    return found[:MOST_SUGGESTIONS]

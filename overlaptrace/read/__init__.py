"""From trace files to a Trace, whole or a window at a time. docs/development.md describes the phases."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from overlaptrace.errors import TraceError
from overlaptrace.read import format as fmt
from overlaptrace.read import sizes
from overlaptrace.read.imported import load_imported
from overlaptrace.read.jobs import find_launch
from overlaptrace.read.join import join
from overlaptrace.read.recording import Recording
from overlaptrace.read.scan import ScanTask, scan_ranks
from overlaptrace.read.survey import Visitor, survey
from overlaptrace.record.folder import IMPORTED
from overlaptrace.trace import Trace
from overlaptrace.units import format_ranks
from overlaptrace.workers import ALONE, Workers


def is_imported(folder: Path) -> bool:
    return (folder / IMPORTED).is_file()


def open_recording(
    folder: Path,
    ranks: Iterable[int] | None = None,
    job: int | None = None,
    workers: Workers = ALONE,
    visitor: Visitor | None = None,
) -> tuple[Recording, list[Any]]:
    """With what the visitor returned for each group of ranks."""
    launch = find_launch(folder, job, workers)
    everyone = range(len(launch.worlds))
    wanted = list(everyone) if ranks is None else sorted(set(ranks))
    if strangers := [rank for rank in wanted if rank not in everyone]:
        raise TraceError(f"{folder} has {format_ranks(list(everyone))}, not {format_ranks(strangers)}")
    if not (processes := [launch.processes[rank] for rank in wanted if rank in launch.processes]):
        raise TraceError(f"{folder} has no files of the ranks asked for")

    records = (
        np.array([sum(max(f.file_bytes, f.length) for f in p.files) for p in processes]) // fmt.RECORD_BYTES
    )
    block_records = sizes.block_records(len(processes))
    tasks = [
        ScanTask(processes[own.start : own.stop], launch.world_sizes, launch.dropped_ns, block_records)
        for own in sizes.groups(records, sizes.SCAN_RECORDS, sizes.TASK_RANKS)
    ]
    absent = [rank for rank in wanted if rank not in launch.processes]
    scans = workers.map("Reading ranks", scan_ranks, tasks, len(tasks))
    return survey(*join(scans, launch, absent, folder), workers, visitor)


def load(folder: str | os.PathLike[str], ranks: Iterable[int] | None = None, job: int | None = None) -> Trace:
    """Reads the trace in a folder: all of it, or only the given ranks.

    Of several launches in one folder it reads the longest, or `job`, which counts from 1.
    Raises TraceError if there is no trace to read. Whatever is lost or damaged in one is named in `gaps`.
    """
    folder = Path(folder)
    if not is_imported(folder):
        return open_recording(folder, ranks, job)[0].piece().window().trace
    if job not in (None, 1):
        raise TraceError(f"{folder} has 1 job, so there is no job {job}")
    return load_imported(folder / IMPORTED, None if ranks is None else sorted(set(ranks)))

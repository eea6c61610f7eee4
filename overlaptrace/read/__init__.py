"""From trace files to a Trace: find the files, decode each rank, then match and align them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from overlaptrace.errors import TraceError
from overlaptrace.read.files import Launch
from overlaptrace.read.gpu import decode_gpu
from overlaptrace.read.imported import load_imported
from overlaptrace.read.jobs import find_launch
from overlaptrace.read.merge import merge
from overlaptrace.read.rank import decode_rank
from overlaptrace.record.folder import IMPORTED
from overlaptrace.team import ALONE, Team
from overlaptrace.trace import Trace
from overlaptrace.units import format_ranks


def load(folder: str | os.PathLike[str], ranks: Iterable[int] | None = None, job: int | None = None) -> Trace:
    """Reads the trace in a folder: all of it, or only the given ranks.

    Of several launches in one folder it reads the longest, or `job`, which counts from 1.
    Raises TraceError if there is no trace to read. Whatever is lost or damaged in one is named in `gaps`.
    """
    folder = Path(folder)
    if (folder / IMPORTED).is_file():
        if job not in (None, 1):
            raise TraceError(f"{folder} has 1 job, so there is no job {job}")
        return load_imported(folder / IMPORTED, None if ranks is None else sorted(set(ranks)))
    launch = find_launch(folder, job)
    everyone = range(len(launch.worlds))
    wanted = list(everyone) if ranks is None else sorted(set(ranks))
    if strangers := [rank for rank in wanted if rank not in everyone]:
        raise TraceError(f"{folder} has {format_ranks(list(everyone))}, not {format_ranks(strangers)}")
    if not any(rank in launch.processes for rank in wanted):
        raise TraceError(f"{folder} has no files of the ranks asked for")
    return load_block(ALONE, launch, wanted, folder)


def load_block(team: Team, launch: Launch, ranks: Sequence[int], folder: Path) -> Trace:
    """One block's Trace; at least one of its ranks must have files.

    Its operations' `partner` is a row among the operations of all blocks, and its `gaps`, `sites` and
    `communicators` are those of them all.
    """
    team.reached(0, "Reading ranks")
    decoded = [
        decode_rank(launch.processes[rank], launch.dropped_ns) for rank in ranks if rank in launch.processes
    ]
    absent = [rank for rank in ranks if rank not in launch.processes]
    return merge(team, decoded, [decode_gpu(rank) for rank in decoded], absent, launch, folder)

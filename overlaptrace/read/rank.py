"""Scans one rank: the index of its calls, and all else that its files hold. It needs no other rank."""

import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.read import format as fmt
from overlaptrace.read.files import Process
from overlaptrace.read.format import LONGEST_RUN_NS, Kind
from overlaptrace.read.index import ThreadIndex, index_thread
from overlaptrace.read.left_out import dropped_operations, dropped_totals
from overlaptrace.read.picks import Picks, lifecycle_calls, picked_tables
from overlaptrace.read.stacks import read_stacks
from overlaptrace.read.threads import decode_threads
from overlaptrace.trace import NONE, LeftOut
from overlaptrace.trace.window import FOREVER

STARTS = ("MPI_Init", "MPI_Init_thread", "MPI_Session_init")
ENDS = ("MPI_Finalize", "MPI_Session_finalize")


@dataclass
class ScannedRank:
    """Times are on its host's clock. A lane is a position in `picks.threads`."""

    process: Process
    picks: Picks
    facts: dict[str, str]
    # Those of picked_tables and of its threads that have rows.
    tables: dict[str, Columns]
    ended: str
    running: bool
    first_ns: int  # of its first record
    start_ns: int
    end_ns: int
    last_ns: int  # of its last record
    gaps: list[str]
    lane_of_thread: dict[int, int]  # by the kernel's number
    thread_recording: str  # one of THREAD_RECORDINGS
    # Of a run that outgrew its room: the start and end of what any rank lacks, and of what this one lacks.
    stretch: tuple[int, ...] = (0, 0, 0, 0)
    left_out: LeftOut | None = None


def _is_alive(process: Process, started: str) -> bool:
    if process.main.host != socket.gethostname():
        return False
    try:
        fields = Path(f"/proc/{process.main.pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return False
    return fields[0] not in "ZX" and fields[19] == started


def _noted(threads: list[ThreadIndex], fact: str) -> dict[int, int]:
    """Each value of a numeric fact, with the lane that noted it."""
    return {
        int(value): lane
        for lane, thread in enumerate(threads)
        for name, value in thread.definitions.facts
        if name == fact and value.isdecimal() and len(value) < 12
    }


def _lifetime(picks: Picks, regions: Columns | None) -> tuple[int, int]:
    """The times of the first record and the last."""
    if not len(picks.rows(Kind.ANCHOR)):
        return 0, 0
    ticks = picks.anchors["tick"][[1, -2]].tolist()
    for thread in picks.threads:
        ticks += [thread.blocks["tick"][0], thread.latest_tick] if thread.latest_tick else []
    times = picks.nanoseconds(np.array(ticks))
    if regions:
        times = np.concatenate([times, regions["start_ns"], regions["end_ns"][regions["end_ns"] < FOREVER]])
    return int(times.min()), int(times.max())


def _gaps(process: Process, threads: list[ThreadIndex], running: bool) -> list[str]:
    # A file that is being written can be caught between two records.
    gaps = [] if running else [thread.problem for thread in threads if thread.problem]
    made = max(header.threads for header in process.files)
    if lost := made - len(process.files) if not process.main.stop_reason else 0:
        gaps.append(f"Rank {process.rank} lacks {lost} of the {made} files of its threads.")
    return gaps


def fates(rank: ScannedRank) -> Iterator[str]:
    """What went wrong with it: sentences with a place for all the ranks of which they hold."""
    main, reason = rank.picks.threads[0], rank.process.main.stop_reason
    cut_short = not (rank.ended == "finalized" or rank.running or reason)
    if "fibers" in rank.facts:
        yield "User-level threads switched inside MPI calls on {}, and when each one ran is unknown."
    if "unredirected" in rank.facts:
        yield "Calls through dlsym or RTLD_DEEPBIND could not be caught on {}; any such are missing."
    if cut_short and main.source.latest == "copied":
        yield "Records were written in batches on {}, so the last second of calls may be missing."
    if cut_short and main.header.version > 2 and not main.source.latest:
        yield "The last calls of {} are missing: they lie in hidden files, .latest.*, or were never written."
    if reason:
        yield f"Recording stopped early on {{}}, as {fmt.STOP_REASONS.get(reason, 'it failed')}."
    elif rank.running:
        yield "The job is still running on {}."
    elif rank.ended == "aborted":
        yield "MPI_Abort was called on {}."
    elif rank.ended == "unfinished":
        yield "MPI_Finalize did not finish on {}."


def _append(tables: dict[str, Columns], name: str, rows: Columns) -> None:
    tables[name] = concatenate([tables[name], rows]) if name in tables else rows


def _leave_out(rank: ScannedRank, of_launch: tuple[int, int] | None) -> None:
    """`of_launch` counts from the start of MPI."""
    summaries = [thread.source.summary for thread in rank.picks.threads if thread.source.summary.sections]
    own = [summary.began_ns + end for summary in summaries for end in (summary.from_ns, summary.to_ns)]
    ends = own + [(summaries[0].began_ns if summaries else rank.start_ns) + end for end in of_launch or ()]
    if not ends:
        return
    start, end = np.clip([min(ends), max(ends)], rank.start_ns, rank.end_ns).tolist()
    rank.stretch = start, end, min(own, default=start), max(own, default=0)
    rank.left_out = dropped_totals(rank.picks)
    _append(rank.tables, "skipped", dropped_operations(rank.picks))
    _append(rank.tables, "pauses", {"start_ns": np.array([start]), "end_ns": np.array([end])})
    if regions := rank.tables.get("regions"):
        rank.tables["regions"] = select(regions, (regions["start_ns"] < start) | (regions["end_ns"] > end))


def scan_rank(process: Process, dropped_ns: tuple[int, int] | None, block_records: int) -> ScannedRank:
    """`dropped_ns` is Launch.dropped_ns."""
    threads = [index_thread(header, block_records) for header in process.files]
    picks, facts = Picks(threads), dict(fact for thread in threads for fact in thread.definitions.facts)
    tables, calls = picked_tables(picks), lifecycle_calls(picks)
    starts = [end for function, _, end in calls if function in STARTS and end != NONE]
    ends = [start for function, start, end in calls if function in ENDS and end != NONE]
    aborted = any(function == "MPI_Abort" for function, _, _ in calls)

    first, last = _lifetime(picks, tables.get("regions"))
    finalized = max(_noted(threads, "finalized"), default=0) > max(_noted(threads, "restarts"), default=0)
    running, stopped = (
        not finalized and _is_alive(process, facts.get("started", "")),
        process.main.stop_reason,
    )
    if running and not stopped and 0 < (since := time.monotonic_ns() - last) < LONGEST_RUN_NS:
        last += since
    start = min(starts, default=first)
    end = max(start, max(ends) if finalized and len(ends) >= len(starts) > 0 else last)
    for ranges in filter(None, map(tables.get, ("regions", "pauses"))):
        ranges["end_ns"] = np.maximum(ranges["end_ns"], ranges["start_ns"])
        ranges["end_ns"][ranges["end_ns"] == FOREVER] = last

    gaps, lane_of_thread = _gaps(process, threads, running), _noted(threads, "tid")
    main = next(
        (lane for lane, file in enumerate(process.files) if file.thread_role == fmt.ThreadRole.MAIN), 0
    )
    for stacks in read_stacks(process, main, (first, last), gaps):
        _append(tables, "regions", stacks)
    did = decode_threads(picks, facts, lane_of_thread, main, (first, last))
    gaps += [did.problem] * (finalized and not stopped and bool(did.problem))
    rank = ScannedRank(
        process,
        picks,
        facts,
        tables | did.tables,
        "finalized" if finalized else "aborted" if aborted else "unfinished",
        running,
        first,
        start,
        end,
        last,
        gaps,
        lane_of_thread,
        did.recording,
    )
    _leave_out(rank, dropped_ns)
    return rank

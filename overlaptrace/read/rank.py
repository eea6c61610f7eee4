"""Decodes one rank. The result needs no other rank, so ranks can be decoded anywhere, in any order."""

import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.calls import NEVER, decode_calls, decode_pauses, decode_regions
from overlaptrace.read.columns import Columns, concatenate
from overlaptrace.read.files import Process
from overlaptrace.read.format import Kind
from overlaptrace.read.left_out import leave_out
from overlaptrace.read.operations import decode_operations, decode_skipped
from overlaptrace.read.process import ProcessRecords, usually_without
from overlaptrace.read.records import LONGEST_RUN_NS, SiteDefinition
from overlaptrace.read.stacks import read_stacks
from overlaptrace.read.threads import decode_threads
from overlaptrace.trace import LeftOut

STARTS = ("MPI_Init", "MPI_Init_thread", "MPI_Session_init")
ENDS = ("MPI_Finalize", "MPI_Session_finalize")


@dataclass
class DecodedRank:
    """Times are on the rank's own host's clock, and references are to the rank's own tables."""

    process: Process
    facts: dict[str, str]
    sites: list[SiteDefinition]
    communicators: dict[int, bytes]
    # calls, operations, landings, regions, pauses, skipped, pings, links, thread_states, samples, unsampled
    tables: dict[str, Columns]
    ended: str
    running: bool
    first_ns: int  # of its first record
    start_ns: int
    end_ns: int
    last_ns: int  # of its last record
    gaps: list[str]
    thread_ids: dict[int, int]  # the kernel's number of a thread -> its file's position in process.files
    thread_recording: str  # one of THREAD_RECORDINGS
    sampled_modules: list[tuple[str, str]]  # path and build identifier, by the samples' `module`
    left_out: LeftOut | None
    doubts: list[str]  # sentences with a place for the ranks of which they hold


def _is_alive(process: Process, started: str) -> bool:
    if process.main.host != socket.gethostname():
        return False
    try:
        fields = Path(f"/proc/{process.main.pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return False
    return fields[0] not in "ZX" and fields[19] == started


def _noted(source: ProcessRecords, fact: str) -> dict[int, int]:
    """Each value of a numeric fact, with the lane that noted it."""
    return {
        int(value): lane
        for lane, thread in enumerate(source.threads)
        for name, value in thread.facts
        if name == fact and value.isdecimal() and len(value) < 12
    }


@usually_without(Kind.PING)
def _pings(source: ProcessRecords) -> Columns:
    rows = source.rows(Kind.PING)
    return {
        "peer": np.clip(source.field("large", rows), 0, 2**30) + source.process.first_rank_of_world,
        "number": source.field("medium", rows),
        "sent_ns": source.nanoseconds(source.field("first", rows)),
        "received_ns": source.nanoseconds(source.field("second", rows)),
    }


@usually_without(Kind.LINK)
def _links(source: ProcessRecords) -> Columns:
    rows = source.rows(Kind.LINK)
    return {
        "scope": source.field("flags", rows).astype(np.int8),
        "bytes": source.field("first", rows),
        "exchange_ns": source.field("second", rows),
    }


def _lifetime(source: ProcessRecords, calls: Columns, regions: Columns) -> tuple[int, int]:
    """The times of the first record and the last."""
    anchors = source.nanoseconds(source.field("large", source.rows(Kind.ANCHOR)))
    if not len(anchors):
        return 0, 0
    first, last = anchors.min(), anchors.max()
    for table in (calls, regions):
        if len(start := table["start_ns"]):
            end = np.where(table["end_ns"] == NEVER, start, table["end_ns"])
            first, last = min(first, start.min()), max(last, end.max())
    return int(first), int(last)


def _gaps(source: ProcessRecords, running: bool) -> list[str]:
    process = source.process
    # A file that is being written can be caught between two records.
    gaps = [] if running else [thread.problem for thread in source.threads if thread.problem]
    made = max(header.threads for header in process.files)
    if lost := made - len(process.files) if not process.main.stop_reason else 0:
        gaps.append(f"Rank {process.rank} lacks {lost} of the {made} files of its threads.")
    return gaps


def _doubts(source: ProcessRecords, cut_short: bool) -> Iterator[str]:
    main = source.threads[0]
    if "fibers" in source.facts:
        yield "User-level threads switched inside MPI calls on {}, and when each one ran is unknown."
    if "unredirected" in source.facts:
        yield "Calls through dlsym or RTLD_DEEPBIND could not be caught on {}; any such are missing."
    if cut_short and main.window == "copied":
        yield "Records were written in batches on {}, so the last second of calls may be missing."
    if cut_short and main.header.version > 2 and not main.window:
        yield "The last calls of {} are missing: they lie in hidden files, .latest.*, or were never written."


def _dropped(
    source: ProcessRecords, of_launch: tuple[int, int] | None, run: tuple[int, int]
) -> tuple[list[int], list[int]]:
    """On this rank's clock: the two ends of what any rank lacks, and of what it lacks itself. Or nothing."""
    summaries = [thread.summary for thread in source.threads if thread.summary.sections]
    own = [summary.began_ns + end for summary in summaries for end in (summary.from_ns, summary.to_ns)]
    ends = own + [(summaries[0].began_ns if summaries else run[0]) + end for end in of_launch or ()]
    return np.clip([min(ends), max(ends)], *run).tolist() if ends else [], own and [min(own), max(own)]


def decode_rank(process: Process, dropped_ns: tuple[int, int] | None = None) -> DecodedRank:
    """`dropped_ns` is Launch.dropped_ns."""
    source = ProcessRecords(process)
    calls = decode_calls(source)
    operations, landings = decode_operations(source, calls)

    def calls_to(*functions: str) -> np.ndarray:
        found = np.zeros(len(calls["site"]), bool)
        for number, site in enumerate(source.sites):
            if site.function in functions:
                found |= calls["site"] == number
        return (found & ~calls["failed"]).nonzero()[0]

    starts, ends = (rows[~calls["open"][rows]] for rows in (calls_to(*STARTS), calls_to(*ENDS)))
    regions = decode_regions(source)
    first, last = _lifetime(source, calls, regions)

    finalized = max(_noted(source, "finalized"), default=0) > max(_noted(source, "restarts"), default=0)
    ended = "finalized" if finalized else "aborted" if len(calls_to("MPI_Abort")) else "unfinished"
    running = not finalized and _is_alive(process, source.facts.get("started", ""))
    if (
        running
        and not process.main.stop_reason
        and 0 < (since := time.monotonic_ns() - last) < LONGEST_RUN_NS
    ):
        last += since
    start = int(calls["end_ns"][starts].min()) if len(starts) else first
    end = last
    if finalized and len(ends) >= len(starts) > 0:
        end = int(calls["start_ns"][ends].max())

    gaps = _gaps(source, running)
    main_lane = next(
        (i for i, file in enumerate(process.files) if file.thread_role == fmt.ThreadRole.MAIN), 0
    )
    stacks = read_stacks(process, main_lane, (first, last), gaps)
    thread_ids = _noted(source, "tid")
    threads = decode_threads(source, calls, thread_ids, main_lane, (first, last))
    gaps += [threads.problem] * (finalized and not process.main.stop_reason and bool(threads.problem))
    tables = {
        **threads.tables,
        "calls": calls,
        "operations": operations,
        "landings": landings,
        "regions": concatenate([regions, *stacks]) if stacks else regions,
        "pauses": decode_pauses(source),
        "skipped": decode_skipped(source),
        "pings": _pings(source),
        "links": _links(source),
    }
    dropped, own = _dropped(source, dropped_ns, (start, max(start, end)))
    left_out = leave_out(source, tables, dropped, own) if dropped else None
    communicators = {
        number: body for thread in source.threads for number, body in thread.communicators.items()
    }
    return DecodedRank(
        process,
        source.facts,
        source.sites,
        communicators,
        tables,
        ended,
        running,
        first,
        start,
        max(start, end),
        last,
        gaps,
        thread_ids,
        threads.recording,
        threads.modules,
        left_out,
        list(_doubts(source, not (finalized or running or process.main.stop_reason))),
    )

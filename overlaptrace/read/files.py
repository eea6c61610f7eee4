"""Finds the files of a trace, and reads their headers."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from overlaptrace.errors import TraceError
from overlaptrace.read import format as fmt
from overlaptrace.read.spool import read_summary
from overlaptrace.record import folder as trace_folder
from overlaptrace.trace import Job

MOST_RANKS = 1 << 24


class DamagedFile(TraceError):
    pass


@dataclass(frozen=True)
class Header:
    path: Path
    file_bytes: int
    thread: int
    run: int
    world: int
    process: int
    clock_domain: int
    ticks_per_ns: float
    rank: int
    size: int
    pid: int
    thread_role: int
    stop_reason: int
    spawned: int
    threads: int
    host: str
    started_ns: int = 0
    length: int = 0  # of a stream that goes on in parts, once MPI has ended
    version: int = fmt.VERSION
    # What its process has dropped, in nanoseconds since MPI started. Only the main thread's file says.
    dropped_ns: tuple[int, int] | None = None

    @property
    def summary_path(self) -> Path:
        return self.path.with_name(trace_folder.summary_name(self.run, self.process))


@dataclass
class Process:
    """The files of one rank. `rank` and `world` are numbered across the whole launch."""

    files: list[Header]
    rank: int = 0
    world: int = 0
    first_rank_of_world: int = 0

    @property
    def main(self) -> Header:
        return self.files[0]


@dataclass
class Launch:
    processes: dict[int, Process] = field(default_factory=dict)
    # The world of each rank, whether its files are there or not.
    worlds: list[int] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    jobs: tuple[Job, ...] = ()  # as in Trace
    job: int = 1

    @cached_property
    def dropped_ns(self) -> tuple[int, int] | None:
        """From the first moment that any rank lacks to the last, since MPI started."""
        ends = [end for process in self.processes.values() for end in process.main.dropped_ns or ()]
        return (min(ends), max(ends)) if ends else None

    @cached_property
    def world_sizes(self) -> Counter[int]:
        return Counter(self.worlds)

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        """Trace.hosts."""
        found = map(self.processes.get, range(len(self.worlds)))
        return tuple(process.main.host if process else "" for process in found)


def read_header(path: Path) -> Header:
    try:
        with path.open("rb", buffering=0) as file:
            raw, file_bytes = file.read(fmt.HEADER.size), os.fstat(file.fileno()).st_size
    except OSError as error:
        raise DamagedFile(f"{path} cannot be read: {error.strerror}") from error
    if not raw.startswith(fmt.MAGIC[: len(raw)]):
        raise DamagedFile(f"{path} is not an overlaptrace file")
    if len(raw) < fmt.HEADER.size:
        raise DamagedFile(f"{path} is cut off inside its header")
    _, version, *fields, host, checksum = fmt.HEADER.unpack(raw)
    if version > fmt.VERSION:
        raise TraceError(
            f"{path} has format version {version}, newer than this overlaptrace can read; upgrade it"
        )
    if checksum != fmt.header_checksum(raw):
        raise DamagedFile(f"{path} has a damaged header")
    fields += [host.split(b"\0")[0].decode(errors="replace"), *fmt.HEADER_STARTED.unpack_from(raw), version]
    header = Header(path, file_bytes, *fields)
    if not (0 <= header.rank < MOST_RANKS and 0 <= header.size <= MOST_RANKS):
        raise DamagedFile(f"{path} claims to be rank {header.rank} of {header.size}")
    if not 1e-4 < header.ticks_per_ns < 1e3:
        raise DamagedFile(f"{path} claims a clock of {header.ticks_per_ns:g} GHz")
    if header.thread_role == fmt.ThreadRole.MAIN and (summary := read_summary(header.summary_path)).sections:
        return replace(header, dropped_ns=(summary.from_ns, summary.to_ns))
    return header


def list_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        what = "is a file; give the folder that holds the trace" if folder.exists() else "does not exist"
        raise TraceError(f"{folder} {what}")
    return trace_folder.rank_files(folder)


def inspect(path: Path) -> Header | TraceError:
    try:
        return read_header(path)
    except TraceError as error:
        return error


def headers_of(folder: Path, inspected: list[Header | TraceError], gaps: list[str]) -> list[Header]:
    headers = []
    for found in inspected:
        if isinstance(found, DamagedFile):
            gaps.append(f"{found}.")
        elif isinstance(found, TraceError):
            raise found
        else:
            headers.append(found)
    if headers:
        if other := next((h for h in headers if h.run != headers[0].run), None):
            raise TraceError(f"{other.path} and {headers[0].path} are from different launches; move one away")
        return headers
    if gaps:
        raise TraceError(" ".join(gaps[:3]))
    if trace_folder.was_run_into(folder):
        raise TraceError(
            f"no MPI calls seen in {folder}: the program never started MPI, is linked to it statically, "
            "or the recorder did not reach it. `overlaptrace doctor -- COMMAND` can tell which."
        )
    raise TraceError(f"{folder} is not a trace: it holds no .otr files. `overlaptrace run` makes one.")
